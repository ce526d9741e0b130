from datetime import UTC, datetime, timedelta

import pytest

from health.text.scoping import scoped_texts
from tests.support.builders import event, findings_in, manifest, owned_by, snapshot_of
from tests.support.lab import Lab
from tests.support.pod_builders import LIVE_NODE, cases, finding_of, outcome
from tests.support.processes import eventually
from tests.support.storage_builders import claim, claimant, storage_class, text_of, using, volume

RULE = "claim-unbound"
LATE = storage_class(mode="WaitForFirstConsumer")
LOCAL = storage_class(provisioner="kubernetes.io/no-provisioner", mode="WaitForFirstConsumer")
CHOSEN = claim(metadata={"annotations": {"volume.kubernetes.io/selected-node": "worker-1"}})
NO_VOLUME = "0/1 nodes are available: 1 node(s) didn't find available persistent volumes to bind."
NO_CPU = "0/1 nodes are available: 1 Insufficient cpu."
WAITING = [claimant(), claim()]

CASES = {
    "no such class, for a minute": ([claimant(60), claim()], "class-missing info", "ssd does not exist"),
    "a mistyped class": (
        [*WAITING, storage_class("ssd2"), storage_class("a")],
        "class-missing warning",
        "does is ssd2",
    ),
    "no default": ([claimant(), claim(storageClassName=None)], "class-missing warning", "there is no default"),
    "provisioning for a minute": ([claimant(60), claim(), storage_class()], None, ""),
    "for five": ([claimant(300), claim(), storage_class()], "provisioning info", "disk.csi.example"),
    "while the scheduler is silent": (
        [claimant(301, ""), CHOSEN, LATE],
        "provisioning warning",
        "chosen node worker-1",
    ),
    "a provisioner's error": (
        [claimant(301), claim(), storage_class(), event(claim(), "ProvisioningFailed", "UnauthorizedOperation")],
        "provisioning warning",
        "Mend its credentials",
    ),
    "too small": (
        [*WAITING, volume(capacity={"storage": "5Gi"}), volume("tiny", capacity={"storage": "1Gi"})],
        "capacity warning",
        "disk-1, has a capacity of 5Gi, and the claim asks for 10Gi",
    ),
    "another access mode": (
        [claimant(), claim(accessModes=["ReadWriteMany"]), volume()],
        "access-mode warning",
        "ReadWriteOnce, and the claim asks for ReadWriteMany",
    ),
    "another label": (
        [claimant(), claim(selector={"matchLabels": {"tier": "gold"}}), volume(labels={"tier": "tin"})],
        "selector warning",
        "tier=tin, and the claim's selector asks for tier=gold",
    ),
    "another class": ([*WAITING, volume(storageClassName="manual")], "class-mismatch warning", "class manual, and"),
    "taken": (
        [*WAITING, volume(phase="Bound", claimRef={"namespace": "pay", "name": "books"})],
        "volume-taken warning",
        "bound to claim pay/books",
    ),
    "reserved for its deleted namesake": (
        [*WAITING, volume(phase="Released", claimRef={"namespace": "shop", "name": "data", "uid": "old"})],
        "volume-taken warning",
        "Released, but still reserved",
    ),
    "no local volume": ([claimant(said=NO_VOLUME), claim(), LOCAL], "provisioning warning", "has no provisioner"),
    "a local volume where the pod can't run": ([claimant(said=NO_VOLUME), claim(), LOCAL, volume()], None, ""),
    "its pod lacks CPU": ([claimant(900, NO_CPU), claim(), LATE], None, ""),
    "no pod uses it": ([claim()], None, ""),
    "bound": ([claimant(900, NO_CPU), claim(phase="Bound")], None, ""),
}


@pytest.mark.parametrize(("items", "expected", "words"), **cases(CASES))
def test_cause_severity_and_text(items, expected, words):
    finding = finding_of(RULE, *items, name="data")

    assert outcome(finding) == expected
    assert finding is None or words in text_of(finding)


def test_a_stateful_sets_claims_are_one_incident_and_its_roots():
    pods = [claimant(900, name=f"db-{n}", claim=f"data-{n}", metadata=owned_by("StatefulSet", "db")) for n in range(3)]
    claims = [claim(f"data-{n}") for n in range(3)]
    owner = manifest("StatefulSet", "db", "shop", spec={"replicas": 3})

    found = findings_in(snapshot_of(*LIVE_NODE, owner, *pods, *claims, volume(capacity={"storage": "1Gi"})))

    alarms = [finding for finding in found.values() if finding.severity.is_alarm]
    assert {finding.rule for finding in alarms} == {RULE, "pod-pending", "workload-unavailable"}
    assert {finding.rule for finding in alarms if not finding.caused_by} == {RULE}
    assert len({finding.group for finding in alarms}) == 1


@pytest.mark.parametrize("phase", ["Bound", "Released", "Available"])
def test_a_team_is_not_told_the_name_of_another_teams_claim(phase):
    taken = volume(phase=phase, claimRef={"namespace": "pay", "name": "books"})
    finding = finding_of(RULE, *WAITING, taken, name="data")

    summary, evidence, remedy = scoped_texts(finding.texts, {"shop"}.__contains__, "")

    assert "a PersistentVolumeClaim in another namespace" in summary.plain
    assert not [line for line in (summary, *evidence, *remedy) if "pay" in line.plain or "books" in line.plain]


def test_without_claims_the_pods_finding_stands_alone():
    snapshot = snapshot_of(*LIVE_NODE, claimant(900))
    snapshot.missing["PersistentVolumeClaim"] = "not in the dump"

    assert findings_in(snapshot)["pod-pending", "web-1"].caused_by is None


def test_on_the_real_volume_controller_and_scheduler(own_control_plane):
    api = own_control_plane
    api.start_controllers("persistentvolume-binder-controller")
    api.start_scheduler()
    lab = Lab(api, renew_every=600)
    lab.add_node("worker-1")
    lab.close()
    lab.add_namespace("shop")

    def create(path, item):
        api.create(path, {**item, "metadata": {"name": item["metadata"]["name"]}})

    classes = "/apis/storage.k8s.io/v1/storageclasses"
    create(classes, LATE)
    create(classes, storage_class("local", LOCAL["provisioner"], "WaitForFirstConsumer"))
    small = volume(storageClassName="local", capacity={"storage": "1Gi"}, hostPath={"path": "/data"})
    create("/api/v1/persistentvolumes", small)
    for name, class_name in {"typo": "sdd", "silent": "ssd", "big": "local", "nowhere": "ssd", "unused": "sdd"}.items():
        create("/api/v1/namespaces/shop/persistentvolumeclaims", claim(name, storageClassName=class_name))
        if name != "unused":
            selector = {"nodeSelector": {"no": "where"}} if name == "nowhere" else {}
            lab.add_pod(name, "", "shop", spec=using(name) | selector)

    def has_settled():
        refused = [each for each in api.get("/api/v1/pods")["items"] if each["status"].get("conditions")]
        return len(refused) >= 3 and any(
            e["reason"] == "ExternalProvisioning" for e in api.get("/api/v1/events")["items"]
        )

    eventually(has_settled)
    paths = {"Pod": "/api/v1/pods", "Event": "/api/v1/events", "StorageClass": classes}
    paths |= {kind: f"/api/v1/{kind.lower()}s" for kind in ("PersistentVolume", "PersistentVolumeClaim")}
    items = [item | {"kind": kind} for kind, path in paths.items() for item in api.get(path)["items"]]
    later = datetime.now(UTC) + timedelta(minutes=6)

    found = findings_in(snapshot_of(*items, now=later), later)

    causes = {name: outcome(finding) for (rule, name), finding in found.items() if rule == RULE}
    assert causes == {"typo": "class-missing warning", "silent": "provisioning warning", "big": "capacity warning"}
    assert all(found["pod-pending", name].caused_by == found[RULE, name].id for name in causes)
