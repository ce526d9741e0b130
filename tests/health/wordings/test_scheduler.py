import pytest

from health.wordings.scheduler import read_refusal

# What follows "0/3 nodes are available: ", and the kind and name of each reason, the most telling first.
REASONS = {
    "1 node(s) had untolerated taint {gpu: yes}, 2 Insufficient cpu.": [("resource", "cpu"), ("taint", "gpu")],
    "3 Insufficient memory, 3 Insufficient a.io/gpu.": [("resource", "a.io/gpu"), ("resource", "memory")],
    "3 Too many pods. preemption: 0/3 nodes are available: 3 Insufficient cpu.": [("resource", "pods")],
    "3 node(s) had untolerated taint(s).": [("taint", "")],
    'persistentvolumeclaim "data" not found.': [("claim-missing", "")],
    "pod has unbound immediate PersistentVolumeClaims.": [("claim", "")],
    "3 node(s) had no available disk.": [("claim-in-use", "")],
    "3 node(s) displeased a plugin.": [],
}


@pytest.mark.parametrize(("said", "expected"), REASONS.items())
def test_reasons(said, expected):
    refusal = read_refusal(f"0/3 nodes are available: {said}")

    assert (refusal.nodes, [(reason.kind, reason.name) for reason in refusal.reasons]) == (3, expected)


@pytest.mark.parametrize(("said", "nodes"), [("no nodes available to schedule pods", 0), ("queue is full", None)])
def test_a_message_that_counts_no_nodes(said, nodes):
    assert read_refusal(said).nodes == nodes
