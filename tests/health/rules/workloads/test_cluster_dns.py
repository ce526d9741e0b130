import pytest

from tests.support.builders import event, findings_in, manifest, owned_by, snapshot_of
from tests.support.pod_builders import cases
from tests.support.shared_cause_builders import crashing, dns, incidents, nodes, not_pulled

DNS = "workload-unavailable coredns"
APART = ["container-failing cart-w1", DNS]
NO_SUCH_HOST = "dial tcp: lookup db.shop.svc on 10.96.0.10:53: no such host"


def found(*items):
    return findings_in(snapshot_of(*nodes(), *items))


def scaled_down(age):
    deployment = dns(replicas=0)
    return [deployment, event(deployment, "ScalingReplicaSet", "Scaled down replica set coredns-1 from 2 to 0", age)]


SITUATIONS = {
    "a crash after it": ([dns(), crashing("cart", "w1", 500)], [DNS]),
    "a crash before it": ([dns(), crashing("cart", "w1", 700)], APART),
    "a pull, which uses the node's resolver": ([dns(), not_pulled("cart", "w1")], APART),
    "a pod on the node's network": ([dns(), crashing("cart", "w1", spec={"hostNetwork": True})], APART),
    "another DNS serves": ([dns(), dns(2, name="kube-dns"), crashing("cart", "w1")], APART),
    "it serves": ([dns(2), crashing("cart", "w1")], APART[:1]),
    "scaled to zero": ([*scaled_down(600), crashing("cart", "w1")], [DNS]),
    "scaled to zero just now": (scaled_down(30), [DNS]),
    "scaled to zero at an unknown time": ([dns(replicas=0), crashing("cart", "w1")], APART),
    "the same, and a lookup fails": ([dns(replicas=0), crashing("cart", "w1", said=NO_SUCH_HOST)], [DNS]),
    "the same, and a setting can't be resolved": (
        [dns(replicas=0), crashing("cart", "w1", said="Could not resolve placeholder 'db.url'")],
        APART,
    ),
    "scaled to zero and replaced": ([dns(replicas=0), dns(2, name="kube-dns")], []),
    "GKE with Cloud DNS": ([dns(replicas=0, name="kube-dns")], []),
    "its autoscaler is off": ([dns(replicas=0, name="coredns-autoscaler")], []),
}


@pytest.mark.parametrize(("items", "expected"), **cases(SITUATIONS))
def test_what_the_clusters_dns_explains(items, expected):
    assert incidents(found(*items)) == expected


@pytest.mark.parametrize("items", [[dns()], scaled_down(600)], ids=["down", "scaled to zero"])
def test_its_title_says_dns(items):
    assert "DNS" in found(*items)["workload-unavailable", "coredns"].title


def test_it_says_that_it_is_the_clusters_dns_and_takes_in_the_workloads_that_are_down():
    cart = manifest("Deployment", "cart", "shop", spec={"replicas": 1})
    replica_set = manifest("ReplicaSet", "cart", "shop", metadata=owned_by("Deployment", "cart"))
    findings = found(dns(), cart, replica_set, crashing("cart", "w1"))

    assert "the cluster's DNS" in findings["workload-unavailable", "coredns"].summary
    assert findings["workload-unavailable", "cart"].caused_by == findings["workload-unavailable", "coredns"].id
