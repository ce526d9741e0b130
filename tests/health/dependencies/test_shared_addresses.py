import pytest

from tests.support.call_builders import app, born, causes, crashing, database, diagnosed, env, service, well
from tests.support.pod_builders import cases

CROWDED, READ_ONLY = "FATAL: sorry, too many clients already", "cannot execute INSERT in a read-only transaction"
OUTSIDE = "dial tcp pay.example.com:443: i/o timeout"
CALLS_BOTH = env(DB_HOST="db.data", CACHE_HOST="cache.data")
CLUSTER = [
    *database(well()),
    *app("data/cache", well()),
    service("data/cache", 6379, "10.96.0.7"),
    *app("kube-system/coredns", well()),
]
APART = ["cart", "orders"]
# What two workloads say, the incidents, and how sure the root is.
ERRORS = {
    "one outside address": (OUTSIDE, OUTSIDE, ["pay.example.com cart orders"], "shown"),
    "two outside addresses": (OUTSIDE, OUTSIDE.replace("pay", "mail"), APART, None),
    "one address, two errors": (OUTSIDE, 'Get "https://pay.example.com": x509: expired', APART, None),
    "each its own loopback": ("dial tcp 127.0.0.1:5432: refused", "connect ECONNREFUSED 127.0.0.1:5432", APART, None),
    "a database that is crowded": (CROWDED, CROWDED, ["db cart orders"], "likely"),
    "a database that is read-only": (READ_ONLY, READ_ONLY, ["db cart orders"], "likely"),
    "a Redis replica": (
        *["READONLY You can't write against a read only replica."] * 2,
        ["cache cart orders"],
        "likely",
    ),
    "a database that they name": (*[f"db.data:5432: {CROWDED}"] * 2, ["db cart orders"], "shown"),
    "only one is refused": (CROWDED, "panic: no column", APART, None),
    "no address": ("connection refused", "connection refused", APART, None),
    "only an exit code": ("", "", APART, None),
    "DNS that is Ready": (
        "lookup a.example.com: i/o timeout",
        "lookup db.data: no such host",
        ["coredns cart orders"],
        "likely",
    ),
}


@pytest.mark.parametrize(("cart_says", "orders_says", "expected", "certainty"), **cases(ERRORS))
def test_the_same_error_about_one_address_is_one_incident(cart_says, orders_says, expected, certainty):
    cart = app("shop/cart", crashing(600, cart_says), container=CALLS_BOTH)
    orders = app("shop/orders", crashing(590, orders_says), container=CALLS_BOTH)

    findings = diagnosed(*CLUSTER, *cart, *orders)

    assert causes(findings) == expected
    assert [each.certainty for each in findings.values() if each.rule == "same-error"] == [certainty] * bool(certainty)


def test_a_release_is_not_undone_for_an_address_that_others_fail_on_too():
    cart = app("shop/cart", born(500, crashing(500, OUTSIDE)), released=500, old=[well()])

    alone = diagnosed(*cart)
    together = diagnosed(*cart, *app("shop/orders", crashing(590, OUTSIDE)))

    assert alone["rollout-failing", "cart"].certainty == "likely"
    assert [each.rule for each in together.values() if "rollout undo" in each.remedy] == []
