"""How a rule makes a `Text`."""

import shlex
from collections.abc import Iterable
from datetime import datetime
from functools import cache, lru_cache
from string import Formatter

from health.objects.custom_kinds import is_custom
from health.objects.event import Event
from health.objects.meta import KubeObject, Ref, object_key
from health.text.parts import NO_TEAM, NOTHING, Command, Name, Part, Quote, Text, Time, with_words
from health.text.shortening import shortened
from health.text.words import format_time

_for_a_shell = lru_cache(maxsize=1024)(shlex.quote)


def say(template: str, /, **values: Text | Ref | KubeObject | datetime | str | float) -> Text:
    """Like `str.format`. A string or a number counts as our own words, which every reader gets.

    An object or its `Ref` is named as its placeholder says:

        {x}             shop/cart                 {x:name}        cart
        {x:kind}        Deployment shop/cart      {x:kind name}   Deployment cart
        {x:claim}       claim shop/cart           {x:claim name}  claim cart

    Any other noun works like `claim`. It goes inside the placeholder because it is replaced along with the name.
    """
    if not values:
        return _fixed(template)
    parts: list[Part] = []
    for words, key, spec in _pieces(template):
        if words:
            parts.append(words)
        if key is None:
            continue
        value = values[key]
        if isinstance(value, str):
            if value:
                parts.append(value)
        elif isinstance(value, Text):
            parts += value.parts
        elif isinstance(value, datetime):
            parts.append(Time(format_time(value), value))
        elif isinstance(value, (Ref, KubeObject)):
            parts.append(_name(value.ref, spec))
        else:
            parts.append(format(value, spec))
    return Text(tuple(parts))


@lru_cache(maxsize=4096)
def _fixed(template: str) -> Text:
    return our_words(template.format())


@cache
def _pieces(template: str) -> list[tuple[str, str | None, str]]:
    return [(words, key, spec or "") for words, key, spec, _ in Formatter().parse(template)]


def _name(ref: Ref, spec: str) -> Name:
    return Name(_words_for(ref, spec), ref)


def _words_for(ref: Ref, spec: str) -> str:
    kind, namespace, name = ref
    noun, is_short = _read_spec(spec)
    name = name if is_short else object_key(namespace, name)
    return f"{kind if noun == 'kind' else noun} {name}" if noun else name


@cache
def _read_spec(spec: str) -> tuple[str, bool]:
    return spec.removesuffix("name").rstrip(), spec.endswith("name")


def our_words(words: str) -> Text:
    """For words that are kept in a table, such as a cause's action. Braces in them are no placeholders."""
    return Text((words,)) if words else NOTHING


def quote(source: Ref | KubeObject, words: str, limit: int = 400) -> Text:
    """Anything that was read from `source`, other than its name. Only who may see that object is shown it."""
    if not words:
        return NOTHING
    # The events of nodes and volumes are filed under `default`, but can be about anyone's pods.
    namespace = (source.about.namespace or NO_TEAM) if isinstance(source, Event) else namespace_of(source)
    # So can the status of a custom resource that has no namespace.
    if not namespace and is_custom(source.kind):
        namespace = NO_TEAM
    return Text((Quote(shortened(words, limit), namespace),))


def command(*arguments: str, namespace: str = "") -> Text:
    """A step of a remedy, to copy. Only who may see `namespace` is shown it."""
    return Text((Command(" ".join(map(_for_a_shell, arguments)), namespace),))


def quoting(source: Ref | KubeObject, step: Text) -> Text:
    """For a command about nodes that holds something read from `source`, such as the label that a pod asks for."""
    return Text((Command(step.plain, namespace_of(source)),))


def namespace_of(obj: Ref | KubeObject) -> str:
    return obj.name if obj.kind == "Namespace" else obj.namespace


def names_a(kind: str, text: Text) -> bool:
    """To choose the lines of another finding that are about an object of that kind."""
    return any(isinstance(part, Name) and part.ref.kind == kind for part in text.parts)


def joined(texts: Iterable[Text], separator: str = ", ") -> Text:
    """Leaves out the empty ones."""
    return Text(tuple([part for text in texts if text for part in (separator, *text.parts)][1:]))


def listed(items: Iterable[Text | Ref | KubeObject], most: int = 5, named: str = "") -> Text:
    """`a, b and 3 more`, sorted so that the same items always give the same text. `named` is as in a placeholder."""
    every = [item if isinstance(item, Text) else item.ref for item in items]
    first = sorted(every, key=lambda item: item.plain if isinstance(item, Text) else _words_for(item, named))[:most]
    shown = joined([item if isinstance(item, Text) else Text((_name(item, named),)) for item in first])
    return shown if len(every) <= most else say("{shown} and {more:,} more", shown=shown, more=len(every) - most)


def with_aside(text: Text, aside: Text) -> Text:
    return say("{text} ({aside})", text=text, aside=aside) if aside else text


def without_name(text: Text, ref: Ref, stand_in: str) -> Text:
    """With `stand_in` where it names that object. "Container app of pod shop/x" needs none: the "of" goes too."""
    parts: list[Part] = []
    for part in text.parts:
        if not (isinstance(part, Name) and part.ref == ref):
            parts.append(part)
        elif parts and isinstance(before := parts[-1], str) and before.endswith(" of "):
            parts[-1] = before.removesuffix(" of ")
        else:
            parts.append(stand_in)
    return Text(tuple(parts))


def is_quoted_in(words: str, texts: Iterable[Text]) -> bool:
    return any(isinstance(part, Quote) and shortened(words) in part.words for text in texts for part in text.parts)


def as_clause(text: Text) -> Text:
    """With a small first letter, to go inside a sentence."""
    return _with_first_letter(text, text.plain[:1].lower())


def as_sentence(text: Text) -> Text:
    """With a capital and a full stop."""
    return text and _with_first_letter(text, text.plain[:1].upper()) + our_words(".")


def _with_first_letter(text: Text, letter: str) -> Text:
    """A bare name and a quote stay as they are written."""
    match text.parts:
        case (str(words) as first, *rest) | (Name(words) as first, *rest) if " " in words or isinstance(first, str):
            return Text((with_words(first, letter + words[1:]), *rest))
    return text
