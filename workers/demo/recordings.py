"""Read the recordings. Each file maps the time of a capture to the objects that `kubectl get -A` then returned.

In `filling`, the kubelet was read more often than the objects. In between, those repeat with renewed Leases.
"""

import lzma
import re
from datetime import datetime, timedelta
from importlib.resources import files
from typing import Any

import msgspec

from health.objects.custom_kinds import is_custom, with_custom_group
from health.objects.custom_reading import custom_spec
from health.objects.decode import convert_object
from health.objects.kinds import SPECS
from health.pods.log_tails import tail_of
from health.state.absorb import KindUpdate
from health.usage.formats import parse_configz, parse_summary
from health.usage.readings import NodeReadings

SUFFIX = ".json.xz"
_TIMESTAMP = re.compile(r'(?<=")\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?=(\.\d+)?Z")')

Items = list[dict[str, Any]]


def scenario_names() -> list[str]:
    names = (entry.name for entry in files("workers.demo").iterdir())
    return sorted(name.removesuffix(SUFFIX) for name in names if name.endswith(SUFFIX))


def read_recording(scenario: str, shift: timedelta = timedelta()) -> dict[datetime, Items]:
    text = lzma.decompress(files("workers.demo").joinpath(scenario + SUFFIX).read_bytes()).decode()
    if shift:
        text = _TIMESTAMP.sub(lambda found: f"{datetime.fromisoformat(found[0]) + shift:%Y-%m-%dT%H:%M:%S}", text)
    return msgspec.json.decode(text, type=dict[datetime, Items])


def readings_in(items: Items) -> dict[str, NodeReadings]:
    """Items of the kind `Kubelet` hold what a kubelet answered."""
    readings = {}
    for item in items:
        if item["kind"] == "Kubelet":
            node, usage = parse_summary(msgspec.json.encode(item["summary"]))
            readings[node] = NodeReadings(usage, parse_configz(msgspec.json.encode(item["configz"])))
    return readings


def logs_in(items: Items) -> dict[tuple[str, str], str]:
    """Items of the kind `Log` hold the end of a container's log."""
    return {
        (f"{item['metadata']['namespace']}/{item['metadata']['name']}", item["container"]): tail_of(
            item["text"].encode()
        )
        for item in items
        if item["kind"] == "Log"
    }


def as_updates(items: Items) -> list[KindUpdate]:
    """A capture, as if each kind had just been listed."""
    kinds = [with_custom_group(item["kind"], item.get("apiVersion", "")) for item in items]
    return [
        KindUpdate(
            spec.kind,
            [
                spec.read(msgspec.json.encode(item)) if spec.reader else convert_object(spec.type, item)
                for kind, item in zip(kinds, items, strict=True)
                if spec.takes(kind, item["metadata"].get("namespace", ""))
            ],
        )
        for spec in (*SPECS.values(), *map(custom_spec, filter(is_custom, dict.fromkeys(kinds))))
    ]
