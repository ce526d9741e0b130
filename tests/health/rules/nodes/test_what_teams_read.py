"""Every team reads the findings of nodes and the cluster, so they must keep one team's names from another."""

import pytest

from health.text.scoping import scoped_texts
from tests.support.builders import condition, event, lease, merged, node, owned_by, pod
from tests.support.node_builders import (
    CLOUD_TAINT,
    budget,
    cordoned,
    finding_on,
    tainted,
    unreachable,
    with_conditions,
)
from tests.support.placement import needing

POD = pod("payroll-0", "hr", metadata=owned_by("StatefulSet", "payroll") | {"labels": {"app": "web"}})
BUDGETS = [budget("payroll-a", namespace="hr"), budget("payroll-b", namespace="hr")]
PROTECTED = merged(POD, {"metadata": {"annotations": {"karpenter.sh/do-not-disrupt": "true"}}})
REMOVED = node(spec=tainted({"key": "karpenter.sh/disrupted", "effect": "NoSchedule"}))
EVICTED = event(POD, "Evicted", "The node was low on resource: memory.")

CASES = {
    "the pods of a dead node": ("node-down", [unreachable(), POD]),
    "the pods of a stopped machine": ("shutdown-taint", [unreachable(spec=tainted(CLOUD_TAINT)), lease(age=99), POD]),
    "a budget": ("drain-blocked", [node(spec=cordoned(60)), POD, BUDGETS[0]]),
    "two budgets": ("drain-blocked", [node(spec=cordoned(60)), POD, *BUDGETS]),
    "a protected pod": ("drain-blocked", [REMOVED, PROTECTED, budget()]),
    "evicted pods": ("node-pressure", [with_conditions(condition("MemoryPressure", since=60)), EVICTED]),
    "the largest requests": ("node-overcommitted", [node(), merged(POD, {"spec": needing(cpu="9")})]),
    "stranded pods": ("no-failover-room", [node(), node("worker-2"), merged(POD, {"spec": needing(cpu="9")})]),
}


def read_by(namespace, finding):
    summary, evidence, remedy = scoped_texts(finding.texts, {namespace}.__contains__, "")
    return "\n".join(line.plain for line in (summary, *evidence, *remedy))


@pytest.mark.parametrize(("rule", "items"), CASES.values(), ids=CASES)
def test_only_its_own_team_reads_what_came_from_a_namespace(rule, items):
    finding = finding_on(rule, *items, name="prod" if rule == "no-failover-room" else "worker-1")

    assert "payroll" in read_by("hr", finding)
    assert "payroll" not in read_by("shop", finding)
    assert "worker-1" in read_by("shop", finding)


@pytest.mark.parametrize("case", ["the pods of a dead node", "the pods of a stopped machine"])
def test_a_team_is_told_that_a_dead_node_is_not_theirs_to_taint(case):
    rule, items = CASES[case]
    finding = finding_on(rule, *items, name="worker-1")

    first, *steps = (step.plain for step in scoped_texts(finding.texts, {"hr"}.__contains__, "").remedy)

    assert " taint node worker-1" in finding.remedy
    assert first.startswith("The node is the platform team's to deal with")
    assert [step for step in steps if "taint " in step or "release its pods" in step] == []


def test_no_team_reads_a_nodes_event():
    hung = event(node(), "TaskHung", "task payroll:42 blocked")

    finding = finding_on("node-unstable", node(), hung, name="worker-1")

    assert "payroll" in finding.evidence[0]
    assert "payroll" not in read_by("default", finding)


def test_all_budgets_that_hold_a_drain_are_named():
    finding = finding_on("drain-blocked", node(spec=cordoned(60)), POD, *BUDGETS)

    assert finding.summary.endswith("disruption budget hr/payroll-a, disruption budget hr/payroll-b hold 1 pod")
