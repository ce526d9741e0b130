"""Label selectors, as `kubectl -l` takes them."""

from health.objects.meta import Requirement
from health.text.words import one_line
from health.util import lazy_re as re

MOST_TERMS = 100

_NAME = r"[A-Za-z0-9](?:[-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_KEY = rf"(?:[a-z0-9](?:[-a-z0-9.]{{0,251}}[a-z0-9])?/)?{_NAME}"
_EXISTENCE = re.compile(rf"(!?)\s*({_KEY})")
_EQUALITY = re.compile(rf"({_KEY})\s*(==?|!=)\s*({_NAME}|)")
_COMPARISON = re.compile(rf"({_KEY})\s*([<>])\s*([0-9]{{1,18}})")
_MEMBERSHIP = re.compile(rf"({_KEY})\s+(in|notin)\s*\(([^()]*)\)")
_COMMA_OUTSIDE_BRACKETS = re.compile(r",(?![^()]*\))")
_OPERATORS = {"=": "In", "==": "In", "in": "In", "!=": "NotIn", "notin": "NotIn", ">": "Gt", "<": "Lt"}


def parse_selector(text: str) -> list[Requirement]:
    """Raises `ValueError`, naming the part that is wrong."""
    if text.count(",") >= MOST_TERMS:
        raise ValueError(f"a selector can have at most {MOST_TERMS} requirements and values")
    return [_requirement(part.strip()) for part in _COMMA_OUTSIDE_BRACKETS.split(text)] if text.strip() else []


def _requirement(text: str) -> Requirement:
    if match := _EXISTENCE.fullmatch(text):
        return Requirement(match[2], "DoesNotExist" if match[1] else "Exists")
    if match := _EQUALITY.fullmatch(text) or _COMPARISON.fullmatch(text) or _MEMBERSHIP.fullmatch(text):
        values = tuple(value.strip() for value in match[3].split(","))
        if all(re.fullmatch(_NAME, value) for value in values if value):
            return Requirement(match[1], _OPERATORS[match[2]], values)
    forms = "app=web, app!=web, app in (a,b), app notin (a,b), app, !app or cores>4"
    raise ValueError(f"{one_line(text, 100)!r} is not a requirement such as {forms}")
