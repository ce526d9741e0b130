"""When `pod-stuck-terminating` puts a failed kill down to a file server."""

import pytest

from tests.support.builders import event, pod
from tests.support.pod_builders import cases, finding_of, terminating
from tests.support.storage_builders import claim, using, volume

STUCK, OTHER = terminating(pod(spec=using()), 600), terminating(pod("other"), 600)
HANGS = event(STUCK, "FailedKillPod", "tried to kill container, but did not receive an exit event")


def mounted(mode="ReadWriteOnce", **source):
    return claim(phase="Bound", volumeName="disk-1", accessModes=[mode]), volume(phase="Bound", **source)


NFS = mounted(nfs={"server": "192.0.2.9"})
CAUSES = {
    "NFS": ([*NFS, HANGS], "network-mount"),
    "EFS": ([*mounted(csi={"driver": "efs.csi.aws.com"}), HANGS], "network-mount"),
    "any driver's shared volume": (
        [*mounted("ReadWriteMany", csi={"driver": "driver.longhorn.io"}), HANGS],
        "network-mount",
    ),
    "a disk": ([*mounted(csi={"driver": "ebs.csi.aws.com"}), HANGS], "runtime"),
    "a folder that claims to be shared": ([*mounted("ReadWriteMany", hostPath={"path": "/data"}), HANGS], "runtime"),
    "the runtime can't be reached": ([*NFS, event(STUCK, "FailedKillPod", "connection refused")], "runtime"),
    "the runtime hangs for others too": ([*NFS, HANGS, OTHER, event(OTHER, "FailedKillPod", "timeout")], "runtime"),
    "no event": (NFS, "unknown"),
}


@pytest.mark.parametrize(("items", "cause"), **cases(CAUSES))
def test_cause(items, cause):
    assert finding_of("pod-stuck-terminating", STUCK, *items).cause == cause


def test_it_names_the_server_and_leads_to_the_kernels_log():
    finding = finding_of("pod-stuck-terminating", STUCK, *NFS, HANGS)

    assert "the NFS mount of claim data (server 192.0.2.9)" in finding.summary
    assert finding.commands[0] == "journalctl -k -n 100"


def test_a_mount_that_the_pod_itself_declares_counts():
    subject = terminating(pod(spec={"volumes": [{"name": "media", "nfs": {"server": "192.0.2.9"}}]}), 600)

    finding = finding_of("pod-stuck-terminating", subject, HANGS)

    assert "hangs on the NFS mount of volume media (server 192.0.2.9)" in finding.summary
