"""Build plain values from YAML, with limits on nesting and aliases.

PyYAML parses. Its own builder is not used: it overflows the C stack on deep nesting, puts no bound on aliases,
and keeps a node for every scalar of a dump that may be gigabytes long.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import yaml

from health.dumps.limits import ALIAS_ALLOWANCE, ALIAS_EXPANSION, DEEPEST_YAML, MalformedError
from health.util import lazy_re as re

Place = tuple[str | int, ...]
# Gets each value with its place and line once it is complete, and returns what to keep of it.
Visitor = Callable[[Place, int, Any], Any]

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_NUMBER = re.compile(r"[-+]?(?:0|[1-9]\d{0,18})(\.\d+)?", re.ASCII)
_WORDS = {
    spelling: value
    for words, value in (("null ~", None), ("true yes on", True), ("false no off", False))
    for word in words.split()
    for spelling in (word, word.title(), word.upper())
} | {"": None}


@dataclass(slots=True)
class _Open:
    """A mapping or sequence whose end has not been reached."""

    value: Any
    anchor: str | None
    line: int
    size_before: int
    key: str | None = None
    key_line: int = 0
    height: int = 0


def load_documents(text: str, visit: Visitor, visit_depth: int = DEEPEST_YAML) -> Iterator[tuple[int, Any]]:
    """Each document, with its first line. Keys and times stay text. Values below `visit_depth` are not visited."""
    try:
        yield from _Builder(len(text), visit, visit_depth).build(yaml.parse(text, _LOADER))
    except yaml.MarkedYAMLError as error:
        # The error's own text quotes the line, which may hold a secret.
        mark, opened = error.problem_mark, error.context_mark
        context = f" {error.context} that starts on line {opened.line + 1}" if error.context and opened else ""
        raise MalformedError(f"not valid YAML: {error.problem}{context}", mark.line + 1 if mark else None) from None
    except yaml.reader.ReaderError as error:
        line = text.encode().count(b"\n", 0, error.position) + 1
        raise MalformedError(f"not valid YAML: {error.reason}", line) from None


class _Builder:
    def __init__(self, length: int, visit: Visitor, visit_depth: int) -> None:
        self.visit, self.visit_depth = visit, visit_depth
        self.alias_budget = max(ALIAS_ALLOWANCE, ALIAS_EXPANSION * length)
        # The characters so far, with aliases written out.
        self.size = 0
        self.stack: list[_Open] = []
        # Each anchor's value, size and height.
        self.anchors: dict[str, tuple[Any, int, int]] = {}

    def build(self, events: Iterator[Any]) -> Iterator[tuple[int, Any]]:
        stack = self.stack
        for event in events:
            kind, line, height = type(event), event.start_mark.line + 1, 0
            wants_key = bool(stack) and stack[-1].key is None and type(stack[-1].value) is dict
            if kind is yaml.ScalarEvent:
                value = event.value if wants_key or not event.implicit[0] else _plain_value(event.value)
                self.size += len(event.value) + 1
                if event.anchor:
                    self.anchors[event.anchor] = (value, len(event.value) + 1, 0)
            elif kind is yaml.MappingStartEvent or kind is yaml.SequenceStartEvent:
                self._check_depth(1, line)
                stack.append(_Open({} if kind is yaml.MappingStartEvent else [], event.anchor, line, self.size))
                self.size += 1
                continue
            elif kind is yaml.MappingEndEvent or kind is yaml.SequenceEndEvent:
                value, line, height = self._close()
            elif kind is yaml.AliasEvent:
                value, height = self._expand(event.anchor, line)
            else:
                continue
            if stack:
                self._add(stack[-1], value, line, height)
            else:
                yield line, value

    def _add(self, parent: _Open, value: Any, line: int, height: int) -> None:
        is_mapping = type(parent.value) is dict
        if is_mapping and parent.key is None:
            if not isinstance(value, str):
                raise MalformedError("a key must be plain text", line)
            if value in parent.value:
                raise MalformedError(f"the key {value[:60]!r} is given twice", line)
            parent.key, parent.key_line = value, line
            return
        if len(self.stack) <= self.visit_depth:
            place = tuple([len(entry.value) if entry.key is None else entry.key for entry in self.stack])
            value = self.visit(place, parent.key_line if is_mapping else line, value)
        if is_mapping:
            parent.value[parent.key], parent.key = value, None
        else:
            parent.value.append(value)
        if height > parent.height:
            parent.height = height

    def _close(self) -> tuple[Any, int, int]:
        closed = self.stack.pop()
        value = closed.value
        if type(value) is dict and "<<" in value:
            merged = value.pop("<<")
            for defaults in merged if isinstance(merged, list) else [merged]:
                if not isinstance(defaults, dict):
                    raise MalformedError("`<<` takes a mapping or a list of mappings", closed.line)
                value = defaults | value
        if closed.anchor:
            self.anchors[closed.anchor] = (value, self.size - closed.size_before, closed.height + 1)
        return value, closed.line, closed.height + 1

    def _expand(self, anchor: str, line: int) -> tuple[Any, int]:
        if anchor not in self.anchors:
            raise MalformedError(f"the alias *{anchor[:60]} has no complete anchor before it; quote text with *", line)
        value, size, height = self.anchors[anchor]
        self._check_depth(height, line)
        self.size += size
        self.alias_budget -= size
        if self.alias_budget < 0:
            raise MalformedError(f"YAML aliases repeat over {ALIAS_EXPANSION} times the file, which is the limit", line)
        return value, height

    def _check_depth(self, more: int, line: int) -> None:
        if len(self.stack) + more > DEEPEST_YAML:
            raise MalformedError(f"it is nested deeper than the limit of {DEEPEST_YAML} levels", line)


def _plain_value(text: str) -> Any:
    if number := _NUMBER.fullmatch(text):
        return float(text) if number[1] else int(text)
    return _WORDS.get(text, text)
