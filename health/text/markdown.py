"""Markdown in which text from clusters and users stays text."""

from collections.abc import Iterable, Iterator
from itertools import groupby

from health.text.parts import Command, Name, Quote, Text
from health.text.words import one_line, printable
from health.util import lazy_re as re

# Marks that could start markup, a mention, or a link that a renderer makes by itself.
_MARKUP = re.compile(r"[\\`*_\[\]<>|#~&@!$]|:(?=//)|(?<=www)\.|^[-+=]|(?<=^\d)[.)]")
# Some sites look for mentions and links after they have read the escapes, but never in code.
_ODD_NAME = re.compile(r"[^A-Za-z0-9 ./:(),-]|://|www\.")
_IN_BACKTICKS = re.compile(r"`([^`]+)`")


def escaped(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", one_line(text, 4000))


def inline(text: Text) -> str:
    """One line, in which what others wrote is code. So is what our own words have in backticks."""
    line = ""
    for is_code, run in groupby(_stretches(text), key=lambda stretch: stretch[0]):
        words = printable("".join(words for _, words in run))
        line += f"`{without_backticks(words)}`" if is_code and words.strip() else _MARKUP.sub(r"\\\g<0>", words)
    return line.strip()


def _stretches(text: Text) -> Iterator[tuple[bool, str]]:
    for part in text.parts:
        if isinstance(part, str):
            yield from ((bool(place % 2), words) for place, words in enumerate(_IN_BACKTICKS.split(part)) if words)
        else:
            is_odd = isinstance(part, Name) and _ODD_NAME.search(part.words) is not None
            yield is_odd or isinstance(part, Quote | Command), part.words


def without_backticks(words: str) -> str:
    """Chats end code at the first backtick, however many began it."""
    return words.replace("`", "'")


def fenced(lines: Iterable[str], language: str) -> str:
    """The fence is longer than any that the lines hold."""
    body = "\n".join(map(printable, lines))
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", body))])
    return f"{fence}{language}\n{body}\n{fence}"
