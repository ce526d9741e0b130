"""`resource-unhealthy`."""

import pytest

from health.engine.diagnosis import diagnose
from health.engine.endings import Ending
from health.engine.finding_index import FindingIndex
from health.objects.decode import encode_object
from health.policy import Policy
from tests.support.builders import NOW, ago, condition, findings_in, manifest, next_poll, snapshot_of, typed
from tests.support.custom_builders import DATABASE, custom, instance, not_ready, of, with_conditions
from tests.support.pod_builders import (
    DEAD_NODE,
    LIVE_NODE,
    cases,
    exited,
    finding_of,
    live_node_at,
    outcome,
    pod_with,
    waiting,
)

RULE = "resource-unhealthy"
WIDGET = ("Widget", "example.com/v1")
NOT_READY, DEGRADED = "not-ready warning", "degraded warning"


def widget(status, kind=WIDGET, **fields):
    return custom(kind, "it", status=status, **fields)


def saying(*conditions, **status):
    """Each condition is a type, a status and maybe a reason, and has stood for an hour."""
    parts = [each.split() for each in conditions]
    return widget(with_conditions(*(condition(*p[:2], 3600, reason="".join(p[2:])) for p in parts), **status))


STATUSES = {
    "not ready for over five minutes": (widget(not_ready(since=301)), NOT_READY),
    "not ready for less": (widget(not_ready(since=299)), "not-ready info"),
    "not ready with no reason": (saying("Ready False"), NOT_READY),
    "ready": (saying("Ready True"), None),
    "unknown": (saying("Ready Unknown"), None),
    "not available": (saying("Available False MinimumReplicas", "Progressing True NewReplicaSetAvailable"), NOT_READY),
    "stalled": (saying("Stalled True RetriesExceeded"), NOT_READY),
    "the negative of ready": (saying("NotReady True TimeoutException"), NOT_READY),
    "a failure with a prefix": (saying("ResolutionFailed True"), NOT_READY),
    "a failure that it has got over": (saying("InstallFailed True", "Ready True"), None),
    "degraded but available": (saying("Available True", "Degraded True"), DEGRADED),
    "not degraded": (saying("Degraded False", "Failed False", "NoErrors True"), None),
    "ready but not synced": (saying("Ready True", "Synced False ReconcileError"), DEGRADED),
    "no overall condition": (saying("ClusterAvailable False NoEndpoints"), NOT_READY),
    "unknown polarity": (saying("UpdateAvailable False", "Active False", "Fallback False", "Drifted True"), None),
    "a part that is off": (saying("BackupReady False NotConfigured"), None),
    "a route that a gateway refuses": (
        widget({"parents": [with_conditions(condition("Accepted", "False"))]}),
        DEGRADED,
    ),
    "a history that ends well": (saying("Ready False Failed", "Ready True"), None),
    "being created": (saying("Ready False Creating"), None),
    "failing to be created": (saying("Ready False Creating", "Synced False ReconcileError"), NOT_READY),
    "being issued": (saying("Ready False DoesNotExist", "Issuing True DoesNotExist"), None),
    "retrying a failure": (saying("Ready False UpgradeFailed", "Reconciling True ProgressingWithRetry"), NOT_READY),
    "in a phase of progress": (saying("Ready False ClusterIsNotReady", phase="Setting up primary"), None),
    "new": (widget(not_ready(reason="NotYet"), metadata={"creationTimestamp": ago(600)}), None),
    "new, with an error": (widget(not_ready("no quota"), metadata={"creationTimestamp": ago(600)}), NOT_READY),
    "status older than spec": (widget(not_ready(observedGeneration=1), metadata={"generation": 2}), None),
    "a condition as new as the spec": (
        widget(
            with_conditions(condition("Ready", "False", observedGeneration=2), observedGeneration=1),
            metadata={"generation": 2},
        ),
        NOT_READY,
    ),
    "suspended in its spec": (widget(not_ready(), spec={"suspend": True}), None),
    "paused by an annotation": (widget(not_ready(), metadata={"annotations": {"a.io/paused": ""}}), None),
    "paused by a condition": (saying("Ready False", "ReconciliationPaused True"), None),
    "paused by its reason": (saying("Synced False ReconcilePaused"), None),
    "stopped": (saying("Ready False", printableStatus="Stopped"), None),
    "scaled to zero": (widget(not_ready(), spec={"replicas": 0}), None),
    "being deleted": (widget(not_ready(), metadata={"deletionTimestamp": ago(9)}), None),
    "a failed pipeline": (widget({"phase": "Failed"}, ("Workflow", "argoproj.io/v1")), None),
    "a fault at the start of a type": (saying("FailedScale True"), NOT_READY),
    "a database that has failed over": (saying("FailedOver True"), None),
    "false with a fault as its reason": (saying("DashboardSynchronized False ApplyFailed"), NOT_READY),
    "the same beside an overall condition": (saying("Ready True", "LastBackupSucceeded False BackupFailed"), None),
    "a negative type with a fault as its reason": (saying("Degraded False ErrorCleared"), None),
    "past its deadline": (saying("Available True", "Progressing False ProgressDeadlineExceeded"), DEGRADED),
    "only past its deadline": (saying("Progressing False ProgressDeadlineExceeded"), DEGRADED),
    "done progressing": (saying("Available True", "Progressing False AsExpected"), None),
    "one of two gateways refuses": (
        widget({"parents": [with_conditions(condition("Accepted", each)) for each in ("False", "True")]}),
        DEGRADED,
    ),
    "only a message of failure": (widget({"phase": "", "message": "Failed to create it"}), NOT_READY),
    "a message that mentions one": (widget({"message": "Retries failed calls"}), None),
    "a flag of health": (widget({"healthy": False}), NOT_READY),
    "a flag with an error": (widget({"applied": False, "message": "failed to create it"}), NOT_READY),
    "a flag with no error": (widget({"ready": False, "message": "creating it"}), None),
    "a state for each controller": (widget({"statuses": {"a": {"state": "Rejected"}, "b": {}}}), NOT_READY),
    "waiting for what is not seen to fail": (saying("Ready False DependencyNotReady"), "not-ready info"),
    "a failed phase": (widget({"phase": "Failed"}), NOT_READY),
    "a state under a name of its own": (widget({"PostgresClusterStatus": "UpdateFailed"}), NOT_READY),
    "the state of something past": (widget({"lastBackupStatus": "Failed"}), None),
    "red health": (widget({"phase": "Ready", "health": "red"}), NOT_READY),
    "nested health": (widget({"health": {"status": "Degraded"}}), DEGRADED),
    "the health of a part": (widget({"phase": "Ready", "ceph": {"health": "HEALTH_ERR"}}), NOT_READY),
    "only an error": (widget({"readyToUse": False, "error": {"message": "no such snapshot"}}), NOT_READY),
    "an error that it has got over": (widget({"ready": True, "error": "no such snapshot"}), None),
    "waiting, by its message": (widget(not_ready("Waiting for more replicas", reason="")), None),
    "unknown words": (widget({"phase": "Blue", "state": "No errors"}), None),
    "a status of odd shapes": (widget({"conditions": [1, {"type": []}, None], "phase": [], "parents": "x"}), None),
    "a built-in kind that is not read": (widget(not_ready(), ("FlowSchema", "flowcontrol.apiserver.k8s.io/v1")), None),
    "a custom kind under k8s.io": (widget(not_ready(), ("Gateway", "gateway.networking.k8s.io/v1")), NOT_READY),
}


@pytest.mark.parametrize(("resource", "expected"), **cases(STATUSES))
def test_what_a_status_says(resource, expected):
    assert outcome(finding_of(RULE, resource, name="it")) == expected


def backup(name, phase, age, **metadata):
    metadata |= {"creationTimestamp": ago(age)}
    return custom(("Backup", "velero.io/v1"), name, status={"phase": phase}, metadata=metadata)


RUNS = {
    "just failed": ([backup("it", "Failed", 60)], "not-ready failed warning"),
    "a day ago": ([backup("it", "Failed", 86400)], "not-ready failed warning"),
    "longer ago": ([backup("it", "Failed", 86401)], "not-ready failed info"),
    "running": ([backup("it", "InProgress", 3600)], None),
    "run again": ([backup("it", "Failed", 900), backup("next", "Completed", 60)], None),
    "another schedule has run": (
        [backup("it", "Failed", 900), backup("next", "Completed", 60, **of(WIDGET, "other"))],
        "not-ready failed warning",
    ),
    "its owner tells": ([backup("it", "Failed", 900, **of(WIDGET, "it")), saying("Ready True")], None),
}


@pytest.mark.parametrize(("items", "expected"), **cases(RUNS))
def test_what_runs_once_is_reported_while_its_failure_is_the_last_word(items, expected):
    found = finding_of(RULE, *items, name="it")
    assert (found and f"{found.cause} {found.detail} {found.severity}") == expected


def test_only_names_and_flags_of_the_spec_are_kept_and_the_status_is_bounded_and_masked():
    conditions = [condition(f"C{n}", message="postgres://app:hunter2@db/x " + "y" * 9999) for n in range(999)]
    spec = {"password": "hunter2", "issuerRef": {"name": "ca", "token": "hunter2"}}
    annotations = {"kubectl.kubernetes.io/last-applied-configuration": "hunter2"}
    status = with_conditions(*conditions, token="hunter2")
    kept = encode_object(typed(widget(status, spec=spec, metadata={"annotations": annotations}))).decode()
    assert ("hunter2" in kept, '"ca"' in kept, len(kept) < 50_000) == (False, True, True)


def store(status):
    return custom(("ClusterSecretStore", "external-secrets.io/v1"), "vault", None, status=status)


def app(namespace, *, makes="creds", store_name="vault", since=900):
    """An ExternalSecret that fails, and a pod that waits for the Secret `creds`."""
    spec = {"secretStoreRef": {"kind": "ClusterSecretStore", "name": store_name}, "target": {"name": makes}}
    status = not_ready("could not get secret data from provider", since, "SecretSyncedError")
    stuck = waiting("CreateContainerConfigError", 'secret "creds" not found')
    metadata = {"name": f"{namespace}-pod", "namespace": namespace, "creationTimestamp": ago(since)}
    pod = pod_with(stuck, unready_for=since, phase="Pending", metadata=metadata)
    return custom(("ExternalSecret", "external-secrets.io/v1"), namespace, namespace, spec=spec, status=status), pod


def roots(*items, on=LIVE_NODE):
    """For each incident, the kinds and names of its alarms that have no root."""
    findings = diagnose(snapshot_of(*on, *items), NOW, Policy()).findings
    groups = {each.group: [] for each in findings if each.severity.is_alarm}
    for each in findings:
        if each.group in groups and not each.caused_by and each.severity.is_alarm:
            groups[each.group].append(f"{each.kind.partition('.')[0]}/{each.name}")
    return sorted(" ".join(sorted(names)) for names in groups.values())


def database(said, since=900, **fields):
    return custom(DATABASE, "db", status=not_ready(said, since, "NotReady"), **fields)


CRASHING = instance("db-1", of(DATABASE, "db"), down_for=900)
OUT_OF_MEMORY = CRASHING | {
    "status": pod_with(waiting("CrashLoopBackOff"), exited(20, 137, "OOMKilled"), restarts=6, unready_for=900)["status"]
}
OWN_SET = manifest("StatefulSet", "db", "shop", metadata=of(DATABASE, "db"), status={"replicas": 1})
MADE_BY = {"example.com/name": "it", "example.com/namespace": "shop"}
APPLIED = manifest("StatefulSet", "db", "shop", metadata={"labels": MADE_BY}, status={"replicas": 1})
ITS_POD = instance("db-0", of(("StatefulSet", "apps/v1"), "db"), down_for=900)
CHAINS = {
    "a store that is down": ([store(not_ready(since=900)), *app("a"), *app("b")], ["ClusterSecretStore/vault"]),
    "a store that is not read": ([*app("a"), *app("b")], ["ExternalSecret/a ExternalSecret/b"]),
    "two stores that are not read": ([*app("a"), *app("b", store_name="x")], ["ExternalSecret/a", "ExternalSecret/b"]),
    "a store that is well": (
        [store(with_conditions(condition("Ready"))), *app("a"), *app("b")],
        ["ExternalSecret/a", "ExternalSecret/b"],
    ),
    "a store that failed long after": (
        [store(not_ready(since=400)), *app("a", since=9000)],
        ["ClusterSecretStore/vault", "ExternalSecret/a"],
    ),
    "a root alarms with its symptom": (
        [store(not_ready(since=200)), *app("a", since=200)],
        ["ClusterSecretStore/vault"],
    ),
    "it makes another Secret": (app("a", makes="other"), ["ExternalSecret/a", "Secret/creds"]),
    "it owns its pods at second hand": (
        [
            widget(not_ready("Exceeded timeout while waiting for pods")),
            custom(DATABASE, "db", metadata=of(WIDGET, "it")),
            CRASHING,
        ],
        ["Cluster/db Pod/db-1"],
    ),
    "it waits for what it applied": (
        [widget(not_ready("upgrade failed: context deadline exceeded")), APPLIED, ITS_POD],
        ["Pod/db-0 StatefulSet/db"],
    ),
    "it fails for a reason of its own": (
        [widget(not_ready("chart pull failed")), APPLIED, ITS_POD],
        ["Pod/db-0 StatefulSet/db", "Widget/it"],
    ),
    "its status gives its StatefulSet's cause": ([database("license expired"), OWN_SET, ITS_POD], ["Cluster/db"]),
}


@pytest.mark.parametrize(("items", "expected"), **cases(CHAINS))
def test_one_incident_for_each_cause(items, expected):
    assert roots(*items) == expected


OWNERS = {
    "it gives the cause": ([database("not enough disk space"), CRASHING], True),
    "it only says that it is not ready": ([database(""), CRASHING], False),
    "it only says that it has failed": (
        [custom(DATABASE, "db", status=not_ready(since=900, reason="", phase="Failed")), CRASHING],
        False,
    ),
    "it echoes its pods": ([database("timeout waiting for pods"), CRASHING], False),
    "its pods have a known reason": ([database("cannot connect"), OUT_OF_MEMORY], False),
    "its error is much older": ([database("cannot connect", since=86400), CRASHING], False),
}


@pytest.mark.parametrize(("items", "is_root"), **cases(OWNERS))
def test_an_owner_is_the_root_only_if_it_knows_more_than_its_pods(items, is_root):
    found = findings_in(snapshot_of(*LIVE_NODE, *items))
    own, outage = found[RULE, "db"], found["workload-unavailable", "db"]
    assert (outage.caused_by == own.id, outage.group) == (is_root, own.group)


@pytest.mark.parametrize(
    ("said", "root"), [("instance failed its checks", "Machine/it"), ("node is unreachable", "Node/worker-1")]
)
def test_a_machine_and_its_node_are_one_incident(said, root):
    machine = widget(not_ready(said, nodeRef={"name": "worker-1"}), ("Machine", "cluster.x-k8s.io/v1"))
    assert roots(machine, on=DEAD_NODE) == [root]


def test_an_error_that_names_a_dependency_ties_the_two():
    blocked = custom(WIDGET, "app", status=not_ready("dependency 'shop/it' is not ready", reason="DependencyNotReady"))
    assert roots(widget(not_ready()), blocked) == ["Widget/it"]


def test_a_phase_with_no_time_is_timed_by_polls_through_its_retries():
    snapshot = snapshot_of(*LIVE_NODE, widget({"phase": "Ready"}))
    seen = [
        outcome(next_poll(snapshot, *live_node_at(at), widget({"phase": phase}), seconds=at).get((RULE, "it")))
        for at, phase in ((10, "Error"), (200, "Reconciling"), (320, "Error"), (330, "Reconciling"), (340, "Ready"))
    ]
    assert seen == ["not-ready info", "not-ready info", NOT_READY, NOT_READY, None]


@pytest.mark.parametrize(
    ("after", "ending"),
    [
        ([saying("Ready True")], Ending.RECOVERED),
        ([widget({"phase": "Replicating"})], Ending.RECOVERED),
        ([widget({})], Ending.UNCONFIRMED),
        ([widget(not_ready(), spec={"paused": True})], Ending.SUSPENDED),
        ([widget(not_ready(), spec={"replicas": 0})], Ending.SCALED_TO_ZERO),
        ([], Ending.DELETED),
    ],
)
def test_how_it_ends(after, ending):
    finding, snapshot = finding_of(RULE, widget(not_ready()), name="it"), snapshot_of(*LIVE_NODE, *after)
    snapshot.findings = FindingIndex([finding])
    diagnosis = diagnose(snapshot, NOW, Policy())
    assert finding.id not in {each.id for each in diagnosis.findings}
    assert diagnosis.endings.get(finding.id, Ending.RECOVERED) is ending
