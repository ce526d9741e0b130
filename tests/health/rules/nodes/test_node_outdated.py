import pytest

from tests.support.builders import event, findings_in, next_poll, node, snapshot_of
from tests.support.node_builders import outcome, watched

RULE = "node-outdated"
CASES = {
    "same version": ("v1.34.1", {}, None),
    "three behind": ("v1.34.1", {"kubeletVersion": "v1.31.9-eks-abc"}, None),
    "four behind": ("v1.34.1", {"kubeletVersion": "v1.30.9+k3s1"}, "version-skew info"),
    "two behind, before 1.28": ("v1.27.1", {"kubeletVersion": "v1.25.0"}, None),
    "three behind, before 1.28": ("v1.27.1", {"kubeletVersion": "v1.24.0"}, "version-skew info"),
    "ahead": ("v1.33.1", {}, "version-skew info"),
    "server unknown": ("", {"kubeletVersion": "v1.20.0"}, None),
    "kubelet unreadable": ("v1.34.1", {"kubeletVersion": "fake"}, None),
    "containerd 1.7": ("", {"containerRuntimeVersion": "containerd://1.7.27-k3s1"}, "containerd-v1 info"),
    "containerd 1.6": ("", {"containerRuntimeVersion": "containerd://1.6.36"}, "containerd-v1 info"),
    "containerd 2.0": ("", {"containerRuntimeVersion": "containerd://2.0.0"}, None),
    "CRI-O 1.34": ("", {"containerRuntimeVersion": "cri-o://1.34.1"}, None),
    "docker": ("", {"containerRuntimeVersion": "docker://24.0.7"}, "docker-runtime info"),
}


@pytest.mark.parametrize(("server", "info", "expected"), CASES.values(), ids=CASES)
def test_versions_are_checked_against_what_is_supported(server, info, expected):
    snapshot = snapshot_of(node(status={"nodeInfo": info}))
    snapshot.server_version = server

    assert outcome(findings_in(snapshot), RULE) == expected


NEIGHBOURS = {
    "three ahead": (node("other", status={"nodeInfo": {"kubeletVersion": "v1.37.0"}}), None),
    "four ahead": (node("other", status={"nodeInfo": {"kubeletVersion": "v1.38.0"}}), "version-skew info"),
    "a virtual kubelet": (
        node(
            "other", metadata={"labels": {"type": "virtual-kubelet"}}, status={"nodeInfo": {"kubeletVersion": "v1.38"}}
        ),
        None,
    ),
}


@pytest.mark.parametrize(("other", "expected"), NEIGHBOURS.values(), ids=NEIGHBOURS)
def test_without_the_servers_version_the_newest_kubelet_stands_in(other, expected):
    assert outcome(findings_in(snapshot_of(node(), other)), RULE) == expected


def test_cgroup_v1_outlasts_its_event_until_a_reboot():
    before, after = (node(status={"nodeInfo": {"bootID": boot}}) for boot in "ab")
    snapshot = watched(before, event(before, "CgroupV1"))

    assert outcome(next_poll(snapshot, before, seconds=30 * 86400), RULE) == "cgroup-v1 info"
    assert outcome(next_poll(snapshot, after, seconds=31 * 86400), RULE) is None
