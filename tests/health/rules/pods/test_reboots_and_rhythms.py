"""Exits that are no crash loop: those that a reboot causes, and those that recur with good runs between them."""

import pytest

from tests.support.builders import ago, event, findings_in, manifest, merged, next_poll, node, owned_by, snapshot_of
from tests.support.pod_builders import cases, exited, finding_of, live_node_at, outcome, pod_with, running, waiting
from tests.support.shared_cause_builders import NAMES, incidents, nodes, not_pulled, replica, starting

RULE = "container-failing"
MINUTE, HOUR = 60, 3600


def cut(workload, age=6 * MINUTE, reason="Error", ran=60, **fields):
    return replica(workload, "w1", pod_with(running(age - 15), exited(age, 255, reason, ran), restarts=5), **fields)


def stumbled(age, state=None):
    unready_for = age if state else None
    base = pod_with(state or running(age - 10), exited(age), restarts=7, unready_for=unready_for)
    return replica("search", "w1", base)


def stopped(down=8 * MINUTE, up=6 * MINUTE, ran=40 * MINUTE, kind="DaemonSet", apart=5):
    """As `minikube stop` leaves them: each with its own code, on a machine that is restarted often."""
    born = {"creationTimestamp": ago(down + 4 * ran)}
    return [
        replica(
            name,
            "w1",
            pod_with(running(up - apart * n), exited(down - apart * n, code, ran=ran), restarts=4, metadata=born),
            kind=kind if name == "proxy" else "ReplicaSet",
        )
        for n, (name, code) in enumerate({"cart": 143, "orders": 137, "proxy": 2}.items())
    ]


ALL_STOPPED = ["cart-w1", "orders-w1", "proxy-w1"]
ALL_CUT = [cut(name) for name in NAMES]
LOOPING = waiting("CrashLoopBackOff")
REBOOTS = {
    "as Docker reports it": (ALL_CUT, True, []),
    "as containerd reports it": ([cut(name, reason="Unknown") for name in NAMES], True, []),
    "ends some seconds apart": ([cut(name, 360 + 8 * index) for index, name in enumerate(NAMES)], True, []),
    "one fails as the node comes up, and is then Ready": ([*ALL_CUT, stumbled(5 * MINUTE)], True, []),
    "one still fails a minute after": ([cut("cart", 60), cut("orders", 60), stumbled(10, LOOPING)], True, []),
    "one goes on crashing": ([*ALL_CUT, stumbled(20, LOOPING)], True, ["search-w1"]),
    "one needs a few tries": ([*ALL_CUT, stumbled(3 * MINUTE - 3)], True, []),
    "one crashes later, and is Ready for now": ([*ALL_CUT, stumbled(MINUTE)], True, ["search-w1"]),
    "shut down in good order": (stopped(), True, []),
    "after short runs": (stopped(ran=4 * MINUTE), True, []),
    "overnight, and one fails as it comes up": ([*stopped(down=14 * HOUR), stumbled(5 * MINUTE)], True, []),
    "a shutdown, and one goes on crashing": ([*stopped(), stumbled(20, LOOPING)], True, ["search-w1"]),
    "a shutdown long before the reported reboot": (
        [*stopped(down=30 * MINUTE, kind="ReplicaSet"), event(node("w1"), "Rebooted", age=6 * MINUTE + 10)],
        True,
        [],
    ),
    "three exit together, and one runs on": ([*stopped(), replica("db", "w1")], False, ALL_STOPPED),
    "three exit together, none of them an agent": (stopped(kind="ReplicaSet"), False, ALL_STOPPED),
    "three exit in turn, each back at once": (stopped(up=8 * MINUTE - 1, apart=20), False, ALL_STOPPED),
    "one program exits with 255": ([cut("cart")], False, ["cart-w1"]),
    "so do its replicas": ([cut("cart"), cut("cart", metadata={"name": "cart-2"})], False, ["cart-2", "cart-w1"]),
    "two do, minutes apart": ([cut("cart"), cut("orders", 2 * MINUTE)], False, ["cart-w1", "orders-w1"]),
    "two do, beside one that runs on": ([*ALL_CUT[:2], replica("db", "w1")], False, ["cart-w1", "orders-w1"]),
    "two can't run at all": ([cut("cart", ran=0), cut("orders", ran=0)], False, ["cart-w1", "orders-w1"]),
}


@pytest.mark.parametrize(("pods", "is_reboot", "failing"), **cases(REBOOTS))
def test_a_reboot_is_one_event(pods, is_reboot, failing):
    findings = findings_in(snapshot_of(*nodes(1), *pods))

    assert outcome(findings.get(("node-unstable", "w1"))) == ("rebooted info" if is_reboot else None)
    assert incidents(findings) == [f"{RULE} {name}" for name in failing]


def flaky(ran=13 * MINUTE, age=3 * MINUTE, restarts=3, born=None, code=2, reason="Error", **metadata):
    born = born or age + restarts * ran
    last = exited(age, code, reason, ran)
    limits = {"resources": {"limits": {"memory": "1Gi"}}}
    metadata = {"creationTimestamp": ago(born), **metadata}
    return pod_with(running(age - 1), last, restarts=restarts, container=limits, metadata=metadata)


def starts(count, first):
    container = {"fieldPath": "spec.containers{app}"}
    return event(flaky(), "Pulled", "", 180, count=count, firstTimestamp=ago(first), involvedObject=container)


WEEKS = 20 * 24 * HOUR
RHYTHMS = {
    "three, 13 minutes apart": ([flaky()], True),
    "only two": ([flaky(restarts=2)], False),
    "three, 55 minutes apart": ([flaky(55 * MINUTE)], True),
    "three, 65 minutes apart": ([flaky(65 * MINUTE)], False),
    "quiet for 55 minutes": ([flaky(age=55 * MINUTE)], True),
    "quiet for 65 minutes": ([flaky(age=65 * MINUTE)], False),
    "spread over weeks": ([flaky(restarts=9, born=WEEKS)], False),
    "an old pod whose events count three restarts lately": ([flaky(born=WEEKS), starts(3, 29 * MINUTE)], True),
    "an old pod whose events count two": ([flaky(born=WEEKS), starts(2, 16 * MINUTE)], False),
    "two at its start, then a long run": ([flaky(40 * MINUTE, born=44 * MINUTE)], False),
    "a few at its start, and up since": ([flaky(5, 20 * MINUTE)], False),
    "clean exits": ([flaky(code=0, reason="Completed")], False),
    "lost with its node": ([flaky(code=255, reason="Unknown")], False),
    "a Job's retries": ([flaky(**owned_by("Job", "sync"))], False),
    "the last but one was a reboot": ([flaky(), event(node(), "Rebooted", age=16 * MINUTE)], False),
}


@pytest.mark.parametrize(("items", "recurs"), **cases(RHYTHMS))
def test_three_failed_runs_in_two_hours_recur(items, recurs):
    assert outcome(finding_of(RULE, *items)) == ("recurring warning" if recurs else None)


def test_recurring_kills_for_memory_say_so():
    finding = finding_of(RULE, flaky(code=137, reason="OOMKilled"))

    assert (finding.cause, finding.detail, finding.certainty) == ("recurring", "own-limit", "shown")
    assert "for want of memory and restarts about every 13 min" in finding.summary


def test_polls_count_an_old_pods_crashes_and_keep_one_finding_until_it_is_quiet():
    snapshot, seen = snapshot_of(*live_node_at(0), pod_with(running())), []
    for minute in range(5, 160, 5):
        crashes = min((minute - 5) // 25, 3) + 1
        last = exited(-MINUTE * (25 * crashes - 21), ran=25 * MINUTE if crashes > 1 else WEEKS)
        subject = pod_with(running(-MINUTE * (25 * crashes - 21)), last, restarts=crashes)
        if (RULE, "web-1") in next_poll(snapshot, *live_node_at(minute * MINUTE), subject, seconds=minute * MINUTE):
            seen.append(minute)

    # It crashed at minutes 4, 29, 54 and 79.
    assert seen == list(range(55, 140, 5))


def gateway(**labels):
    return starting("gateway", "w1", 300, waiting("ErrImagePull", "access denied"), "auto", metadata={"labels": labels})


def namespace(**labels):
    return manifest("Namespace", "shop", metadata={"labels": labels})


WEBHOOK = {"name": "ns.sidecar-injector.istio.io", "namespaceSelector": {"matchLabels": {"istio.io/rev": "1-22"}}}
INJECTOR = manifest("MutatingWebhookConfiguration", "injector", webhooks=[WEBHOOK])
PLACEHOLDERS = {
    "off for the namespace": ([gateway(), namespace(**{"istio-injection": "disabled"})], "istio-injection=disabled"),
    "off for the pod": ([gateway(**{"sidecar.istio.io/inject": "false"})], "sidecar.istio.io/inject=false"),
    "a system namespace": ([merged(gateway(), {"metadata": {"namespace": "kube-system"}})], "in that namespace"),
    "no injector": ([gateway(), namespace()], "no injector's webhook is installed"),
    "another revision": ([gateway(), namespace(**{"istio.io/rev": "1-21"}), INJECTOR], "selects the pod"),
    "nothing shows why": ([gateway(), namespace(**{"istio.io/rev": "1-22"}), INJECTOR], "has replaced"),
}


@pytest.mark.parametrize(("items", "ending"), **cases(PLACEHOLDERS))
def test_a_placeholder_image_says_why_it_was_not_replaced(items, ending):
    finding = finding_of(RULE, *items, on=nodes(1), name="gateway-w1")

    assert finding.detail == "not-injected"
    assert finding.summary.endswith(ending)


@pytest.mark.parametrize(
    "error",
    [
        "rpc error: desc = short name mode is enforcing, but image name team/app:1 returns ambiguous list",
        "short-name resolution enforced but cannot prompt without a TTY",
        'short-name "app:1" did not resolve to an alias and no unqualified-search registries are defined in "/etc/x"',
    ],
)
def test_a_refused_short_name_is_understood(error):
    assert finding_of(RULE, not_pulled("cart", "w1", error), on=nodes(1), name="cart-w1").detail == "short-name"
