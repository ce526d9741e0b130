"""What only looks like the cause of a pod's failure, and causes that real programs and kubelets half hide."""

import pytest

from tests.support.builders import ago, condition, findings_in, manifest, merged, next_poll, snapshot_of
from tests.support.call_builders import (
    REFUSED,
    app,
    born,
    causes,
    crashing,
    database,
    diagnosed,
    env,
    initializing,
    service,
    unready,
    well,
    written,
)
from tests.support.pod_builders import HTTP_PROBE, LIVE_NODE, cases, exited, live_node_at, pod_with, running, waiting

DOWN, COREDNS = database(crashing(600)), app("kube-system/coredns", well())
CALLS_DB, READS_CONF = env(DB_HOST="db.data"), {"envFrom": [{"configMapRef": {"name": "conf"}}]}
ONE, TWO = ["db cart"], ["cart", "db"]
NO_SUCH_HOST, TIMED_OUT = "lookup db.data on 10.96.0.10:53: no such host", "dial tcp db.data:5432: i/o timeout"


def cart(*pods, container=CALLS_DB, **more):
    return app("shop/cart", *pods, container=container, **more)


def both(pod):
    return [*cart(pod), *app("shop/orders", pod, container=CALLS_DB)]


def looping(last, restarts, said="", code=1):
    """With no readiness probe, and at the longest back-off, so that only its last exit is dated."""
    state = waiting("CrashLoopBackOff", "back-off 5m0s restarting failed container")
    return pod_with(state, exited(last, code, message=said, ran=2), restarts=restarts, unready_for=last)


def wall(namespace, age, **spec):
    types = {"policyTypes": ["Egress" if "egress" in spec else "Ingress"]}
    return manifest("NetworkPolicy", "wall", namespace, metadata={"creationTimestamp": ago(age)}, spec=spec | types)


BRIEFLY_UP = pod_with(running(3), exited(170, ran=4), restarts=6, status={"conditions": [condition("Ready", since=3)]})
UNSELECTED = database(well(), selector={"app": "x"})
CALLS = {
    "it only takes telemetry": ([*database(crashing(600), port=4317), *cart(crashing(590))], TWO),
    "it may call the caller": ([*DOWN, *cart(crashing(590), container=env(CORS_ORIGIN="http://db.data"))], TWO),
    "the error is of another kind of server": ([*DOWN, *cart(crashing(590, "Unable to connect to Redis"))], TWO),
    "the error is of its kind of server": ([*DOWN, *cart(crashing(590, "Unable to connect to Postgres"))], ONE),
    "the error is of IPv6's loopback": ([*DOWN, *cart(crashing(590, "connect ECONNREFUSED ::1:6379"))], TWO),
    "the error is of a socket file": ([*DOWN, *cart(crashing(590, "dial unix /a.sock: connection refused"))], TWO),
    "the error is of a setting": ([*DOWN, *cart(crashing(590, "fatal: missing required db password"))], TWO),
    "its name should resolve all the same": ([*DOWN, *cart(crashing(590, NO_SUCH_HOST))], TWO),
    "its name went with its pods": (
        [*database(crashing(600), clusterIP="None"), *cart(crashing(590, NO_SUCH_HOST))],
        ONE,
    ),
    "the caller's command is not found": ([*DOWN, *cart(looping(20, 6, code=127))], TWO),
    "a like pod has started well since": ([*DOWN, *cart(crashing(590), well(300))], TWO),
    "the caller logged the address first": (
        [*DOWN, *cart(crashing(590, "INF using db.data:5432\nconnection refused"), container={})],
        ONE,
    ),
    "a new pod is refused hours into it": (
        [*database(crashing(9000)), *cart(born(300, crashing(300, "connection refused")))],
        ONE,
    ),
    "an old pod is refused hours into it": (
        [*database(crashing(9000)), *cart(crashing(300, "connection refused"))],
        TWO,
    ),
    "the caller has looped for a day": ([*DOWN, *cart(looping(100, 300))], TWO),
    "the caller has looped all its life": ([*DOWN, *cart(born(1060, looping(100, 8)))], TWO),
    "the caller had a few crashes long ago": ([*DOWN, *cart(looping(100, 10))], ONE),
    "it has looped for a day": ([*database(looping(200, 300)), *cart(crashing(150))], TWO),
    "it has looped for an unknown time": ([*database(looping(20, 12)), *cart(crashing(2300, REFUSED))], ONE),
    "it is up between two crashes": ([*database(BRIEFLY_UP), *cart(crashing(500, REFUSED))], ONE),
    "it selects no pod, and an init container waits": ([*UNSELECTED, *cart(initializing(900))], ONE),
}


@pytest.mark.parametrize(("items", "expected"), **cases(CALLS))
def test_a_stopped_service_is_the_cause_only_if_it_fits(items, expected):
    assert causes(diagnosed(*items)) == expected


@pytest.mark.parametrize("name", ["localhost", "undefined", "DB_HOST", "cart-r1-0"])
def test_a_name_that_no_service_would_have_is_no_missing_service(name):
    assert causes(diagnosed(*cart(crashing(300, f"getaddrinfo ENOTFOUND {name}")))) == ["cart"]


INSTALLS = {
    "the database is starting": (80, unready(80), False),
    "it has just started": (100, well(10), False),
    "it crashes": (80, crashing(80), True),
    "it is not up after five minutes": (301, unready(301), True),
}


@pytest.mark.parametrize(("age", "db", "is_alarm"), **cases(INSTALLS))
def test_callers_may_crash_while_an_install_comes_up(age, db, is_alarm):
    caller = cart(born(age, crashing(age, REFUSED)), age=age)

    findings = diagnosed(*app("data/db", born(age, db), age=age), service("data/db"), *caller)

    assert any(each.severity.is_alarm for each in findings.values() if each.namespace == "shop") is is_alarm


TO_PODS = wall("shop", 9000, egress=[{"to": [{"podSelector": {}}]}])
POLICIES = {
    "a like pod is well under it": (wall("data", 9000), TIMED_OUT, [well(3000)], False),
    "a like pod is older than it": (wall("data", 600), TIMED_OUT, [well(3000)], True),
    "the other end answered": (wall("data", 9000), "db.data:5432: the database system is starting up", [], False),
    "the address may be a pod's": (TO_PODS, "dial tcp 10.244.1.7:80: i/o timeout", [], False),
    "the address is no pod's": (TO_PODS, "dial tcp 203.0.113.9:80: i/o timeout", [], True),
}


@pytest.mark.parametrize(("policy", "said", "others", "is_blamed"), **cases(POLICIES))
def test_a_policy_is_not_blamed_for_a_call_that_can_get_through(policy, said, others, is_blamed):
    findings = diagnosed(*database(well()), policy, *cart(born(300, crashing(300, said)), *others))

    assert (("policy-blocking", "wall") in findings) is is_blamed


MENDED = {
    "a policy is deleted": ([*database(well()), wall("data", 600)], TIMED_OUT),
    "a Service is made": ([manifest("Namespace", "data"), *app("data/db", well())], NO_SUCH_HOST),
}


@pytest.mark.parametrize(("broken", "said"), **cases(MENDED))
def test_callers_that_wait_to_restart_get_no_new_cause_once_theirs_is_mended(broken, said):
    snapshot = snapshot_of(*LIVE_NODE, *COREDNS, *broken, *both(crashing(590, said)))
    findings_in(snapshot)

    def rules_after(seconds, last):
        items = [*live_node_at(seconds), *COREDNS, *database(well()), *both(crashing(590, said, last))]
        return {rule for rule, _ in next_poll(snapshot, *items, seconds=seconds)}

    assert rules_after(30, last=20) == rules_after(60, last=20) == {"container-failing", "workload-unavailable"}
    assert "same-error" in rules_after(200, last=-190)


def test_users_who_are_refused_at_different_times_share_no_cause():
    def refused(user, since):
        return app(f"shop/{user}", crashing(since, f'db.data:5432: password authentication failed for user "{user}"'))

    assert causes(diagnosed(*database(well()), *refused("a", 9000), *refused("b", 300))) == ["a", "b"]
    assert causes(diagnosed(*database(well()), *refused("a", 400), *refused("b", 300))) == ["db a b"]


def conf(age):
    return [manifest("ConfigMap", "conf", "shop", metadata=written(age, **{"f:data": {}}))]


def release(said="", old=None, container=READS_CONF, **changes):
    old = [well()] if old is None else old
    *items, new_set, pod = cart(born(590, crashing(590, said)), released=590, old=old, container=container)
    new_set["spec"]["template"]["spec"]["containers"][0] |= changes
    return [*items, new_set, pod]


FORBIDDEN = 'pods is forbidden: User "system:serviceaccount:shop:cart" cannot list resource "pods"'
# How sure it is of the release, and whether the remedy speaks of the ConfigMap.
RELEASES = {
    "an old pod has started well on the edit": ([*conf(90000), *release(old=[well(9000)])], "shown", False),
    "an edit an hour before": ([*conf(4190), *release()], None, False),
    "an edit longer before": ([*conf(4191), *release()], "likely", True),
    "the release changed a probe too": ([*conf(700), *release(readinessProbe=HTTP_PROBE)], "likely", True),
    "the release brought the ConfigMap": ([*conf(700), *release(container={}, **READS_CONF)], "shown", False),
    "ConfigMaps are not read": (release(), "likely", True),
    "its role may have been taken away": (release(FORBIDDEN, container={}), "likely", False),
}


@pytest.mark.parametrize(("items", "certainty", "names_it"), **cases(RELEASES))
def test_a_release_is_only_likely_while_something_else_may_have_changed(items, certainty, names_it):
    found = diagnosed(*items).get(("rollout-failing", "cart"))

    assert (found and found.certainty) == certainty
    assert bool(found and "ConfigMap shop/conf" in found.remedy) is names_it


@pytest.mark.parametrize(("changes", "is_blamed"), [(env(DB_HOST="bd.example.com"), True), ({}, False)])
def test_a_rollout_that_no_probe_held_back_is_blamed_for_an_address_that_it_may_have_brought(changes, is_blamed):
    deployment, *rest = release("lookup bd.example.com: no such host", old=(), container={}, **changes)
    completed = {"status": {"conditions": [condition("Progressing", since=580, reason="NewReplicaSetAvailable")]}}

    assert (("rollout-failing", "cart") in diagnosed(merged(deployment, completed), *rest)) is is_blamed


def test_shared_memory_is_not_on_a_volume():
    mount = {"volumeMounts": [{"name": "data", "mountPath": "/data"}]}
    volume = {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]}

    items = cart(crashing(300, "shmget failed: No space left on device"), container=mount, spec=volume)

    assert causes(diagnosed(*items)) == ["cart"]
