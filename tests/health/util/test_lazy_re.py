import gc
import re
from importlib import import_module
from pkgutil import walk_packages
from unittest.mock import patch

import health
import store.config
from health.util import lazy_re


def test_a_pattern_is_compiled_when_first_used_and_then_no_more():
    with patch.object(re, "compile", wraps=re.compile) as compiler:
        pattern = lazy_re.compile("po+d", lazy_re.I)
        assert (pattern.pattern, compiler.call_count) == ("po+d", 0)

        assert [pattern.search(text) is not None for text in ("a POOD", "a node")] == [True, False]
        assert compiler.call_count == 1


def test_every_pattern_of_ours_compiles():
    for package in (health, store.config):
        for module in walk_packages(package.__path__, f"{package.__name__}."):
            import_module(module.name)

    # Not all are module attributes.
    patterns = [each for each in gc.get_objects() if type(each) is lazy_re.LazyPattern]

    assert len(patterns) > 150
    assert all(each.groups >= 0 for each in patterns)
