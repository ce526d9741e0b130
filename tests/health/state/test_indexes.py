from random import Random
from typing import ClassVar

import pytest

from health.objects import event as events
from health.objects import index as any_kind
from health.objects import pod as pods
from health.objects.index import BaseIndex, Computed, Index, Subset
from health.objects.kinds import KINDS
from health.objects.meta import KubeObject, Metadata, Ref
from health.state.snapshot import Snapshot
from tests.support.builders import ago, condition, event, manifest, merged, owned_by, pod, typed

INDEXES = [each for module in (any_kind, pods, events) for each in vars(module).values() if isinstance(each, BaseIndex)]
REPELS = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [{"topologyKey": "zone"}]}}
EXITED = {"name": "app", "restartCount": 1, "lastState": {"terminated": {"exitCode": 1, "finishedAt": ago(60)}}}
ANY_TRAITS = [
    {"metadata": owned_by("ReplicaSet", "web")},
    {"metadata": owned_by("Node", "worker-1")},
    {"metadata": {"annotations": {"kubevitals/ignore": "*"}}},
    {"metadata": {"deletionTimestamp": ago(5)}},
]
POD_TRAITS = [
    *({"status": {"phase": phase}} for phase in ("Pending", "Succeeded", "Failed")),
    {"status": {"conditions": [condition("Ready", "False")]}},
    {"status": {"resize": "InProgress"}},
    {"status": {"containerStatuses": [EXITED]}},
    {"spec": {"affinity": REPELS}},
]


def any_object(random):
    name = random.choice("abcde")
    item, traits = random.choice(
        [
            (pod(name, node=random.choice(["", "worker-1", "worker-2"])), ANY_TRAITS + POD_TRAITS),
            (manifest("PersistentVolumeClaim", name, "shop"), ANY_TRAITS),
            (event(pod(random.choice("ab")), random.choice(["Killing", "BackOff"]), metadata={"name": name}), []),
        ]
    )
    for trait in traits:
        item = merged(item, trait) if random.random() < 0.2 else item
    return typed(item)


def from_scratch(index, objects):
    held = from_scratch(index.within, objects).values() if index.within else objects
    results = [(obj, index.function(obj)) for obj in held if isinstance(obj, index.kind)]
    if isinstance(index, Subset):
        return {obj.key: obj for obj, holds in results if holds}
    if isinstance(index, Computed):
        return {obj.key: value for obj, value in results if value is not None}
    return {key: [obj for obj, keys in results if key in keys] for _, keys in results for key in keys}


@pytest.mark.parametrize("seed", range(10))
def test_after_any_puts_and_removes_each_index_equals_one_built_from_scratch(seed):
    random, snapshot, objects = Random(seed), Snapshot(), {}
    first_read = {index: random.randrange(100) for index in INDEXES}

    for step in range(300):
        obj = any_object(random)
        objects.pop(obj.ref, None)
        if random.random() < 0.3:
            snapshot.remove(obj.kind, obj.key)
        else:
            snapshot.put(obj)
            objects[obj.ref] = obj

        for index in (index for index in INDEXES if step >= first_read[index]):
            kept, expected = snapshot.indexed(index), from_scratch(index, objects.values())
            if isinstance(index, Index):
                assert {key: of_each_kind(group.values()) for key, group in kept.items()} == {
                    key: of_each_kind(group) for key, group in expected.items()
                }
            else:
                assert list(kept.items()) == list(expected.items())


def of_each_kind(objects):
    """The order holds within a kind. An index that is first read late takes the kinds one by one."""
    return sorted(objects, key=lambda obj: obj.kind)


def test_a_pod_and_a_claim_of_one_name_are_both_their_owners_children():
    snapshot, owned = Snapshot(), owned_by("Cluster", "db")
    snapshot.put(typed(pod("db-1", metadata=owned)))
    snapshot.put(typed(manifest("PersistentVolumeClaim", "db-1", "shop", metadata=owned)))

    children = snapshot.children_of(Ref("Cluster", "shop", "db"))

    assert [child.kind for child in children] == ["Pod", "PersistentVolumeClaim"]


def test_a_snapshot_holds_and_indexes_a_new_kind(monkeypatch):
    class Backup(KubeObject, frozen=True):
        kind: ClassVar[str] = "Backup"

    monkeypatch.setitem(KINDS, "Backup", Backup)
    snapshot, backup = Snapshot(), Backup(Metadata("nightly", "shop"))
    by_namespace = snapshot.indexed(Index(Backup, keys=lambda backup: [backup.namespace]))

    snapshot.put(backup)

    assert list(by_namespace["shop"].values()) == [backup]
