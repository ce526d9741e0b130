"""A finding's texts as they are kept: plain, with marks that say which stretches of them are typed parts.

Search, and readers who see everything, need only the plain form. The marks are one JSON string, with a list for the
summary, each line of evidence and each step of the remedy. A mark counts characters, so whatever rewrites the plain
form must rewrite the marks too.
"""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from functools import lru_cache
from sys import intern
from typing import Any, NamedTuple

from msgspec import json

from health.objects.meta import Ref
from health.text.parts import NO_TEAM, Command, Name, Part, Quote, Text, Time, with_words
from health.text.words import printable

# Starts a line of a remedy that is a command to copy.
PROMPT = "$ "
_LONGEST_SUMMARY = 300
_LONGEST_LINE = 1000
_LONGEST_COMMAND = 4000
# Its start, its end, the first letter of the part's type, and the part's other fields.
_Mark = Sequence[Any]


class Stored(NamedTuple):
    summary: str
    evidence: tuple[str, ...]
    # One step a line.
    remedy: str
    marks: str


class Texts(NamedTuple):
    summary: Text
    evidence: Sequence[Text] = ()
    remedy: Sequence[Text] = ()

    def stored(self) -> Stored:
        return Stored(*stored(*self))


def stored(summary: Text, evidence: Sequence[Text], remedy: Sequence[Text]) -> tuple[str, tuple[str, ...], str, str]:
    """The fields of `Stored`. Each text becomes one line of limited length. Empty lines are dropped."""
    first, first_marks = _line(summary, _LONGEST_SUMMARY)
    lines: list[str] = []
    steps: list[str] = []
    marks = [first_marks]
    for kept, texts, as_stored in ((lines, evidence, _line_of_evidence), (steps, remedy, _step)):
        for text in texts:
            if text.parts and (pair := as_stored(text.parts))[0]:
                kept.append(pair[0])
                marks.append(pair[1])
    return first, tuple(lines), intern("\n".join(steps)), json.encode(marks).decode()


# The pods of one node or workload repeat most of their lines, and so come to share them in memory.
@lru_cache(maxsize=8192)
def _line_of_evidence(parts: tuple[Part, ...]) -> tuple[str, list[_Mark]]:
    return _line(Text(parts), _LONGEST_LINE)


@lru_cache(maxsize=8192)
def _step(parts: tuple[Part, ...]) -> tuple[str, list[_Mark]]:
    # Only a command gets the prompt, so text from a cluster can't pass itself off as one.
    if not (text := Text(parts)).is_command:
        return _line(text, _LONGEST_LINE, PROMPT)
    line, marks = _line(text, _LONGEST_COMMAND)
    return line and PROMPT + line, marks


def texts_from(summary: str, evidence: Sequence[str], remedy: str, marks: str) -> Texts:
    steps = remedy.split("\n") if remedy else []
    lines = [summary, *evidence, *(step.removeprefix(PROMPT) for step in steps)]
    if marks:
        texts = [Text(tuple(_parts_of(*pair))) for pair in zip(lines, json.decode(marks), strict=False)]
    else:
        # Nobody knows where its words came from.
        types = [Quote] * (1 + len(evidence)) + [Command if step.startswith(PROMPT) else Quote for step in steps]
        texts = [Text((part(line, NO_TEAM),)) for part, line in zip(types, lines, strict=True)]
    return Texts(texts[0], texts[1 : 1 + len(evidence)], texts[1 + len(evidence) :])


def summary_from(summary: str, marks: str) -> Text:
    return Text(tuple(_parts_of(summary, json.decode(marks)[0])) if marks else (Quote(summary, NO_TEAM),))


def references_in(marks: str) -> list[Ref]:
    """The objects that the texts name, in that order."""
    named = (mark[3:] for line in json.decode(marks or "[]") for mark in line if mark[2] == "n")
    return list(dict.fromkeys(map(Ref._make, named)))


def mark_naming(ref: Ref) -> str:
    """What the marks of a text that names it contain, to search for."""
    return json.encode(("n", *ref)).decode()[1:]


def _line(text: Text, limit: int, not_first: str = " ") -> tuple[str, list[_Mark]]:
    line = ""
    marks: list[_Mark] = []
    for part in text.parts:
        if isinstance(part, str):
            line += part
        elif isinstance(part, Name):
            marks.append((len(line), len(line := line + part.words), "n", *part.ref))
        elif isinstance(part, Time):
            marks.append((len(line), len(line := line + part.words), "t", int(part.at.timestamp())))
        else:
            letter = "q" if isinstance(part, Quote) else "c"
            marks.append((len(line), len(line := line + part.words), letter, part.namespace))
    if not line.isprintable() and line != printable(line):
        cleaned = [with_words(part, printable(part if isinstance(part, str) else part.words)) for part in text.parts]
        return _line(Text(tuple(cleaned)), limit, not_first)
    if len(line) <= limit and line[:1] not in not_first and line[-1] != " ":
        return line, marks
    skipped, line = len(line) - len(line.lstrip(not_first)), line.lstrip(not_first).rstrip()
    kept = len(line) if len(line) <= limit else limit - 1
    moved = [(max(start - skipped, 0), min(end - skipped, kept), *rest) for start, end, *rest in marks]
    return line if kept == len(line) else line[:kept] + "…", [mark for mark in moved if mark[0] < mark[1]]


def _parts_of(line: str, marks: list[_Mark]) -> Iterator[Part]:
    done = 0
    for start, end, letter, *fields in marks:
        if start > done:
            yield line[done:start]
        words, done = line[start:end], end
        if letter == "n":
            yield Name(words, Ref(*fields))
        elif letter == "t":
            yield Time(words, datetime.fromtimestamp(fields[0], UTC))
        else:
            yield (Quote if letter == "q" else Command)(words, *fields)
    if line[done:]:
        yield line[done:]
