import pytest

from tests.support.builders import findings_in, next_poll, snapshot_of
from tests.support.cluster_part_builders import (
    METRICS,
    api_service,
    autoscaler,
    blind,
    deleted_namespace,
    discovery_failure,
    service,
    workload,
)
from tests.support.pod_builders import LIVE_NODE, cases, finding_of, live_node_at

RULE = "api-unavailable"
SERVICE = service("metrics-server", "kube-system")
UP = (SERVICE, *workload("metrics-server", "kube-system"))
DOWN = (SERVICE, *workload("metrics-server", "kube-system", down_for=400))
OUTCOMES = {
    "available": ([api_service(status="True"), *UP], None),
    "down for 5 minutes": ([api_service(300), *DOWN], "unavailable (no-pods) info"),
    "down for longer": ([api_service(301), *DOWN], "unavailable (no-pods) warning"),
    "its pods are well": ([api_service(reason="FailedDiscoveryCheck"), *UP], "unavailable warning"),
    "a leftover": ([api_service(reason="ServiceNotFound")], "unavailable (no-service) warning"),
    "a wrong port": ([api_service(reason="ServicePortError"), *UP], "unavailable (no-port) warning"),
    "with a symptom that warns": ([api_service(20), autoscaler(blind()), *DOWN], "unavailable (no-pods) warning"),
}


@pytest.mark.parametrize(("items", "expected"), **cases(OUTCOMES))
def test_outcomes(items, expected):
    finding = finding_of(RULE, *items, name=METRICS)

    assert (finding and f"{finding.full_cause} {finding.severity}") == expected


def test_the_chain_runs_from_its_workload_to_autoscalers_and_namespaces():
    needs_a_request = autoscaler(blind(said="missing request for cpu"), name="cart")
    symptoms = (autoscaler(blind()), deleted_namespace(400, discovery_failure(390)))

    found = findings_in(snapshot_of(*LIVE_NODE, *DOWN, api_service(), *symptoms, needs_a_request))

    api = found[RULE, METRICS]
    assert (api.caused_by, api.backed_by) == (found["workload-unavailable", "metrics-server"].id, "kube-system")
    assert found["autoscaler-stuck", "web"].caused_by == found["namespace-stuck", "old"].caused_by == api.id
    assert found["autoscaler-stuck", "cart"].caused_by is None


def test_it_explains_no_autoscaler_that_asks_another_api():
    other = api_service(name="v1beta1.custom.metrics.k8s.io")

    assert finding_of("autoscaler-stuck", *DOWN, other, autoscaler(blind()), name="web").caused_by is None


@pytest.mark.parametrize(("reason", "is_offered"), [("ServiceNotFound", True), ("MissingEndpoints", False)])
def test_only_a_leftover_is_offered_for_deletion(reason, is_offered):
    assert ("delete apiservice" in finding_of(RULE, api_service(reason=reason), name=METRICS).remedy) == is_offered


def test_it_stays_one_finding_while_its_server_comes_and_goes():
    def poll(seconds, api):
        return next_poll(snapshot, *live_node_at(seconds), *UP, api, seconds=seconds).get((RULE, METRICS))

    snapshot = snapshot_of(*LIVE_NODE, *UP, api_service())
    first = findings_in(snapshot)[RULE, METRICS]
    polls = [poll(30, api_service(-20, status="True")), poll(60, api_service(-50))]

    assert [(each.since, each.severity) for each in polls] == [(first.since, "warning")] * 2
    assert poll(200, api_service(-100, status="True")) is None
