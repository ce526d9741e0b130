"""A `Text` is our words with typed parts in them. It is rendered last, for one reader.

Rules make texts with `health.text.saying`, and never look inside one.
"""

from datetime import datetime

from msgspec import Struct
from msgspec.structs import replace

from health.objects.meta import Ref

# No namespace has this name, so no limited reader is shown a quote from it.
NO_TEAM = "?"
# No namespace has this name either. It marks a command that changes a node, which is not for a limited reader to run.
PLATFORM_TEAM = "!"


class _Part(Struct, frozen=True, tag=str.lower, array_like=True, gc=False):
    # As a reader who sees everything gets it in plain text.
    words: str


class Name(_Part, frozen=True):
    ref: Ref


class Time(_Part, frozen=True):
    at: datetime


class Command(_Part, frozen=True):
    """A shell-quoted command line."""

    # Of the objects that it is about. Empty for nodes and the cluster.
    namespace: str


class Quote(_Part, frozen=True):
    """What someone else wrote: an error, an image, a label, a container's name."""

    # Of the object that it came from. Empty for nodes and the cluster.
    namespace: str


Part = str | Name | Time | Command | Quote


class Text(Struct, frozen=True, array_like=True, gc=False):
    parts: tuple[Part, ...] = ()

    @property
    def plain(self) -> str:
        return "".join([part if isinstance(part, str) else part.words for part in self.parts])

    @property
    def is_command(self) -> bool:
        return len(self.parts) == 1 and isinstance(self.parts[0], Command)

    def __bool__(self) -> bool:
        return bool(self.parts)

    def __add__(self, other: "Text") -> "Text":
        return Text(self.parts + other.parts)

    def __format__(self, spec: str = "") -> str:
        raise TypeError("an f-string would drop the parts of a Text: use say()")

    __str__ = __format__


NOTHING = Text()


def with_words(part: Part, words: str) -> Part:
    return words if isinstance(part, str) else replace(part, words=words)
