from dataclasses import replace
from datetime import timedelta

import pytest

from health.engine.diagnosis import diagnose
from health.engine.finding_index import FindingIndex
from health.findings import Severity
from health.nodes.kubelet_liveness import NodeDownThresholds
from health.policy import NamespaceSettings, Policy, RuleSettings, Scope
from health.rules.catalogue import RULES
from tests.support.builders import NOW, ago, findings_in, lease, manifest, next_poll, node, owned_by, pod, snapshot_of
from tests.support.node_builders import judged, outcome, policy_with, unreachable, watched

STUCK = "pod-stuck-terminating"
OFF, ON = RuleSettings(enabled=False), RuleSettings(enabled=True)
DOCKER_NODE = node(status={"nodeInfo": {"containerRuntimeVersion": "docker://24"}})


def stuck_pod(**metadata):
    return pod(metadata={"deletionTimestamp": ago(300), **metadata})


def ignoring(rules):
    return {"annotations": {"kubevitals/ignore": rules}}


def everywhere(settings):
    return Scope(rules={STUCK: settings})


def only_in(namespace, settings):
    return Scope(namespaces={namespace: NamespaceSettings(rules={STUCK: settings})})


SCOPES = {
    "defaults": ([], "warning"),
    "off": ([everywhere(OFF)], None),
    "on again for the cluster": ([everywhere(OFF), everywhere(ON)], "warning"),
    "off in its namespace": ([only_in("shop", OFF)], None),
    "off in another": ([only_in("db", OFF)], "warning"),
    "the namespace beats the cluster": ([only_in("shop", ON), everywhere(OFF)], "warning"),
    "severity": ([everywhere(RuleSettings(severity=Severity.INFO))], "info"),
    "severity in its namespace": ([only_in("shop", RuleSettings(severity=Severity.CRITICAL))], "critical"),
    "severity of its cause": ([everywhere(RuleSettings(severity={"node-down": Severity.INFO}))], "info"),
    "severity of another cause": ([everywhere(RuleSettings(severity={"finalizer": Severity.INFO}))], "warning"),
}


@pytest.mark.parametrize(("scopes", "expected"), SCOPES.values(), ids=SCOPES)
def test_the_narrowest_setting_wins(scopes, expected):
    finding = findings_in(snapshot_of(unreachable(), stuck_pod()), policy=Policy(*scopes)).get((STUCK, "web-1"))

    assert (finding and finding.severity) == expected


@pytest.mark.parametrize(("namespace", "flagged"), [("shop", False), ("db", True)])
def test_a_threshold_holds_only_in_its_namespace(namespace, flagged):
    patient = RuleSettings(thresholds=dict.fromkeys(RULES[STUCK].thresholds.__struct_fields__[:1], "1h"))
    policy = Policy(only_in(namespace, patient))

    assert (judged(STUCK, unreachable(), stuck_pod(), name="web-1", policy=policy) is not None) is flagged


@pytest.mark.parametrize(
    ("limit", "expected"), [("10s", "lease-stale warning"), (10, "lease-stale warning"), ("1m", None)]
)
def test_a_threshold_can_be_changed(limit, expected):
    policy = policy_with("node-down", thresholds={"lease_silent": limit})

    assert judged("node-down", node(), lease(age=20), policy=policy) == expected


def test_a_threshold_that_is_no_duration_is_refused():
    with pytest.raises(ValueError, match="'soon' is not a duration"):
        NodeDownThresholds.configured({"lease_silent": "soon"})


ANNOTATIONS = {
    "on the pod": ([stuck_pod(**ignoring(f"probe-risk, {STUCK}"))], False),
    "another rule": ([stuck_pod(**ignoring("pod-stuck"))], True),
    "on its workload": (
        [stuck_pod(**owned_by("DaemonSet", "logs")), manifest("DaemonSet", "logs", "shop", metadata=ignoring(STUCK))],
        False,
    ),
}


@pytest.mark.parametrize(("items", "flagged"), ANNOTATIONS.values(), ids=ANNOTATIONS)
def test_an_annotation_turns_named_rules_off(items, flagged):
    assert (judged(STUCK, unreachable(), *items, name="web-1") is not None) is flagged


def test_a_missing_kind_holds_findings_and_says_so():
    snapshot = watched(unreachable())
    snapshot.missing["Node"] = "Nodes are refused"

    assert outcome(next_poll(snapshot, node(), seconds=10), "node-down") == "unreachable critical"
    assert any(
        "Nodes are refused" in line and "node-down" in line for line in diagnose(snapshot, NOW, Policy()).not_checked
    )
    assert outcome(findings_in(snapshot, policy=policy_with("node-down", enabled=False)), "node-down") is None


def test_skipped_advice_is_kept_but_not_refreshed():
    def rules_found(snapshot):
        return {finding.rule for finding in diagnose(snapshot, NOW, Policy(), skip_costly=True).findings}

    assert "node-outdated" in rules_found(watched(DOCKER_NODE))
    assert "node-outdated" not in rules_found(snapshot_of(DOCKER_NODE))


def test_one_failing_object_hides_nothing(monkeypatch, caplog):
    snapshot, rule = watched(unreachable("odd")), RULES["node-down"]
    next_poll(snapshot, unreachable("odd"), unreachable("plain"), seconds=1)
    snapshot.findings = FindingIndex(f for f in snapshot.open_findings.values() if f.name == "odd")

    def judge(subject, context):
        if subject.name == "odd":
            raise KeyError("surprise")
        return rule.judge(subject, context)

    monkeypatch.setitem(RULES, rule.id, replace(rule, judge=judge))
    diagnosis = diagnose(snapshot, NOW, Policy())

    assert {finding.name for finding in diagnosis.findings if finding.rule == rule.id} == {"odd", "plain"}
    assert "node-down failed on 1 object (KeyError); the log has the error" in diagnosis.not_checked
    assert "first Node/odd" in caplog.text
    assert "KeyError: 'surprise'" in caplog.text


def test_one_failing_rule_hides_no_other(monkeypatch):
    monkeypatch.setitem(RULES, "node-pressure", replace(RULES["node-pressure"], candidates=lambda context: 1 / 0))

    diagnosis = diagnose(snapshot_of(unreachable()), NOW, Policy())

    assert "node-down" in {finding.rule for finding in diagnosis.findings}
    assert any(line.startswith("node-pressure failed") for line in diagnosis.not_checked)


def test_a_symptom_names_its_root_only_while_that_is_open():
    snapshot = snapshot_of(unreachable(), stuck_pod())

    findings = findings_in(snapshot)
    rootless = findings_in(snapshot, policy=policy_with("node-down", enabled=False))

    assert findings[STUCK, "web-1"].caused_by == findings["node-down", "worker-1"].id
    assert rootless[STUCK, "web-1"].caused_by is None


def test_the_worst_comes_first_and_a_start_is_kept():
    snapshot = watched(DOCKER_NODE, unreachable("dead"), stuck_pod())

    findings = diagnose(snapshot, NOW + timedelta(hours=1), Policy()).findings

    ranks = [finding.severity.rank for finding in findings]
    assert ranks == sorted(ranks, reverse=True)
    assert set(ranks) == {1, 2, 3}
    assert next(finding.since for finding in findings if finding.rule == "node-outdated") == NOW
