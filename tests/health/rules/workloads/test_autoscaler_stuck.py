import json

import pytest

from health.engine.diagnosis import diagnose
from health.objects.decode import decode_object, encode_object
from health.policy import Policy
from tests.support.builders import NOW, ago, condition, findings_in, merged, next_poll, snapshot_of, typed
from tests.support.cluster_part_builders import (
    api_service,
    autoscaler,
    blind,
    capped,
    deleted_namespace,
    discovery_failure,
    workload,
)
from tests.support.pod_builders import (
    HTTP_PROBE,
    LIVE_NODE,
    cases,
    finding_of,
    live_node_at,
    probe_failure,
    running,
)
from tests.support.storage_builders import text_of

RULE = "autoscaler-stuck"
WEB = workload()
NO_PODS = "failed to get cpu utilization: did not receive metrics for targeted pods (pods might be unready)"
NOT_FOUND = "the server could not find the requested resource (get depth.external.metrics.k8s.io)"
NO_REQUEST = "failed to get cpu utilization: missing request for cpu"
EXTERNAL = blind(said=NOT_FOUND, reason="FailedGetExternalMetric")
ADAPTER = api_service(name="v1beta1.external.metrics.k8s.io", status="True")


def v1(annotated, **status):
    base = autoscaler()
    spec = {key: value for key, value in base["spec"].items() if key != "metrics"}
    notes = {f"autoscaling.alpha.kubernetes.io/{key}": json.dumps(value) for key, value in annotated.items()}
    shape = {"spec": spec | {"targetCPUUtilizationPercentage": 70}, "status": {"currentReplicas": 4} | status}
    return merged(base | shape, {"metadata": {"annotations": notes}})


QUEUE_V1 = {
    "conditions": [capped()],
    "metrics": [{"type": "External", "external": {"metricName": "depth", "targetAverageValue": "30"}}],
    "current-metrics": [{"external": {"metricName": "depth", "currentValue": "0", "currentAverageValue": "90500m"}}],
}
OUTCOMES = {
    "well": ([autoscaler(condition("ScalingActive")), *WEB], None),
    "blind for 5 minutes": ([autoscaler(blind(300)), *WEB], None),
    "blind for longer": ([autoscaler(blind(301)), *WEB], "no-metrics (no-api) warning"),
    "parked at zero": ([autoscaler(blind(reason="ScalingDisabled")), *WEB], None),
    "scaled to zero just now": ([autoscaler(blind()), merged(WEB[0], {"spec": {"replicas": 0}})], None),
    "just woken from zero": ([autoscaler(blind(9000)), *workload(metadata={"creationTimestamp": ago(20)})], None),
    "pinned": ([autoscaler(blind(), spec={"minReplicas": 4}), *WEB], None),
    "no adapter": ([autoscaler(EXTERNAL), *WEB], "no-metrics (no-api) warning"),
    "an adapter without the metric": ([autoscaler(EXTERNAL), ADAPTER, *WEB], "no-metrics warning"),
    "no request": ([autoscaler(blind(said=NO_REQUEST)), *WEB], "no-metrics (no-request) warning"),
    "no data on steady pods": ([autoscaler(blind(said=NO_PODS)), *WEB], "no-metrics warning"),
    "its pods are down": ([autoscaler(blind(said=NO_PODS)), *workload(down_for=400)], "no-metrics (no-pods) info"),
    "its pods have just recovered": (
        [autoscaler(blind(said=NO_PODS)), *workload(status={"conditions": [condition("Ready", since=30)]})],
        None,
    ),
    "a leftover": (
        [autoscaler(condition("AbleToScale", "False", reason="FailedGetScale"), blind())],
        "no-metrics (no-target) info",
    ),
    "its workload exists, under another API group": (
        [autoscaler(condition("AbleToScale", "False", reason="FailedGetScale", message="no matches for kind")), *WEB],
        "no-metrics (no-target) warning",
    ),
    "just over its target": ([autoscaler(capped(), percent=104), *WEB], None),
    "far over": ([autoscaler(capped(), percent=105), *WEB], "at-maximum warning"),
    "far over for 5 minutes": ([autoscaler(capped(300), percent=200), *WEB], "at-maximum info"),
    "only just scaled up": (
        [autoscaler(capped(9000), percent=200, status={"lastScaleTime": ago(30)}), *WEB],
        "at-maximum info",
    ),
    "far over and pinned": ([autoscaler(capped(), percent=200, spec={"minReplicas": 4}), *WEB], None),
    "at its minimum": ([autoscaler(capped() | {"reason": "TooFewReplicas"}, percent=5), *WEB], None),
    "v1, blind": ([v1({"conditions": [blind()]}), *WEB], "no-metrics (no-api) warning"),
    "v1, far over": ([v1({"conditions": [capped()]}, currentCPUUtilizationPercentage=200), *WEB], "at-maximum warning"),
    "v1, a long queue": ([v1(QUEUE_V1), *WEB], "at-maximum warning"),
    "v1, with an annotation of another shape": ([v1({"conditions": {"a": 1}}), *WEB], None),
}


@pytest.mark.parametrize(("items", "expected"), **cases(OUTCOMES))
def test_outcomes(items, expected):
    finding = finding_of(RULE, *items, name="web")

    assert (finding and f"{finding.full_cause} {finding.severity}") == expected


def test_a_v1_autoscaler_is_the_same_once_stored():
    read = typed(v1(QUEUE_V1))

    assert decode_object(type(read), encode_object(read)) == read


def test_figures_that_move_below_the_maximum_make_no_new_version():
    assert typed(autoscaler(percent=40)) == typed(autoscaler(percent=41))


def test_it_names_the_container_without_a_request_where_the_error_does_not():
    containers = [{"name": "app", "resources": {"requests": {"cpu": "1"}}}, {"name": "log-shipper"}]

    finding = finding_of(RULE, autoscaler(blind(said=NO_REQUEST)), *workload(containers=containers), name="web")

    assert "container log-shipper of its pods has no cpu request" in finding.summary


def test_those_that_lack_one_api_are_one_incident():
    scalers = [autoscaler(blind()), autoscaler(blind(), name="cart"), autoscaler(EXTERNAL, name="mail")]

    found = findings_in(snapshot_of(*LIVE_NODE, *scalers))

    assert found[RULE, "web"].group == found[RULE, "cart"].group != found[RULE, "mail"].group


def test_without_pods_to_measure_it_is_its_workloads_symptom():
    found = findings_in(snapshot_of(*LIVE_NODE, autoscaler(blind(said=NO_PODS)), *workload(down_for=400)))

    assert found[RULE, "web"].caused_by == found["workload-unavailable", "web"].id


def test_at_its_maximum_it_is_the_root_of_probes_that_time_out_and_warns_with_them():
    status = {"name": "app", "ready": False, "started": True, "state": running()}
    deployment, slow = workload(
        containers=[{"name": "app", "readinessProbe": HTTP_PROBE}],
        status={"conditions": [condition("Ready", "False", 150)], "containerStatuses": [status]},
    )
    timeout = probe_failure(slow, "Readiness", output="context deadline exceeded")

    found = findings_in(snapshot_of(*LIVE_NODE, autoscaler(capped(160), percent=200), deployment, slow, timeout))

    assert found["probe-failing", "web-1"].caused_by == found[RULE, "web"].id
    assert found[RULE, "web"].severity == "warning"


def test_a_spike_at_a_long_held_maximum_must_last_and_its_figures_do_not_reword_it():
    def poll(seconds, percent):
        items = (*live_node_at(seconds), *WEB, autoscaler(capped(9000), percent=percent))
        return next_poll(snapshot, *items, seconds=seconds).get((RULE, "web"))

    snapshot = snapshot_of(*LIVE_NODE, *WEB, autoscaler(capped(9000), percent=80))
    polls = [poll(10, 200), poll(310, 190), poll(320, 210), poll(330, 100), poll(340, 80)]

    assert [each and each.severity for each in polls] == ["info", "info", "warning", "warning", None]
    assert text_of(polls[0]) == text_of(polls[3])


@pytest.mark.parametrize(
    ("after", "ending"),
    [([autoscaler()], []), ([autoscaler(blind(reason="ScalingDisabled"))], ["unconfirmed"]), ([], ["deleted"])],
)
def test_it_has_recovered_only_if_it_sees_again(after, ending):
    before, snapshot = snapshot_of(*LIVE_NODE, autoscaler(blind())), snapshot_of(*LIVE_NODE, *after)
    findings_in(before)
    snapshot.findings = before.findings

    assert list(diagnose(snapshot, NOW, Policy()).endings.values()) == ending


def test_a_stranger_that_the_selector_matches_is_not_blamed_on_the_workload():
    requesting = workload(containers=[{"name": "app", "resources": {"requests": {"cpu": "1"}}}])
    said = f"{NO_REQUEST} in container migrate of Pod migrate-x"

    finding = finding_of(RULE, autoscaler(blind(said=said)), *requesting, name="web")

    assert "selector matches" in finding.remedy
    assert "edit" not in finding.remedy


@pytest.mark.parametrize(("down_for", "is_root"), [(1000, True), (100, False)])
def test_without_api_services_a_metrics_server_that_failed_first_is_the_root(down_for, is_root):
    held = autoscaler(blind(900)), deleted_namespace(900, discovery_failure(900))
    snapshot = snapshot_of(*LIVE_NODE, *WEB, *held, *workload("metrics-server", "kube-system", down_for=down_for))
    snapshot.missing["APIService"] = "forbidden"

    findings = findings_in(snapshot)

    roots = {findings[RULE, "web"].caused_by, findings["namespace-stuck", "old"].caused_by}
    assert roots == {findings["workload-unavailable", "metrics-server"].id if is_root else None}
