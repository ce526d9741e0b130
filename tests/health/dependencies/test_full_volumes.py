import pytest

from health.usage.readings import KUBELET_SUMMARY, Fill, NodeReadings, NodeUsage, Usage
from tests.support.builders import NOW, findings_in, manifest, next_poll, snapshot_of
from tests.support.call_builders import app, causes, crashing, well
from tests.support.pod_builders import LIVE_NODE, cases, live_node_at, outcome

GIB = 2**30
FULL, ROOMY, NO_INODES = Fill(GIB, GIB), Fill(GIB // 10, GIB), Fill(GIB // 10, GIB, 65536, 65536)
CLAIM = manifest("PersistentVolumeClaim", "wal", "data", status={"phase": "Bound"})


def db(pod, claims=("wal",)):
    mounts = [{"name": name, "mountPath": f"/{name}"} for name in claims] + [{"name": "tmp", "mountPath": "/wal/tmp"}]
    volumes = [{"name": name, "persistentVolumeClaim": {"claimName": name}} for name in claims]
    spec = {"volumes": [*volumes, {"name": "tmp", "emptyDir": {}}]}
    return [CLAIM, *app("data/db", pod, container={"volumeMounts": mounts}, spec=spec)]


def writing(path):
    return crashing(600, f'PANIC: could not write to file "{path}": No space left on device')


def filled(snapshot, fill):
    usage = NodeUsage(source=KUBELET_SUMMARY, at=NOW, node=Usage(), claims={"data/wal": fill} if fill else {})
    snapshot.readings["worker-1"] = NodeReadings(usage)
    return snapshot


VOLUMES = {
    "the path is on the claim": (db(writing("/wal/1")), None, "space shown"),
    "the path is relative": (db(writing("pg_wal/1")), None, "space likely"),
    "so, and the kubelet agrees": (db(writing("pg_wal/1")), FULL, "space shown"),
    "so, but the kubelet sees room": (db(writing("pg_wal/1")), ROOMY, None),
    "so, and it has two claims": (db(writing("pg_wal/1"), ("wal", "base")), None, None),
    "the kubelet tells the two apart": (db(writing("pg_wal/1"), ("base", "wal")), FULL, "space shown"),
    "the path is on an emptyDir inside it": (db(writing("/wal/tmp/1")), None, None),
    "the path only starts alike": (db(writing("/wallet/1")), None, None),
    "it lacks file watchers": (db(crashing(600, "inotify_add_watch /wal: no space left on device")), None, None),
    "it lacks inodes": (db(writing("/wal/1")), NO_INODES, "inodes shown"),
    "only the kubelet says so": (db(crashing(600)), FULL, "space shown"),
    "it crashes with room left": (db(crashing(600)), ROOMY, None),
}


@pytest.mark.parametrize(("items", "fill", "expected"), **cases(VOLUMES))
def test_a_full_claim_is_the_root(items, fill, expected):
    findings = findings_in(filled(snapshot_of(*LIVE_NODE, *items), fill))

    found = findings.get(("volume-full", "wal"))
    assert (found and f"{found.cause} {found.certainty}") == expected
    assert causes(findings) == ["wal db" if found else "db"]


def test_a_claim_that_fills_under_a_healthy_pod_warns_after_a_minute():
    snapshot = snapshot_of(*LIVE_NODE, *db(well()))
    findings_in(snapshot)
    filled(snapshot, FULL)

    polls = [next_poll(snapshot, *live_node_at(at), *db(well()), seconds=at) for at in (10, 70, 80)]

    assert [outcome(each["volume-full", "wal"]) for each in polls] == ["space info", "space info", "space warning"]


def test_a_folder_on_the_nodes_disk_is_left_to_the_node():
    snapshot = filled(snapshot_of(*LIVE_NODE, *db(well())), Fill(GIB, GIB, is_nodes_disk=True))

    assert causes(findings_in(snapshot)) == []
