"""A JSON Schema of `kubevitals.yaml`, for editors and the Helm chart. `make schema` writes it.

msgspec's own would refuse what `store.config.shape` lets pass, such as a number for text, or a key with no value.
"""

import json
import sys
from collections.abc import Iterable
from datetime import timedelta
from importlib.resources import files
from pathlib import Path
from typing import Any

from msgspec import inspect, structs

from health.engine.rule import Rule
from health.policy import RuleSettings
from health.rules.catalogue import RULES
from health.util.durations import Duration
from store.config import Config
from store.config.hours import DAYS, TIME_OF_DAY, Hours

Schema = dict[str, Any]
# What must hold for a value of each JSON type that is allowed.
Forms = dict[str, Schema]

# The newest that Helm 3 knows.
_DRAFT = "http://json-schema.org/draft-07/schema#"
_NUMBER_AS_TEXT = {"pattern": r"^-?[0-9]+(\.[0-9]+)?([eE][-+]?[0-9]+)?$"}
_BOOLEAN_AS_TEXT = {"pattern": "^([Tt][Rr][Uu][Ee]|[Ff][Aa][Ll][Ss][Ee]|0|1)$"}
_DURATION_AS_TEXT = {"pattern": r"^\s*([0-9][0-9. ]*(m *s|[smhdw]) *)*([0-9][0-9.]*\s*)?$", "minLength": 1}
_AMOUNT = {"type": "number", "minimum": 0}
_WIDTH = 120


class _Definitions(dict[str, Schema]):
    """By name, a schema for each section that has been met."""

    def of(self, wanted: inspect.Type, *, optional: bool = False) -> Schema:
        forms = self._forms(wanted) | ({"null": {}} if optional else {})
        if "number" in forms:
            forms.pop("integer", None)
        schema: Schema = {"type": sorted(forms)}
        for name, form in sorted(forms.items()):
            # Unlike other keywords, these would also apply to values of the other types.
            needs_a_condition = {"enum", "anyOf"} & form.keys() and len(forms) > 1
            limited = {"if": {"type": name}, "then": form} if needs_a_condition else form
            schema |= {"allOf": [*schema.get("allOf", ()), limited]} if {"if", "$ref"} & limited.keys() else limited
        return schema

    def _forms(self, wanted: inspect.Type) -> Forms:
        match wanted:
            case inspect.Metadata():
                return self._forms(wanted.type)
            case inspect.UnionType():
                forms: Forms = {}
                for name, form in (each for member in wanted.types for each in self._forms(member).items()):
                    forms[name] = _either(forms.get(name, form), form)
                return forms
            case inspect.StructType():
                return {"object": self._section(wanted), "null": {}}
            case inspect.VarTupleType() | inspect.ListType():
                limits = _given(minItems=wanted.min_length, maxItems=wanted.max_length)
                return {"array": {"items": self.of(wanted.item_type), **limits}, "null": {}}
            case inspect.DictType():
                return {"object": self._mapping(wanted), "null": {}}
            case _:
                return _forms_of_scalar(wanted)

    def _section(self, section: inspect.StructType) -> Schema:
        name = section.cls.__name__
        if name not in self:
            fields = {each.encode_name: self.of(each.type, optional=not each.required) for each in section.fields}
            required = [each.encode_name for each in section.fields if each.required]
            self[name] = _only(fields) | _given(required=required or None)
            if section.cls is Hours:
                self[name]["allOf"] = [_weekly_times()]
        return _reference(name)

    def _mapping(self, mapping: inspect.DictType) -> Schema:
        values = self.of(mapping.value_type)
        if keys := _forms_of_scalar(mapping.key_type)["string"].get("enum"):
            return _only(dict.fromkeys(keys, values))
        if getattr(mapping.value_type, "cls", None) is RuleSettings:
            self["Rules"] = {"properties": {name: self._rule(rule) for name, rule in sorted(RULES.items())}}
            self["Rules"]["patternProperties"] = {"^": values}
            return _reference("Rules")
        return {"additionalProperties": values}

    def _rule(self, rule: Rule[Any]) -> Schema:
        thresholds = {
            each.name: _reference("Duration") if isinstance(each.default, timedelta) else _AMOUNT
            for each in structs.fields(rule.thresholds)
        }
        return {"properties": {"severity": _only(_any_value(rule.causes)), "thresholds": _only(thresholds)}}


def _forms_of_scalar(wanted: inspect.Type) -> Forms:
    match wanted:
        case inspect.StrType():
            pattern = wanted.pattern and wanted.pattern.replace(r"\Z", "$")
            text = _given(minLength=wanted.min_length, maxLength=wanted.max_length, pattern=pattern)
            return {"string": text, "integer": {}}
        case inspect.IntType() | inspect.FloatType():
            name = "integer" if isinstance(wanted, inspect.IntType) else "number"
            return {name: _given(minimum=wanted.ge, maximum=wanted.le), "string": _NUMBER_AS_TEXT}
        case inspect.BoolType():
            return {"boolean": {}, "string": _BOOLEAN_AS_TEXT, "integer": {"minimum": 0, "maximum": 1}}
        case inspect.LiteralType():
            return {"string": {"enum": list(wanted.values)}}
        case inspect.EnumType():
            return {"string": {"enum": [member.value for member in wanted.cls]}}
        case inspect.NoneType():
            return {"null": {}}
        case inspect.CustomType() if wanted.cls is Duration:
            return {"string": _DURATION_AS_TEXT, "number": {"minimum": 0}}
    raise NotImplementedError(wanted)


def _weekly_times() -> Schema:
    day = "|".join(_abbreviations_of(each) for each in DAYS)
    days = {"pattern": rf"^(\s*({day})\s*([-,]|$))+$"}
    time = {"pattern": f"^(?:{TIME_OF_DAY.pattern})$"}
    # Not `available_timezones`, which differs from one machine to the next.
    zones = sorted(files("tzdata").joinpath("zones").read_text().split())
    return {"properties": {"days": days | {"items": days}, "from": time, "to": time, "zone": {"enum": [*zones, None]}}}


def _abbreviations_of(day: str) -> str:
    """A pattern for three or more of its letters. JSON Schema has no flag to ignore case."""
    letters = [f"[{letter.upper()}{letter}]" for letter in day]
    return "".join(letters[:3]) + "".join(f"({letter}" for letter in letters[3:]) + ")?" * len(letters[3:])


def _rule_names() -> Schema:
    """A check's id may be any word, so a rule's name can be held against a list only in a file with no checks."""
    no_checks = {"checks": {"maxItems": 0}}
    rules = {"rules": _reference("BuiltInRulesOnly")}
    scope = rules | {"namespaces": {"additionalProperties": {"properties": rules}}}
    match = {"properties": {"rule": {"allOf": [_reference("RulePattern")], "items": _reference("RulePattern")}}}
    route = {"properties": {"match": match, "exclude": match | {"items": match}}}
    whole = {
        "clusters": {"items": {"properties": scope}},
        "alerts": {"properties": {"routes": {"items": route}}},
        "links": {"items": match},
    }
    return {
        "if": {"properties": no_checks | {"clusters": {"items": {"properties": no_checks}}}},
        "then": {"properties": scope | whole},
    }


def definitions() -> dict[str, Schema]:
    """`Settings` is the whole file."""
    found = _Definitions()
    whole = found.of(inspect.type_info(Config))
    whole["allOf"].append(_rule_names())
    is_a_plain_name = {"type": "string", "pattern": "^[a-z0-9_-]+$"}
    return {
        "Settings": whole,
        **found,
        "Duration": found.of(inspect.type_info(Duration)),
        "BuiltInRulesOnly": _only(_any_value(RULES)),
        "RulePattern": {"if": is_a_plain_name, "then": {"enum": sorted(RULES)}},
    }


def editors_schema() -> str:
    schema = {"$schema": _DRAFT, "title": "kubevitals.yaml", "allOf": [_reference("Settings")]}
    return _written(schema | {"definitions": definitions()}) + "\n"


def charts_schema(earlier: str) -> str:
    """The chart's own values are described by hand, and stay as they are."""
    return _written(json.loads(earlier) | {"definitions": definitions()}) + "\n"


def _either(one: Schema, other: Schema) -> Schema:
    if one == other:
        return one
    return {"anyOf": sorted((one, other), key=json.dumps)} if one and other else {}


def _only(properties: Schema) -> Schema:
    return {"properties": properties, "additionalProperties": False}


def _any_value(names: Iterable[str]) -> Schema:
    return {name: {} for name in sorted(names)}


def _reference(name: str) -> Schema:
    return {"$ref": f"#/definitions/{name}"}


def _given(**keywords: object) -> Schema:
    return {name: value for name, value in keywords.items() if value is not None}


def _written(value: object, indent: str = "") -> str:
    """What fits on a line stays on one."""
    line = json.dumps(value)
    if not isinstance(value, dict) or len(indent + line) <= _WIDTH:
        return line
    entries = (f"{indent}  {json.dumps(key)}: {_written(item, indent + '  ')}" for key, item in value.items())
    return "{\n" + ",\n".join(entries) + f"\n{indent}}}"


if __name__ == "__main__":
    for_editors, for_the_chart = map(Path, sys.argv[1:])
    for_editors.write_text(editors_schema())
    for_the_chart.write_text(charts_schema(for_the_chart.read_text()))
