"""A pytest plugin that keeps compiled code even under PYTHONDONTWRITEBYTECODE, which many containers set.

Without it, each of the hundreds of processes that tests start would compile kubevitals again. The variable itself
stays: under the file size limits of the full disk tests, Python would write files that are cut short.
"""

import compileall
import sys

import pytest

from tests.support.processes import ROOT


@pytest.hookimpl(tryfirst=True)
def pytest_sessionstart(session):
    if not hasattr(session.config, "workerinput"):
        for package in ROOT.glob("*/__init__.py"):
            compileall.compile_dir(package.parent, quiet=2)


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """pytest rewrites the assertions of each test file, which takes most of the time of collecting."""
    before, sys.dont_write_bytecode = sys.dont_write_bytecode, False
    try:
        return (yield)
    finally:
        sys.dont_write_bytecode = before
