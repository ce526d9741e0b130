"""When a storage driver's own workload is the root of what waits for volumes."""

import pytest

from tests.support.builders import event, findings_in, merged, snapshot_of
from tests.support.cluster_part_builders import workload
from tests.support.pod_builders import LIVE_NODE, cases, exited, running, waiting
from tests.support.storage_builders import claim, claimant, mounting, storage_class, volume

EBS = "ebs.csi.aws.com"
SIDECARS = ("csi-provisioner", "csi-attacher", "csi-snapshotter")


def driver(name="ebs-csi-controller", failing="plugin", sidecars=SIDECARS, image="aws-ebs-csi-driver", **fields):
    containers = [{"name": "plugin", "image": image}, *({"name": each, "image": f"sig/{each}:v4"} for each in sidecars)]
    crashing = {"state": waiting("CrashLoopBackOff"), "lastState": exited(20), "restartCount": 6}
    statuses = [
        {"name": each["name"]} | (crashing if each["name"] == failing else {"ready": True, "state": running()})
        for each in containers
    ]
    down_for = 900 if failing else None
    return workload(
        name, "kube-system", down_for=down_for, containers=containers, status={"containerStatuses": statuses}, **fields
    )


def between_crashes():
    owner, crashing = driver()
    crashing["status"]["containerStatuses"][0] |= {"ready": True, "state": running(5)}
    return owner, crashing


def root_of(subject, *items):
    found = findings_in(snapshot_of(*LIVE_NODE, *items))
    root = next((each for each in found.values() if each.id == found[subject].caused_by), None)
    return root and root.workload_name


LOCAL_PATH = {"sidecars": (), "image": "rancher/local-path-provisioner"}
PROVISIONERS = {
    "its driver crashes": (EBS, driver(), "ebs-csi-controller"),
    "its provisioner crashes": (EBS, driver(failing="csi-provisioner"), "ebs-csi-controller"),
    "only its snapshotter crashes": (EBS, driver(failing="csi-snapshotter"), None),
    "it is up between two crashes": (EBS, between_crashes(), "ebs-csi-controller"),
    "it is well": (EBS, driver(failing=None), None),
    "another driver of the same cloud": ("efs.csi.aws.com", driver(), None),
    "a lookalike name": (EBS, driver("aws-ebs-csi-exporter", sidecars=()), None),
    "two that could be it": (EBS, [*driver(), *driver("ebs-csi-two", failing=None)], None),
    "named in its image alone": ("csi.hetzner.cloud", driver("hcloud", image="hetznercloud/driver"), "hcloud"),
    "with an installer's prefix": (
        "rook-ceph.rbd.csi.ceph.com",
        driver("csi-rbdplugin", image="cephcsi"),
        "csi-rbdplugin",
    ),
    "its sibling driver": ("rook-ceph.cephfs.csi.ceph.com", driver("csi-rbdplugin", image="cephcsi"), None),
    "one that is no CSI driver": ("rancher.io/local-path", driver("paths", **LOCAL_PATH), "paths"),
    "another vendor's local volumes": ("openebs.io/local", driver("paths", **LOCAL_PATH), None),
}


@pytest.mark.parametrize(("provisioner", "items", "root"), **cases(PROVISIONERS))
def test_a_claim(provisioner, items, root):
    waits = (claim(), claimant(400), storage_class(provisioner=provisioner))

    assert root_of(("claim-unbound", "data"), *waits, *items) == root


PLUGIN = {"name": "ebs-csi-node", "kind": "DaemonSet", "sidecars": ["node-driver-registrar"]}
VOLUMES = {
    "its attacher crashes": ("FailedAttachVolume", driver(failing="csi-attacher"), "ebs-csi-controller"),
    "only its provisioner crashes": ("FailedAttachVolume", driver(failing="csi-provisioner"), None),
    "a mount needs no controller": ("FailedMount", driver(), None),
    "its node plugin crashes": ("FailedMount", driver(**PLUGIN), "ebs-csi-node"),
    "the plugin on another node crashes": ("FailedMount", driver(**PLUGIN, spec={"nodeName": "worker-2"}), None),
}


@pytest.mark.parametrize(("reason", "items", "root"), **cases(VOLUMES))
def test_a_volume(reason, items, root):
    subject = mounting(400)
    bound = (
        claim(phase="Bound", volumeName="disk-1"),
        merged(volume(phase="Bound"), {"spec": {"csi": {"driver": EBS}}}),
    )
    error = event(subject, reason, 'failed for volume "disk-1" : context deadline exceeded')

    assert root_of(("volume-stuck", "web-1"), subject, *bound, error, *items) == root
