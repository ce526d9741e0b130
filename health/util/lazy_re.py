"""The `re` module, but a pattern is compiled when it is first used. Import it `as re`.

Compiling them all would take a sixth of a command's start, and a healthy cluster needs few.
"""

import re
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from re import *  # noqa: F403
else:

    def __getattr__(name: str) -> Any:
        return globals().setdefault(name, getattr(re, name))

    class LazyPattern:
        def __init__(self, pattern: str | bytes, flags: int = 0) -> None:
            self.pattern, self._flags = pattern, flags

        def __getattr__(self, name: str) -> Any:
            """Runs once for each name, which is then found on the instance."""
            return vars(self).setdefault(name, getattr(re.compile(self.pattern, self._flags), name))

    compile = LazyPattern
