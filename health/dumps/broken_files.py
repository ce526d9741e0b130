"""Tell whether a file that can't be parsed matters, from the `kind` and `apiVersion` of the objects in it."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import repeat

from health.dumps.documents import HEAD
from health.dumps.files import Data
from health.dumps.kind_detection import GROUPS, qualified_kind
from health.util import lazy_re as re

_API_FIELD = re.compile(rb"\b(?:apiVersion|resourceVersion|creationTimestamp|podRef)\b")
_JSON_TOKEN = re.compile(rb'"(kind|apiVersion)"\s*:\s*"([\w./-]+)"|"(?:[^"\\\n]|\\.)*+"?|([\[{])|([\]}])')
# The brackets around an object that stands alone, in an array, or in a list's items.
_JSON_PLACES = ([b"{"], [b"[", b"{"], [b"{", b"[", b"{"])
_YAML_FIELD = re.compile(rb"^([ -]*)(kind|apiVersion): *[\"']?([\w./-]+)", re.M)
_YAML_FIRST_ITEM = re.compile(rb"(?:\A|^items:.*\n|^---.*\n)( *- +)", re.M)
# Nothing is concluded from the absence of one of these, so a bundle is of use without them.
_DISPENSABLE = ("ConfigMap", "HorizontalPodAutoscaler", "Ingress", "APIService")

# How deep it lies, its name and its value.
_Field = tuple[int, bytes, bytes]


def may_hold_our_kinds(data: Data) -> bool:
    head = bytes(data[:HEAD])
    kinds = _kinds_in(head)
    # A large file of pods need not be read to its end.
    if not kinds or not all(map(_is_read, kinds)):
        kinds = _kinds_in(data)
    return any(map(_is_read, kinds)) if kinds else bool(_API_FIELD.search(head))


def _is_read(kind: str) -> bool:
    # A Status is the API server's refusal, saved in place of what was asked for.
    return (kind in GROUPS and kind not in _DISPENSABLE) or kind == "Status"


def _kinds_in(data: Data) -> set[str]:
    """Only of the objects themselves: an owner or a target that a custom resource names lies deeper."""
    kinds: defaultdict[int, list[str]] = defaultdict(list)
    versions: defaultdict[int, list[str]] = defaultdict(list)
    for depth, name, value in _json_fields(data) if re.match(rb"\s*[\[{]", data) else _yaml_fields(data):
        (kinds if name == b"kind" else versions)[depth].append(value.decode())
    found = set()
    for depth, names in kinds.items():
        # They pair up in order, unless an object lacks one of the two.
        own_versions = versions[depth] if len(versions[depth]) == len(names) else repeat("")
        for kind, version in zip(names, own_versions, strict=False):
            if kind[0].isupper() and kind != "List":
                found.add(kind if kind == "Status" else qualified_kind(kind.removesuffix("List"), version))
    return found


def _json_fields(data: Data) -> Iterator[_Field]:
    brackets: list[bytes] = []
    for token in _JSON_TOKEN.finditer(data):
        if token[3]:
            brackets.append(bytes(token[3]))
        elif token[4]:
            del brackets[-1:]
        elif token[1] and brackets in _JSON_PLACES:
            yield len(brackets), bytes(token[1]), bytes(token[2])


def _yaml_fields(data: Data) -> Iterator[_Field]:
    columns = {0} | {len(item[1]) for item in _YAML_FIRST_ITEM.finditer(data)}
    for field in _YAML_FIELD.finditer(data):
        if len(field[1]) in columns:
            yield len(field[1]), bytes(field[2]), bytes(field[3])
