import subprocess
import sys
from operator import attrgetter

import pytest
from msgspec import defstruct

from health.dumps.reader import read_dump
from health.objects.control_plane import LeaderLease
from health.objects.kinds import KINDS, SPECS
from health.objects.meta import KubeObject, Metadata
from health.objects.shape import shape_of
from health.objects.spec import KindSpec
from tests.support.builders import NOW, lease, manifest, node
from tests.support.command_line import saved


@pytest.mark.parametrize(
    ("kind", "namespace", "path"),
    [
        ("Pod", "", "/api/v1/pods"),
        ("Pod", "shop", "/api/v1/namespaces/shop/pods"),
        ("Job", "shop", "/apis/batch/v1/namespaces/shop/jobs"),
        ("Node", "shop", "/api/v1/nodes"),
        ("Lease", "shop", "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases"),
    ],
)
def test_a_path_follows_the_kinds_scope(kind, namespace, path):
    assert SPECS[kind].path(namespace) == path


@pytest.mark.parametrize("kind", [kind for kind, spec in SPECS.items() if spec.changes])
def test_the_fields_that_count_as_changes_exist(kind):
    attrgetter(*SPECS[kind].changes)(KINDS[kind](Metadata("any")))


@pytest.mark.parametrize("namespace", ["kube-system", "shop"])
def test_a_dump_fills_a_second_path_from_its_namespace_alone(tmp_path, namespace):
    dump = saved(tmp_path, node(), lease(), manifest("Lease", "kube-scheduler", namespace))

    snapshot = read_dump([str(dump)], now=NOW).snapshot

    assert list(snapshot.all(LeaderLease)) == (["kube-system/kube-scheduler"] if namespace == "kube-system" else [])
    assert snapshot.knows("LeaderLease") == (namespace == "kube-system")
    assert list(snapshot.heartbeats) == ["worker-1"]


def widget_spec(inner_fields, name="Inner", **options):
    inner = defstruct(name, inner_fields)
    widget = defstruct("Widget", [("parts", tuple[inner, ...] | None, None)], bases=(KubeObject,))
    return KindSpec(widget, "v1", "widgets", **options)


SIZE, COLOUR = ("size", int, 0), ("colour", str, "")
SHAPES = {
    "a renamed class with its fields in another order": (widget_spec([COLOUR, SIZE], "Other"), True),
    "a nested field less": (widget_spec([SIZE]), False),
    "another type": (widget_spec([("size", int | str, 0), COLOUR]), False),
    "another default": (widget_spec([("size", int, 1), COLOUR]), False),
    "a new revision": (widget_spec([SIZE, COLOUR], revision=1), False),
}


@pytest.mark.parametrize(("spec", "is_same"), SHAPES.values(), ids=SHAPES)
def test_the_shape_changes_with_what_is_kept(spec, is_same):
    assert (shape_of(spec) == shape_of(widget_spec([SIZE, COLOUR]))) is is_same


def test_keeping_the_events_of_another_kind_changes_the_shape_of_events(monkeypatch):
    before = shape_of(SPECS["Event"])
    monkeypatch.setattr("health.objects.shape.EVENT_SUBJECTS", {"Pod", "Widget"})

    assert shape_of(SPECS["Event"]) != before


def test_every_process_gets_the_same_shapes_and_a_new_secret_key_changes_those_of_workloads():
    def shapes_with(key):
        code = f"digests.use_key({key!r}); print(*map(shape.shape_of, kinds.SPECS.values()))"
        command = [sys.executable, "-c", f"from health.objects import digests, kinds, shape; {code}"]
        return dict(zip(SPECS, subprocess.check_output(command, text=True).split(), strict=True))

    one, again, other = map(shapes_with, ("one", "one", "other"))

    assert one == again
    assert (one["Deployment"] == other["Deployment"], one["Pod"] == other["Pod"]) == (False, True)
