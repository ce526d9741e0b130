"""Kubernetes label selectors, as `kubectl -l` takes them, turned into SQL over `store.labels` text."""

import re

from django.db.models import BigIntegerField, Case, Q, TextField, Value, When
from django.db.models.functions import Cast, StrIndex, Substr
from django.db.models.lookups import GreaterThan, LessThan

from health.objects.meta import Requirement
from health.text.words import one_line
from store.queries.dialects import holds_text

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


def selected_by(requirements: list[Requirement]) -> Q:
    return Q(*map(_condition, requirements))


def _requirement(text: str) -> Requirement:
    if match := _EXISTENCE.fullmatch(text):
        return Requirement(match[2], "DoesNotExist" if match[1] else "Exists")
    if match := _EQUALITY.fullmatch(text) or _COMPARISON.fullmatch(text) or _MEMBERSHIP.fullmatch(text):
        values = tuple(value.strip() for value in match[3].split(","))
        if all(re.fullmatch(_NAME, value) for value in values if value):
            return Requirement(match[1], _OPERATORS[match[2]], values)
    forms = "app=web, app!=web, app in (a,b), app notin (a,b), app, !app or cores>4"
    raise ValueError(f"{one_line(text, 100)!r} is not a requirement such as {forms}")


def _condition(requirement: Requirement) -> Q:
    prefix = f",{requirement.key}="
    match requirement.operator:
        case "Exists":
            return _has(prefix)
        case "DoesNotExist":
            return ~_has(prefix)
        case "In":
            return Q(*(_has(f"{prefix}{value},") for value in requirement.values), _connector=Q.OR)
        case "NotIn":
            return Q(*(~_has(f"{prefix}{value},") for value in requirement.values))
        case operator:
            compare = GreaterThan if operator == "Gt" else LessThan
            return Q(compare(_number_after(prefix), int(requirement.values[0])))


def _has(text: str) -> Q:
    return holds_text("label_text", text)


def _number_after(prefix: str) -> Case:
    """Null unless the label's value is a number: PostgreSQL refuses to cast anything else."""
    rest = Substr("label_text", StrIndex("label_text", Value(prefix)) + len(prefix), output_field=TextField())
    value = Substr(rest, 1, StrIndex(rest, Value(",")) - 1, output_field=TextField())
    return Case(When(label_text__regex=re.escape(prefix) + "0*[0-9]{1,18},", then=Cast(value, BigIntegerField())))
