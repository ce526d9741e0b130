"""Sort the documents of a dump into objects and readings."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from pathlib import PurePath
from typing import TypeVar, cast

from msgspec import UNSET, Raw

from health.checks.arrival import checked
from health.dumps.documents import Document
from health.dumps.kind_detection import kind_of, qualified_kind
from health.dumps.limits import MalformedError
from health.dumps.new_events import decode_event
from health.dumps.saved_readings import SavedReadings
from health.objects.custom_kinds import is_custom
from health.objects.custom_reading import custom_spec
from health.objects.decode import UnreadableObjectError
from health.objects.kinds import KINDS, SPECS
from health.objects.meta import KubeObject
from health.objects.other_kinds import OTHER_SPECS
from health.policy import Check
from health.util import lazy_re as re

T = TypeVar("T", bound=KubeObject)
# Tools write these for "no time" and "never". Any arithmetic on them overflows.
_PLACEHOLDER_TIME = re.compile(rb'(?<!\\)"(?:0001-01-01|9999-12-31)T[\d:.Z+-]+"(?!\s*:)')
_SECOND_PATHS = [spec for spec in SPECS.values() if spec.served_as]


class Contents:
    def __init__(self, checks: Sequence[Check] = ()) -> None:
        self._checks = checks
        # Custom kinds are added as they are met.
        self.specs = {kind: checked(spec, checks) for kind, spec in SPECS.items()}
        # By the name that a dump's items go by.
        self._others = {
            qualified_kind(kind, spec.api_version): checked(spec, checks)
            for kind, spec in OTHER_SPECS.items()
            if any(spec.goes_by(each.kind) for each in checks)
        }
        self.specs |= {spec.kind: spec for spec in self._others.values()}
        # A kind is here if the input has one of it, or a list that says there is none.
        self.objects: defaultdict[str, dict[str, KubeObject]] = defaultdict(dict)
        self.unreadable: Counter[str] = Counter()
        self.first_unreadable = ""
        self.readings = SavedReadings()

    def add(self, document: Document, path: PurePath, on_progress: Callable[[float], None]) -> bool:
        """Whether the document comes from Kubernetes, even if it holds nothing that we read."""
        envelope = document.envelope
        kind = envelope.kind if isinstance(envelope.kind, str) else ""
        if kind == "Status" and envelope.message:
            raise MalformedError(f"it holds an error from the API server: {envelope.message}", document.line())
        if envelope.items is UNSET:
            if not kind and self.readings.add_kubelet_answer(document, path):
                return True
            return self._add_items([Raw(document.json)], "", path, lambda done: None)
        item_kind = ""
        if kind.endswith("List") and kind != "List":
            item_kind = qualified_kind(kind.removesuffix("List"), envelope.api_version)
        if item_kind in KINDS:
            self.objects.setdefault(item_kind, {})
        return self._add_items(envelope.items or [], item_kind, path, on_progress) or kind.endswith("List")

    def _add_items(
        self, items: list[Raw], list_kind: str, path: PurePath, on_progress: Callable[[float], None]
    ) -> bool:
        strangers = 0
        for index, item in enumerate(items):
            kind = list_kind or kind_of(item)
            kind = self._others[kind].kind if kind in self._others else kind
            if kind not in self.specs and is_custom(kind):
                self.specs[kind] = checked(custom_spec(kind), self._checks)
            if kind in self.specs:
                try:
                    self.add_object(kind, _without_placeholder_times(bytes(item)))
                except UnreadableObjectError as error:
                    # A tool's settings, such as a Kustomization, have a group and a kind too, but are no objects.
                    if is_custom(kind):
                        continue
                    self.unreadable[kind] += 1
                    self.first_unreadable = self.first_unreadable or f"{path}, item {index + 1}: {error}"
            elif kind:
                self.readings.add_metrics(kind, item)
            else:
                strangers += 1
            if index % 256 == 0:
                on_progress(index / len(items))
        if 0 < strangers < len(items):
            self.unreadable["item"] += strangers
        return strangers < len(items)

    def add_object(self, kind: str, json: bytes) -> None:
        obj = decode_event(json) if kind == "Event" else self.specs[kind].read(json)
        self._keep_newest(obj)
        for spec in _SECOND_PATHS:
            if spec.takes(kind, obj.namespace):
                self._keep_newest(spec.read(json))

    def _keep_newest(self, obj: KubeObject) -> None:
        known = self.objects[obj.kind]
        other = known.get(obj.key)
        if other is None or _recency(obj) >= _recency(other):
            known[obj.key] = obj

    def all(self, object_type: type[T]) -> Mapping[str, T]:
        return cast(Mapping[str, T], self.objects.get(object_type.kind, {}))


def _without_placeholder_times(json: bytes) -> bytes:
    # Looking for plain bytes first is many times faster.
    return _PLACEHOLDER_TIME.sub(b"null", json) if b"0001-01-01T" in json or b"9999-12-31T" in json else json


def _recency(obj: KubeObject) -> tuple[float, int, str]:
    # Resource versions are numbers of any length.
    created, version = obj.metadata.creation_timestamp, obj.metadata.resource_version
    return created.timestamp() if created else 0, len(version), version
