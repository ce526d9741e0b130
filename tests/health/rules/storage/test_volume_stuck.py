import pytest

from tests.support.builders import (
    condition,
    event,
    findings_in,
    lease,
    manifest,
    next_poll,
    node,
    owned_by,
    pod,
    snapshot_of,
)
from tests.support.pod_builders import LIVE_NODE, OF_WEB, cases, deployment, finding_of, live_node_at, outcome
from tests.support.storage_builders import attachment, claim, mounting, text_of, using

RULE = "volume-stuck"
BOUND = claim(phase="Bound", volumeName="disk-1")
MULTI = event(
    pod(), "FailedAttachVolume", 'Multi-Attach error for volume "disk-1" Volume is already used by pod(s) old'
)
DETACHING = event(
    pod(), "FailedAttachVolume", 'Waiting for detach for volume "disk-1" Volume is already used by pod(s) old'
)
HOLDER = pod("old", node="worker-2", spec=using())
GAVE_UP = event(pod(), "FailedMount", "Unable to attach or mount volumes: unmounted volumes=[v], timed out", age=1)


def mount(error):
    return event(pod(), "FailedMount", f'MountVolume.SetUp failed for volume "disk-1" : {error}')


def attach(error):
    return event(pod(), "FailedAttachVolume", f'AttachVolume.Attach failed for volume "disk-1" : {error}')


NO_DRIVER = mount("driver name rbd.csi.example not found in the list of registered CSI drivers")
CASES = {
    "a holder": ([MULTI, HOLDER, GAVE_UP], "multi-attach", "claim data is held by pod old on node worker-2"),
    "a holder, in the newer wording": ([DETACHING, HOLDER], "multi-attach", "held by pod old on node worker-2"),
    "a holder, and the event has expired": ([attachment("worker-2", attached=True), HOLDER], "multi-attach", "pod old"),
    "no driver": ([NO_DRIVER], "driver-missing", "rbd.csi.example"),
    "no driver, says the attacher": ([attach("CSINode worker-1 does not contain driver a.b")], "driver-missing", "a.b"),
    "in use": ([attach("VolumeInUse"), GAVE_UP], "attach-failed", "confirmed that the machine is off"),
    "the limit": (
        [attachment("worker-1", attachError={"message": "AttachmentLimitExceeded"})],
        "attach-failed",
        "Cordon",
    ),
    "an export": ([mount("mount.nfs: access denied by server")], "mount-failed", "to the export"),
    "a server": ([mount("mount.nfs: Connection timed out")], "mount-failed", "2049"),
    "a host path": ([mount("hostPath type check failed: /x is not a directory")], "mount-failed", "Create that path"),
    "permissions": ([mount("chown: permission denied")], "mount-failed", "fsGroup"),
    "damage": ([mount("'fsck' found errors on device")], "mount-failed", "snapshot of the disk first"),
    "attached since": ([attach("busy"), event(pod(), "SuccessfulAttachVolume", 'for volume "disk-1"', 5)], None, ""),
    "mounted since": ([mount("busy"), event(pod(), "Pulling", age=5)], None, ""),
    "a missing Secret": ([mount('secret "keys" not found'), GAVE_UP], None, ""),
    "a missing ConfigMap": ([mount('configmap "settings" not found')], None, ""),
    "no error": ([], None, ""),
}


@pytest.mark.parametrize(("items", "cause", "words"), **cases(CASES))
def test_cause_and_text(items, cause, words):
    found = findings_in(snapshot_of(*LIVE_NODE, mounting(), BOUND, *items))
    finding = found.get((RULE, "web-1"))

    assert outcome(finding) == (cause and f"{cause} warning")
    if finding:
        assert words in text_of(finding)
        assert found["pod-pending", "web-1"].caused_by == finding.id


@pytest.mark.parametrize(("age", "expected"), [(60, None), (61, "attach-failed info"), (300, "attach-failed info")])
def test_attaching_gets_five_minutes(age, expected):
    assert outcome(finding_of(RULE, mounting(age), BOUND, attach("busy"))) == expected


def test_a_long_mount_error_is_cut_once_and_ends_with_its_cause():
    error = (
        f"mount failed: exit status 32\nOutput: mount: /var/lib/kubelet/{'x' * 200}: /dev/longhorn/disk-1 already "
        "mounted or mount point busy.\n       dmesg(1) may have more information after failed mount system call.\n"
    )

    summary = finding_of(RULE, mounting(), BOUND, mount(error)).summary

    assert summary.count("…") == 1
    assert summary.endswith("already mounted or mount point busy.")


def test_a_rollout_that_waits_on_itself_warns_after_a_minute():
    old_set = manifest("ReplicaSet", "web-old", "shop", metadata=owned_by("Deployment", "web"))
    old = pod("old", node="worker-2", spec=using(), metadata=owned_by("ReplicaSet", "web-old"))

    finding = finding_of(RULE, *deployment(), old_set, old, mounting(61, metadata=OF_WEB), BOUND, MULTI)

    assert outcome(finding) == "multi-attach warning"
    assert "deadlock" in finding.summary
    assert "Recreate" in finding.commands[0]


def test_a_holder_on_a_silent_node_makes_that_node_the_root():
    silent = node("worker-2", status={"conditions": [condition("Ready", "Unknown", 600)]}), lease("worker-2", 650)

    found = findings_in(snapshot_of(*LIVE_NODE, *silent, HOLDER, mounting(), BOUND, MULTI))

    finding = found[RULE, "web-1"]
    assert finding.caused_by == found["node-down", "worker-2"].id
    assert finding.remedy.index("confirm that the machine is off") < finding.remedy.index("out-of-service")


@pytest.mark.parametrize("is_cordoned", [False, True])
def test_it_names_the_taint_that_keeps_the_drivers_plugin_away(is_cordoned):
    tainted = node(spec={"unschedulable": is_cordoned, "taints": [{"key": "pool", "effect": "NoSchedule"}]}), lease()
    fields = {"spec": {"template": {"spec": {}}}, "status": {"desiredNumberScheduled": 2, "numberAvailable": 2}}
    plugins = [manifest("DaemonSet", name, "storage", **fields) for name in ("csi-rbdplugin", "csi-nfsplugin")]

    text = text_of(finding_of(RULE, mounting(), BOUND, NO_DRIVER, *plugins, on=tainted))

    assert "storage/csi-rbdplugin" in text
    assert "untolerated taint pool" in text


def test_it_stays_open_when_its_events_expire():
    snapshot = snapshot_of(*LIVE_NODE, mounting(), BOUND, MULTI)
    findings_in(snapshot)

    assert (RULE, "web-1") in next_poll(snapshot, *live_node_at(3600), mounting(), BOUND, seconds=3600)
