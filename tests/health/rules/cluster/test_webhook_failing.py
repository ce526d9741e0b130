import pytest

from health.objects.meta import Ref
from health.text.scoping import scoped_texts
from tests.support.builders import condition, findings_in, manifest, merged, owned_by, pod, snapshot_of
from tests.support.pod_builders import LIVE_NODE
from tests.support.storage_builders import text_of

LABELS = {"app": "guard"}
SERVICE = manifest("Service", "guard", "policy", spec={"selector": LABELS, "ports": [{"port": 443}]})
POD = merged(pod("guard-1"), {"metadata": {"namespace": "policy", "labels": LABELS}})
OWNED = merged(POD, {"metadata": owned_by("StatefulSet", "server")})
STOPPED = manifest("Deployment", "server", "policy", spec={"replicas": 0, "template": {"metadata": {"labels": LABELS}}})


def refused(error, url="https://guard.policy.svc:443/check"):
    message = f'Internal error occurred: failed calling webhook "guard.example": Post "{url}": {error}'
    failure = condition("ReplicaFailure", since=600, reason="FailedCreate", message=message)
    return manifest("Deployment", "web", "shop", status={"conditions": [failure, condition("Available", "False", 600)]})


def lines_for(namespace, finding):
    summary, evidence, remedy = scoped_texts(finding.texts, {namespace}.__contains__, "")
    return "\n".join(line.plain for line in (summary, *evidence, *remedy))


CASES = {
    "a bad certificate": ([refused("x509: certificate has expired"), SERVICE, OWNED], " (StatefulSet policy/server)"),
    "no answer from a bare pod": ([refused("context deadline exceeded"), SERVICE, POD], " (Pod policy/guard-1)"),
    "scaled to zero": ([refused("no endpoints available"), SERVICE, STOPPED], " (Deployment policy/server)"),
    "no such Service": ([refused('service "guard" not found')], ""),
}


@pytest.mark.parametrize(("items", "behind_it"), CASES.values(), ids=CASES)
def test_each_team_is_told_its_own_part(items, behind_it):
    finding = findings_in(snapshot_of(*LIVE_NODE, *items))["webhook-failing", "guard.example"]
    its_owner, held_up = lines_for("policy", finding), lines_for("shop", finding)

    assert Ref("Service", "policy", "guard") in finding.references
    assert "Service policy/guard" in its_owner.splitlines()[0]
    assert f"It is served by Service policy/guard{behind_it}." in its_owner
    assert ("shop" in its_owner, "failed calling" in its_owner) == (False, False)
    assert ("policy/" in held_up, "failed calling" in held_up) == (False, True)


def test_no_finding_quotes_the_path_of_a_webhooks_url():
    findings = findings_in(snapshot_of(*LIVE_NODE, refused("EOF", "https://hooks.example/t/plumtree")))

    assert "hooks.example" in text_of(findings["workload-unavailable", "web"])
    assert not [each.rule for each in findings.values() if "plumtree" in text_of(each)]
