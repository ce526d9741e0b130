"""Hold parsed YAML against the structs that describe it, so that each mistake has a place and a suggestion."""

import re
from collections.abc import Callable, Iterable
from difflib import get_close_matches
from enum import Enum
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin

import msgspec

from health.util.durations import Duration, parse_setting

T = TypeVar("T")
Place = tuple[str | int, ...]
# Gets each section once it is built, and raises `SettingError` for what its types can't say.
Review = Callable[[object, Place], None]
# Gets each section's type and values before it is built, and returns the values to build it from.
Screen = Callable[[type, dict[str, Any], Place], dict[str, Any]]

# msgspec's errors, reworded for someone who is writing YAML.
_PLAIN_WORDS = {
    r"^Object missing required field `(.*)`": r"'\1' is missing",
    r"^Expected `object( \| null)?`.*": "expected `key: value` lines",
    r"^Expected `array` of length <= (\d+).*": r"it has too many entries; the limit is \1",
    r"^Expected `str` matching regex.*": "expected a name of lower-case letters, digits and `-`, with no wildcard",
    r"^Expected `array`.*": "expected a list, each entry starting with `- `",
    r"^Expected": "expected",
    r"`bool( \| null)?`": "true or false",
    r"`str`": "text",
    r"`float`": "a number",
    r"`int`": "a whole number",
}


class SettingError(Exception):
    def __init__(self, place: Place, problem: str) -> None:
        super().__init__(problem)
        self.place = place


def not_among(what: str, given: object, choices: Iterable[str]) -> str:
    names = sorted(choices)
    if nearest := get_close_matches(str(given).lower(), names, n=1):
        return f"unknown {what} {given!r}; did you mean {nearest[0]!r}?"
    return f"unknown {what} {given!r}; " + (f"use one of {', '.join(names)}" if names else "there are none here")


def build(value: object, wanted: type[T], review: Review, screen: Screen) -> T:
    built: T = _built(value, wanted, (), review, screen)
    return built


def _built(value: Any, wanted: Any, place: Place, review: Review, screen: Screen) -> Any:
    """msgspec does the checking. It is given one level at a time, because its errors don't name a mapping's keys."""

    def part(item: Any, wanted: Any, key: str | int) -> Any:
        return _built(item, wanted, (*place, key), review, screen)

    shape = _alternative_for(value, wanted)
    container, arguments = _container_of(shape), get_args(shape)
    if value is None and container:
        value = container()
    if shape is str and type(value) is int:
        # A namespace or a label may be all digits.
        value = str(value)
    elif shape in (int, float) and isinstance(value, str):
        # YAML takes `08` for text.
        value = re.sub(r"^0+(?=\d)", "", value)
    elif container is list and isinstance(value, list):
        value = [part(item, arguments[0], index) for index, item in enumerate(value)]
        _check_names(value, place)
    elif _is_section(shape) and isinstance(value, dict):
        types = {field.encode_name: field.type for field in msgspec.structs.fields(shape)}
        if unknown := [key for key in value if key not in types]:
            raise SettingError((*place, unknown[0]), not_among("key", unknown[0], types))
        value = {
            key: part(item, types[key], key) for key, item in screen(shape, value, place).items() if item is not None
        }
    elif container is dict and isinstance(value, dict):
        value = {part(key, arguments[0], key): part(item, arguments[1], key) for key, item in value.items()}
    try:
        built = msgspec.convert(value, wanted, strict=False, dec_hook=_decode_duration)
    except msgspec.ValidationError as error:
        raise SettingError(place, _in_plain_words(str(error), value, shape)) from None
    if _is_section(shape):
        review(built, place)
    return built


def _check_names(entries: list[Any], place: Place) -> None:
    seen = set()
    for index, entry in enumerate(entries):
        if _is_section(type(entry)) and isinstance(name := getattr(entry, "name", None), str):
            if name in seen:
                raise SettingError((*place, index, "name"), f"the name {name!r} is used twice")
            seen.add(name)


def _alternative_for(value: object, wanted: Any) -> Any:
    """Of a union, the member that the value is meant as."""
    if get_origin(wanted) is Annotated:
        return _alternative_for(value, get_args(wanted)[0])
    if get_origin(wanted) not in (Union, UnionType):
        return wanted
    members = [_alternative_for(value, member) for member in get_args(wanted) if member is not NoneType]
    container = type(value) if isinstance(value, dict | list) else None
    fitting = [member for member in members if _container_of(member) is container]
    return fitting[0] if len(fitting) == 1 else wanted


def _container_of(shape: Any) -> type | None:
    if _is_section(shape) or get_origin(shape) is dict:
        return dict
    return list if get_origin(shape) in (tuple, list) else None


def _is_section(shape: Any) -> bool:
    return get_origin(shape) is None and isinstance(shape, type) and issubclass(shape, msgspec.Struct)


def _choices_of(shape: Any) -> list[str]:
    if get_origin(shape) is Literal:
        return [choice for choice in get_args(shape) if isinstance(choice, str)]
    is_enum = get_origin(shape) is None and isinstance(shape, type) and issubclass(shape, Enum)
    return [member.value for member in shape] if is_enum else []


def _in_plain_words(problem: str, value: object, shape: Any) -> str:
    if choices := _choices_of(shape):
        return not_among("value", value, choices)
    for pattern, words in _PLAIN_WORDS.items():
        problem = re.sub(pattern, words, problem)
    needs_quotes = shape is str and not isinstance(value, str | dict | list)
    return problem + ("; put it in quotes" if needs_quotes else "")


def _decode_duration(wanted: type, value: object) -> Duration:
    if wanted is not Duration:
        raise NotImplementedError(wanted)
    return value if isinstance(value, Duration) else Duration(seconds=parse_setting(value).total_seconds())
