"""Tell what kind an item is, also where nothing says so."""

from typing import Any
from unicodedata import normalize

import msgspec
from msgspec import Raw

from health.objects.kinds import SPECS
from health.objects.meta import Fields
from health.usage.readings import METRICS_API
from health.util import lazy_re as re

# Custom resources reuse these names: Longhorn has a Node, and Volcano a Job.
GROUPS = {spec.served_as or kind: {spec.group, "events.k8s.io", "extensions"} for kind, spec in SPECS.items()} | {
    "NodeMetrics": {METRICS_API},
    "PodMetrics": {METRICS_API},
}
_SPELLINGS = {kind.lower(): kind for kind in GROUPS}

# An item is of the first kind whose fields it all has. A kind that takes more fields to tell has none of its own
# (a StatefulSet has all of a ReplicaSet's), so it is tried later.
TELLTALE_FIELDS = (
    *sorted(
        ((kind, fields) for kind, spec in SPECS.items() for fields in spec.telltales), key=lambda pair: len(pair[1])
    ),
    ("NodeMetrics", {"window", "usage"}),
    ("PodMetrics", {"window", "containers"}),
)


class _Header(Fields, frozen=True):
    kind: Any = None
    api_version: Any = None


# Spares a pass over the whole item.
_AS_KUBECTL_STARTS = re.compile(rb'\{\s*"apiVersion": ?"([\w./-]+)",\s*"kind": ?"(\w+)",')
_HEADER = msgspec.json.Decoder(_Header)
_FIELDS = msgspec.json.Decoder(dict[str, Raw] | None)


def qualified_kind(kind: str, api_version: object) -> str:
    """The plain kind if it is Kubernetes' own, else with its group."""
    if kind not in GROUPS:
        # A retyped `kind: node` would otherwise be passed over in silence, as a kind that we don't read.
        kind = _SPELLINGS.get(normalize("NFKC", kind).strip(" .").lower(), kind)
    if not isinstance(api_version, str) or not api_version:
        return kind
    group = api_version.rpartition("/")[0]
    return kind if group in GROUPS.get(kind, ()) else f"{kind}.{group}"


def kind_of(item: Raw) -> str:
    """Empty if it is no Kubernetes object."""
    if start := _AS_KUBECTL_STARTS.match(item):
        return qualified_kind(start[2].decode(), start[1].decode())
    try:
        header = _HEADER.decode(item)
        if header.kind and isinstance(header.kind, str):
            return (
                qualified_kind(header.kind, header.api_version) if header.api_version or header.kind in GROUPS else ""
            )
        fields = _FIELDS.decode(item) or {}
        present = set(fields)
        for part in present & {"spec", "status"}:
            present |= {f"{part}.{name}" for name in _FIELDS.decode(fields[part]) or ()}
    except (msgspec.DecodeError, UnicodeDecodeError):
        return ""
    if "metadata" not in present:
        return ""
    kind = next((kind for kind, telltale in TELLTALE_FIELDS if telltale <= present), "other")
    return qualified_kind(kind, header.api_version)
