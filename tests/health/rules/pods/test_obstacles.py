"""An obstacle that another namespace's pod puts in the way: what is remembered of it, and what a team is shown."""

import pytest
from msgspec import convert, json

from health.rules.pods.pod_pending.scheduling.diagnosis import PendingFacts
from health.text.scoping import scoped_texts
from tests.support.builders import lease, merged, node, pod
from tests.support.placement import avoiding, needing
from tests.support.pod_builders import finding_of, unscheduled

RACK = "example.com/rack"
AVOIDS_WEB = avoiding("web", RACK)
AVOIDS_WEB["affinity"]["podAntiAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"][0]["namespaces"] = ["shop"]
# By detail: what the scheduler says, the waiting pod's spec, and that of the pod in its way.
CASES = {
    "cpu": ("Insufficient cpu", needing(cpu="2"), needing(cpu="3")),
    "host-port": ("node(s) didn't have free ports for the requested pod ports", needing(443), needing(443)),
    "anti-affinity": ("node(s) didn't satisfy existing pods anti-affinity rules", {}, AVOIDS_WEB),
}


@pytest.fixture(params=CASES)
def finding(request):
    said, ours, theirs = CASES[request.param]
    waiting = unscheduled(900, f"0/1 nodes are available: 1 {said}.", spec=ours, metadata={"labels": {"app": "web"}})
    holder = merged(pod("ledger-0", "payments"), {"spec": theirs})
    found = finding_of("pod-pending", waiting, holder, on=[node(metadata={"labels": {RACK: "r1"}}), lease()])
    assert found.detail == request.param
    return found


def test_it_is_equal_after_it_was_stored(finding):
    assert finding.facts.obstacle
    assert convert(json.decode(json.encode(finding.facts)), PendingFacts) == finding.facts


def test_a_team_is_not_told_whose_pod_it_is(finding):
    shown = scoped_texts(finding.texts, lambda namespace: namespace == "shop", finding.title).stored()

    assert "payments/ledger-0" in " ".join(finding.evidence)
    assert "Pod in another namespace" in " ".join(shown.evidence)
    assert [word for word in ("payments", "ledger", RACK) if word in str(shown)] == []
