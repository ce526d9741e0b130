import json

import pytest

from health.objects.decode import encode_object
from tests.support.builders import event, findings_in, manifest, merged, next_poll, snapshot_of, typed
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
from tests.support.pod_builders import DEAD_NODE, LIVE_NODE, cases, exited, live_node_at, pod_with, waiting

DOWN = database(crashing(600))
CALLS_DB = env(DB_HOST="db.data")
ONE, TWO = ["db cart"], ["cart", "db"]


def cart(*pods, container=CALLS_DB, **more):
    return app("shop/cart", *pods, container=container, **more)


NAMINGS = {
    "name and namespace": (env(ANYTHING="db.data"), ONE),
    "in full, with the root's dot": (env(DB="db.data.svc.cluster.local."), ONE),
    "another cluster domain": (env(DB="db.data.svc.corp.example"), ONE),
    "a URL with a password": (env(DSN="postgres://app:p4ss@db.data:5432/shop?ssl=on"), ONE),
    "JDBC": (env(JAVA_OPTS="-Xmx1g -Durl=jdbc:postgresql://db.data/shop"), ONE),
    "Go's MySQL driver": (env(DSN="app:p4ss@tcp(db.data:3306)/shop"), ONE),
    "a pod of a headless Service": (env(PEERS="db-0.db.data.svc:5432,db-1.db.data.svc:5432"), ONE),
    "an argument": ({"args": ["--store=db.data:5432"]}, ONE),
    "a script": ({"command": ["sh", "-c", "psql -h db.data && exec app"]}, ONE),
    "a Service of that name in its own namespace": (env(DB_HOST="db"), TWO),
    "a longer name": (env(DB_HOST="mydb.data"), TWO),
    "another namespace": (env(DB_HOST="db.data-2"), TWO),
    "an outside name that starts alike": (env(DB_HOST="db.data.example.com"), TWO),
    "what is kept from a proxy": (env(NO_PROXY="db.data"), TWO),
    "nothing": ({}, TWO),
}


@pytest.mark.parametrize(("container", "expected"), **cases(NAMINGS))
def test_a_template_names_what_it_calls(container, expected):
    assert causes(diagnosed(*DOWN, *cart(crashing(590), container=container))) == expected


LONE_WORDS = {
    "a variable for a host": (env(POSTGRES_HOST="db"), ONE),
    "a variable named after it": (env(DB="db"), ONE),
    "with a port": (env(STORE="db:5432"), ONE),
    "a wait": ({"command": ["sh", "-c", "until nc -z -w 2 db 5432; do sleep 1; done"]}, ONE),
    "its own namespace, filled in": (
        {"command": ["sh", "-c", "nslookup db.$(cat /run/namespace).svc.cluster.local"]},
        ONE,
    ),
    "a user": (env(POSTGRES_USER="db"), TWO),
    "a subcommand": ({"args": ["db", "migrate"]}, TWO),
    "a path in a URL": (env(URL="https://example.com/db"), TWO),
    "a user in a URL": (env(URL="postgres://db:1234@example.com/shop"), TWO),
}


@pytest.mark.parametrize(("container", "expected"), **cases(LONE_WORDS))
def test_a_lone_word_is_a_host_only_where_one_belongs(container, expected):
    assert causes(diagnosed(*DOWN, *app("data/cart", crashing(590), container=container))) == expected


def test_no_value_is_kept_and_the_calls_outlast_storing():
    deployment = typed(cart(well(), container=env(API_HOST="hunter2", DB_HOST="db.data"))[0])

    stored = encode_object(deployment).decode()

    assert "hunter2" not in stored
    assert "db.data" not in stored
    assert typed({"kind": "Deployment", **json.loads(stored)}) == deployment


OUT_OF_MEMORY = pod_with(waiting("CrashLoopBackOff"), exited(20, 137, "OOMKilled", ran=60), restarts=4, unready_for=590)
# What the caller does while the database has been down for ten minutes, the incidents, and how sure its finding is.
CALLERS = {
    "crashes in silence": (cart(crashing(590)), ONE, "likely"),
    "is not ready": (cart(unready(590)), ONE, "likely"),
    "waits in an init container": (cart(initializing(400)), ONE, "likely"),
    "names the host": (cart(crashing(590, REFUSED), container={}), ONE, "shown"),
    "names the ClusterIP": (cart(crashing(590, "connect ECONNREFUSED 10.96.0.5:5432"), container={}), ONE, "shown"),
    "names no address": (cart(crashing(590, "java.net.ConnectException: Connection refused")), ONE, "likely"),
    "names an outside host": (cart(crashing(590, "dial tcp db.example.com:5432: i/o timeout")), TWO, "shown"),
    "names another IP": (cart(crashing(590, "dial tcp 10.20.3.1:5432: connection refused")), TWO, "shown"),
    "has a wrong password": (cart(crashing(590, 'db.data: password authentication failed for user "a"')), TWO, "shown"),
    "has an error of its own": (cart(crashing(590, "fatal: no licence")), TWO, "unknown"),
    "has a bug": (cart(crashing(590, "KeyError: 'db'")), TWO, "unknown"),
    "runs out of memory": (cart(OUT_OF_MEMORY), TWO, "shown"),
    "failed a minute before it was noticed": (cart(crashing(660)), ONE, "likely"),
    "failed first": (cart(crashing(661)), TWO, "unknown"),
    "failed first, and now names it": (cart(crashing(3000, REFUSED)), TWO, "shown"),
}


@pytest.mark.parametrize(("items", "expected", "certainty"), **cases(CALLERS))
def test_a_caller_is_a_symptom_only_if_its_error_and_its_timing_fit(items, expected, certainty):
    findings = diagnosed(*DOWN, *items)

    assert causes(findings) == expected
    assert {each.certainty for each in findings.values() if each.name == "cart-r1-0"} == {certainty}


@pytest.mark.parametrize(("said", "down_for", "expected"), [("", 900, ONE), ("", 901, TWO), (REFUSED, 9000, ONE)])
def test_timing_alone_points_only_at_what_stopped_in_the_ten_minutes_before(said, down_for, expected):
    assert causes(diagnosed(*database(crashing(down_for)), *cart(crashing(300, said)))) == expected


def test_a_healthy_caller_is_no_finding_and_a_serving_service_no_cause():
    assert causes(diagnosed(*DOWN, *cart(well()))) == ["db"]
    findings = diagnosed(*database(well(), crashing(600)), *cart(crashing(590)))
    assert causes(findings) == TWO
    assert "has Ready pods (Service data/db)" in findings["container-failing", "cart-r1-0"].evidence[-1]


def test_the_root_gives_the_chain_at_second_hand():
    front = app("shop/front", unready(570), container=env(CART_URL="http://cart"))

    findings = diagnosed(*DOWN, *cart(unready(590)), service("shop/cart", 80, "10.96.0.6"), *front)

    assert causes(findings) == ["db cart front"]
    chain = "Chain: Deployment data/db → Deployment shop/cart → Deployment shop/front."
    assert findings["workload-unavailable", "db"].chain == chain


@pytest.mark.parametrize(
    ("db_for", "cart_for", "expected"), [(600, 590, ONE), (590, 600, ["cart db"]), (600, 600, ONE)]
)
def test_in_a_cycle_the_first_to_fail_is_the_root(db_for, cart_for, expected):
    db = app("data/db", unready(db_for), container=env(HOOK="http://cart.shop"))

    findings = diagnosed(*db, service("data/db"), *cart(unready(cart_for)), service("shop/cart", 80, "10.96.0.6"))

    assert causes(findings) == expected


def test_a_release_that_ran_well_until_its_database_failed_is_not_blamed():
    findings = diagnosed(*DOWN, *cart(born(900, crashing(590)), released=900))

    assert causes(findings) == ONE
    assert [each.rule for each in findings.values() if "rollout undo" in each.remedy] == []


def test_where_a_release_fits_too_both_are_named():
    findings = diagnosed(*DOWN, *cart(born(500, crashing(500)), released=500, old=[well()]))

    assert (
        "revision 2 of Deployment shop/cart (changed: image)" in findings["container-failing", "cart-r2-0"].evidence[0]
    )


def test_a_database_on_a_dead_node_leads_to_the_node():
    caller = [
        merged(each, {"spec": {"nodeName": "worker-2"}}) if each["kind"] == "Pod" else each
        for each in cart(crashing(640))
    ]
    other = [merged(each, {"metadata": {"name": "worker-2"}}) for each in LIVE_NODE]

    findings = findings_in(snapshot_of(*DEAD_NODE, *other, *database(unready(600)), *caller))

    assert causes(findings) == ["worker-1 cart db"]


def test_the_root_alarms_as_soon_as_a_caller_does():
    assert causes(diagnosed(*database(unready(40)))) == []
    assert causes(diagnosed(*database(unready(40)), *cart(crashing(35, REFUSED)))) == ONE


def test_a_caller_in_its_back_off_is_told_that_the_service_is_back():
    caller = cart(born(900, crashing(590)), released=900)
    snapshot = snapshot_of(*LIVE_NODE, *DOWN, *caller)
    findings_in(snapshot)

    findings = next_poll(snapshot, *live_node_at(60), *database(well(-30)), *caller, seconds=60)

    assert "has served again since" in findings["container-failing", "cart-r2-0"].summary
    assert ("rollout-failing", "cart") not in findings
    again = cart(born(900, crashing(590, last=-200)), released=900)
    findings = next_poll(snapshot, *live_node_at(210), *database(well(-30)), *again, seconds=210)
    assert findings["container-failing", "cart-r2-0"].facts.blames is None


def test_a_service_that_waits_for_an_operators_label_leads_to_its_pods():
    items = database(crashing(600), selector={"app": "db", "role": "primary"})

    assert causes(diagnosed(*items, *cart(crashing(590)))) == ONE


def lookup(host, error="no such host"):
    return crashing(590, f"dial tcp: lookup {host} on 10.96.0.10:53: {error}")


DATA = manifest("Namespace", "data")
SCALED = event(manifest("Deployment", "db", "data"), "ScalingReplicaSet", "Scaled down", 600, type="Normal")
DECLARING = merged(well(), {"spec": {"containers": [{"name": "app", "ports": [{"containerPort": 5432}]}]}})
MOVED = database(DECLARING, ports=[{"port": 5432, "targetPort": 5433}])
EDITED = [*MOVED[:-1], merged(MOVED[-1], {"metadata": written(600, **{"f:spec": {"f:ports": {}}})})]
REWRITTEN = [
    *MOVED[:-1],
    merged(MOVED[-1], {"metadata": written(600, **{"f:spec": {"f:ports": {}, "f:selector": {}}})}),
]
INGRESS = manifest(
    "Ingress", "db", "data", spec={"defaultBackend": {"service": {"name": "db", "port": {"number": 5432}}}}
)
SERVICES = {
    "it doesn't exist": ([DATA, *cart(lookup("db.data"))], "missing warning"),
    "the lookup got no answer": ([DATA, *cart(lookup("db.data", "i/o timeout"))], None),
    "the name is an outside one": ([DATA, *cart(lookup("db.com"))], None),
    "scaled to zero": (database(), "scaled-to-zero info"),
    "scaled to zero under a caller that names it": (
        [*database(), *cart(crashing(590, REFUSED))],
        "scaled-to-zero warning",
    ),
    "scaled to zero just before a caller failed": (
        [*database(), SCALED, *cart(crashing(590))],
        "scaled-to-zero warning",
    ),
    "scaled to zero at some time": ([*database(), *cart(crashing(590))], "scaled-to-zero info"),
    "an undeclared port": (MOVED, "port info"),
    "an undeclared port that refuses a caller": ([*MOVED, *cart(crashing(590, REFUSED))], "port warning"),
    "its ports were edited": (EDITED, "port warning"),
    "it was written again as a whole": (REWRITTEN, "port info"),
    "it was written again, and an Ingress uses it": ([*REWRITTEN, INGRESS], "port warning"),
    "an Ingress has long used it": ([*MOVED, INGRESS], "port info"),
}


@pytest.mark.parametrize(("items", "expected"), **cases(SERVICES))
def test_a_service_that_leads_nowhere_warns_if_it_is_needed(items, expected):
    findings = diagnosed(*items)

    own = findings.get(("service-unserved", "db"))
    assert (own and f"{own.cause} {own.severity}") == expected
    if caller := findings.get(("container-failing", "cart-r1-0")):
        assert (own is not None and caller.caused_by == own.id) is (expected or "").endswith("warning")


def test_a_name_that_a_release_brought_is_that_releases_mistake():
    failing = born(590, lookup("bd.data"))
    *items, new_set, pod = cart(failing, released=590, old=[well()])
    new_set["spec"]["template"]["spec"]["containers"][0] |= env(DB_HOST="bd.data")

    findings = diagnosed(DATA, *items, new_set, pod)

    assert causes(findings) == ["cart"]
    assert "rollout undo" in findings["rollout-failing", "cart"].remedy


def coredns(*pods):
    return app("kube-system/coredns", *pods)


LOOKUPS = {
    "a failed lookup": (lookup("db.data", "i/o timeout"), ["coredns cart"]),
    "silence": (crashing(590), ["coredns cart"]),
    "an address that it had resolved": (crashing(590, "dial tcp 10.1.1.1:80: i/o timeout"), ["cart", "coredns"]),
    "an error of its own": (crashing(590, "panic: no column"), ["cart", "coredns"]),
    "a lookup that failed before": (crashing(700, "lookup bd.example.com: no such host"), ["cart", "coredns"]),
}


@pytest.mark.parametrize(("pod", "expected"), **cases(LOOKUPS))
def test_dns_explains_only_what_began_after_it_and_fits(pod, expected):
    findings = diagnosed(*coredns(crashing(600)), *cart(pod))

    assert causes(findings) == expected
    assert ("spelling" in findings["container-failing", "cart-r1-0"].remedy) is ("lookup bd" in str(pod))


def test_dns_does_not_swallow_an_outage_whose_pod_is_replaced_meanwhile():
    snapshot = snapshot_of(*LIVE_NODE, *coredns(well()), *cart(crashing(200)))
    findings_in(snapshot)

    items = [*coredns(crashing(-10, last=-20)), *cart(born(-30, crashing(-30, last=-50)))]

    assert causes(next_poll(snapshot, *live_node_at(100), *items, seconds=100)) == ["cart", "coredns"]


def test_a_log_is_read_again_if_the_pod_fails_on_after_the_service_is_back():
    snapshot = snapshot_of(*LIVE_NODE, *DOWN, *cart(crashing(590)))
    snapshot.logs = {("shop/cart-r1-0", "app"): REFUSED}
    findings_in(snapshot)
    snapshot.logs = {}
    back = database(well(-30))

    waiting = next_poll(snapshot, *live_node_at(60), *back, *cart(crashing(590)), seconds=60)
    failing = next_poll(snapshot, *live_node_at(210), *back, *cart(crashing(590, last=-200)), seconds=210)

    assert [each["container-failing", "cart-r1-0"].facts.log for each in (waiting, failing)] == [REFUSED, None]
