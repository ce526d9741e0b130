"""A finding has recovered only if its object was seen well. Every other ending has its reason."""

from datetime import timedelta

import pytest

from health.engine.context import Context
from health.engine.diagnosis import diagnose
from health.engine.outcomes import Outcomes
from health.policy import NodeSettings, Policy, RuleSettings, Scope
from health.state.absorb import absorb
from health.state.snapshot import Snapshot
from tests.support import call_builders as calls
from tests.support.builders import (
    NOW,
    ago,
    condition,
    findings_in,
    lease,
    listed,
    manifest,
    merged,
    node,
    owned_by,
    snapshot_of,
)
from tests.support.pod_builders import OF_WEB, cases, deployment, exited, pod_with, running, terminating, waiting


def ending_after(before, *polls, rule, policies=None):
    """That of `rule`'s finding on `before`, with a minute between polls. A poll is all that the cluster then holds."""
    snapshot, ending, finding_id = Snapshot("prod"), None, None
    for minute, items in enumerate((before, *polls)):
        now = NOW + timedelta(minutes=minute)
        has_node = any(item["kind"] == "Node" for item in items)
        absorb(snapshot, listed(*items, *([] if has_node else [node(), lease(now=now)])), now)
        diagnosis = diagnose(snapshot, now, policies[min(minute, 1)] if policies else Policy())
        snapshot.findings = diagnosis.found
        snapshot.unconfirmed = diagnosis.unconfirmed
        finding_id = finding_id or next(each.id for each in diagnosis.findings if each.rule == rule)
        if ending is None and finding_id not in snapshot.open_findings:
            ending = diagnosis.endings.get(finding_id, "")
        ending = diagnosis.settled.get(finding_id, ending)
    return "still open" if ending is None else ending or "recovered"


def web(replicas=1, available=0):
    return deployment(spec={"replicas": replicas}, status={"availableReplicas": available})


def replica(name, state, unready_for=None, made=600, owner=OF_WEB):
    metadata = {"name": name, "uid": name, "creationTimestamp": ago(made), **owner}
    built = pod_with(state, unready_for=unready_for, metadata=metadata)
    return (
        built
        if unready_for is not None
        else merged(built, {"status": {"conditions": [condition("Ready", since=made)]}})
    )


NO_IMAGE = waiting("ImagePullBackOff", "not found")
FAILING, BARE = replica("web-1", NO_IMAGE, 600), replica("web-1", NO_IMAGE, 600, owner={})
STARTING = replica("web-2", waiting("ContainerCreating"), -60, made=-60)
STARTED, OLD = replica("web-2", running(-60), made=-60), replica("web-0", running(), made=9000)
DOWN = [*web(), FAILING]
# The finding on the pod, and the one on its workload.
OF_A_DEPLOYMENT = {
    "replaced by a pod that works": ([[*web(1, 1), STARTED]], "recovered", "recovered"),
    "scaled to zero": ([[*web(0), terminating(FAILING, -90)]], "scaled-to-zero", "scaled-to-zero"),
    "deleted": ([[terminating(FAILING, -90)]], "deleted", "deleted"),
    "deleted, its pods first": ([web(), []], "superseded", "deleted"),
    "replaced by a pod that fails too": ([[*web(), replica("web-2", NO_IMAGE, 500)]], "superseded", "still open"),
}


@pytest.mark.parametrize(("polls", "of_pod", "of_workload"), **cases(OF_A_DEPLOYMENT))
def test_a_failing_deployment(polls, of_pod, of_workload):
    assert ending_after(DOWN, *polls, rule="container-failing") == of_pod
    assert ending_after(DOWN, *polls, rule="workload-unavailable") == of_workload


OTHERS = [replica(f"web-{number}", running(), made=9000) for number in (7, 8)]
SHORT = [*web(3, 2), *OTHERS]
OF_ONE_REPLICA = {
    "its replacement is still starting": ([[*SHORT, STARTING]], "unconfirmed"),
    "its replacement has started": ([[*SHORT, STARTING], [*web(3, 3), *OTHERS, STARTED]], "recovered"),
    "it starts after 9 minutes": ([*[SHORT] * 9, [*web(3, 3), *OTHERS, STARTED]], "recovered"),
    "it starts after 11 minutes": ([*[SHORT] * 11, [*web(3, 3), *OTHERS, STARTED]], "unconfirmed"),
    "scaled to zero meanwhile": ([[*SHORT, STARTING], web(0)], "scaled-to-zero"),
    "a sibling is newer, but its replacement waits": (
        [[*SHORT, STARTING, replica("web-9", running(), made=-10)]],
        "unconfirmed",
    ),
    "no longer needed": ([[*web(2, 2), *OTHERS]], "recovered"),
}


@pytest.mark.parametrize(("polls", "ending"), **cases(OF_ONE_REPLICA))
def test_a_replica_that_has_gone_is_well_only_through_its_workload(polls, ending):
    assert ending_after([*SHORT, FAILING], *polls, rule="container-failing") == ending


def test_a_pod_with_no_owner_recovers_only_by_working():
    assert ending_after([BARE], [replica("web-1", running(), owner={})], rule="container-failing") == "recovered"
    assert ending_after([BARE], [], rule="container-failing") == "deleted"


def test_a_pod_of_an_owner_that_is_not_read_goes_by_its_siblings():
    owner = owned_by("Cluster", "pg")
    before = [replica("pg-1", NO_IMAGE, 600, owner=owner)]

    assert ending_after(before, [replica("pg-2", running(), owner=owner)], rule="container-failing") == "recovered"
    assert ending_after(before, [], rule="container-failing") == "unconfirmed"


def test_a_pod_that_would_not_go_has_recovered_by_going():
    assert ending_after([terminating(BARE, 600, finalizers=["a/b"])], [], rule="pod-stuck-terminating") == "recovered"


NO_SECRET = replica("web-1", waiting("CreateContainerConfigError", 'secret "db" not found'), 600)
OF_A_SECRET = {
    "made": ([*web(1, 1), OLD, replica("web-1", running(-30), made=-30)], "recovered"),
    "the release is undone": ([*web(1, 1), OLD], "recovered"),
    "its user is deleted": ([], "deleted"),
}


@pytest.mark.parametrize(("after", "ending"), **cases(OF_A_SECRET))
def test_a_secret_ends_as_what_it_held_up_does(after, ending):
    assert ending_after([*web(1, 1), OLD, NO_SECRET], after, rule="reference-missing") == ending


def pulling(name, state, **times):
    return replica(name, state, owner=owned_by("StatefulSet", name), **times)


def sets(available):
    return [manifest("StatefulSet", name, "shop", status={"availableReplicas": available}) for name in "abc"]


SHORT_RUN = merged(pulling("a", exited(-30, code=0), unready_for=600), {"status": {"phase": "Succeeded"}})
OF_A_REGISTRY = {
    "a pod has started": ([pulling(name, running(-30), made=-30) for name in "abc"], "recovered"),
    "a short run has succeeded": ([SHORT_RUN], "recovered"),
    "only old pods are left": ([pulling(name, running(), made=9000) for name in "abc"], "bypassed"),
}


@pytest.mark.parametrize(("after", "ending"), **cases(OF_A_REGISTRY))
def test_a_registry_works_only_if_a_pod_that_needed_it_starts(after, ending):
    held_up = [pulling(name, waiting("ErrImagePull", "503 Service Unavailable"), unready_for=600) for name in "abc"]

    assert ending_after([*sets(0), *held_up], [*sets(1), *after], rule="registry-failing") == ending


def test_a_daemon_whose_node_is_deleted_has_not_recovered():
    daemons = manifest("DaemonSet", "web", "shop", status={"desiredNumberScheduled": 1, "numberAvailable": 1})
    failing = replica("web-1", NO_IMAGE, 600, owner=owned_by("DaemonSet", "web"))

    assert ending_after([daemons, failing], [daemons, node("worker-2")], rule="container-failing") == "deleted"


def test_a_failed_run_has_recovered_as_soon_as_the_next_succeeds():
    schedule = manifest(
        "CronJob", "backup", "shop", spec={"schedule": "@every 1h"}, status={"lastScheduleTime": ago(60)}
    )
    failed = {"conditions": [condition("Failed", since=10, reason="BackoffLimitExceeded")]}
    job = manifest("Job", "backup-1", "shop", metadata=owned_by("CronJob", "backup"), status=failed)
    run = pod_with(exited(10), phase="Failed", unready_for=10, metadata=owned_by("Job", "backup-1"))
    succeeded = merged(schedule, {"status": {"lastSuccessfulTime": ago(-50)}})

    assert ending_after([schedule, job, run], [succeeded, job, run], rule="container-failing") == "recovered"


def with_threshold(rule, **thresholds):
    return Policy(Scope(rules={rule: RuleSettings(thresholds=thresholds)}))


def test_a_raised_threshold_is_no_recovery():
    silent, back = [node(), lease(age=35)], [node(), lease(age=-55)]
    default, raised = Policy(), with_threshold("node-down", lease_silent="10m")
    lowered = with_threshold("node-down", lease_silent="30s")

    assert ending_after(silent, silent, rule="node-down", policies=[default, raised]) == "reconfigured"
    assert ending_after(silent, back, rule="node-down", policies=[lowered, lowered]) == "recovered"


def test_a_condition_that_is_no_longer_counted_is_no_recovery():
    faulty = [node(status={"conditions": [condition("KernelDeadlock"), condition("Ready")]}), lease(age=-55)]
    ignoring = Policy(Scope(nodes=NodeSettings(problem_conditions={"KernelDeadlock": "ignore"})))

    assert ending_after(faulty, faulty, rule="node-unstable", policies=[Policy(), ignoring]) == "reconfigured"


@pytest.mark.parametrize(("watched", "ending"), [(["pay"], "out-of-scope"), (["shop"], "deleted")])
def test_a_namespace_that_is_no_longer_watched_has_not_recovered(watched, ending):
    policies = [Policy(), Policy(watch_namespaces=watched)]

    assert ending_after(DOWN, [], rule="container-failing", policies=policies) == ending


@pytest.mark.parametrize(
    ("change", "ending"),
    [
        ({"spec": {"suspend": True}}, "suspended"),
        ({"status": {"lastScheduleTime": ago(-60), "lastSuccessfulTime": ago(-60)}}, "recovered"),
    ],
)
def test_a_cron_job_that_missed_its_run(change, ending):
    spec = {"schedule": "* * * * *", "timeZone": "Etc/UTC"}
    late = manifest("CronJob", "backup", "shop", spec=spec, status={"lastScheduleTime": ago(7200)})

    assert ending_after([late], [merged(late, change)], rule="job-failed") == ending


def test_a_chain_of_any_length_ends_unconfirmed_while_no_link_is_well():
    items = []
    for number in range(400):
        said = calls.REFUSED.replace("db.data", f"app-{number - 1}.shop") if number else ""
        items += [*calls.app(f"shop/app-{number}", calls.crashing(200, said)), calls.service(f"shop/app-{number}")]
    snapshot = snapshot_of(node(), lease(), *items)
    alarms = [each for each in findings_in(snapshot).values() if each.severity.is_alarm and each.namespace]

    endings = Outcomes(Context(snapshot, NOW, Policy()), still_open={}).of_just_ended()

    assert len({each.group for each in alarms}) == 1
    assert {endings[each.id] for each in alarms} == {"unconfirmed"}
