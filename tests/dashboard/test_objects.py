"""The pages of one finding, node, pod and workload."""

import re
from datetime import timedelta

from django.utils import timezone

from dashboard.templatetags.texts import worded
from health.objects.meta import Ref
from health.text.saying import quote, say
from health.usage.readings import KUBELET_SUMMARY, NodeReadings, NodeUsage, Usage
from store.models import Cluster, PodVersion
from tests.dashboard.reading import DOWN, bars_of, figure_of, finding_url, html_of, links_in, text_of
from tests.support.builders import NOW, condition, lease, node, owned_by, pod
from tests.support.fleet import requesting, web_deployment, web_pod
from tests.support.node_builders import unreachable
from tests.support.pod_builders import probe_failure, terminating
from tests.support.stored import store_poll


def store_polls(*states):
    """Ten seconds apart, ending now."""
    for age, items in reversed(list(enumerate(reversed(states)))):
        store_poll(*items, at=timezone.now() - timedelta(seconds=10 * age))
    Cluster.objects.update(watched_since=timezone.now() - timedelta(seconds=10 * len(states)))


def test_a_finding_gives_its_remedy_and_what_it_caused(reader, first_poll):
    url = finding_url("node-down", DOWN)

    assert f"kubectl --context prod taint node {DOWN}" in text_of(reader, url, "remedy")
    assert "data-copy" in html_of(reader, url)
    assert "db/pg-0 is stuck terminating" in text_of(reader, url, "caused")
    assert url in links_in(html_of(reader, finding_url("shutdown-taint", DOWN)))


def test_a_finding_has_a_timeline_that_rewinds_to_each_state(reader):
    store_polls([node(), lease(age=40)], [unreachable(), lease(age=100)], [node(), lease()])
    url = finding_url("node-down", "worker-1")

    timeline = reader.get(url).context["timeline"]

    assert [entry.title for entry in timeline] == [
        "Resolved",
        "Became critical: unreachable",
        "Opened as warning: lease-stale",
    ]
    assert reader.get(timeline[-1].url).context["finding"].cause == "lease-stale"
    assert "from when it was open" in text_of(reader, url)


def test_rewinding_to_before_a_finding_offers_the_way_back(reader, first_poll):
    answer = reader.get(finding_url("node-down", DOWN), {"at": "-1h"})

    assert answer.status_code == 404
    assert "?" in links_in(answer.content.decode())


def test_a_silent_node_says_what_kubernetes_does_next_and_when(reader):
    store_polls([node(), lease()], [node(), lease(age=40)])

    standing = text_of(reader, "/nodes/prod/worker-1/", "standing")
    (history,) = figure_of(reader, "/nodes/prod/worker-1/", "heartbeat-and-conditions")["data"]

    assert "Heartbeating stopped Silent Lease since 2030-01-01 11:59:20 UTC" in standing
    assert "marks it unreachable at about 2030-01-01 12:00:10 UTC" in standing
    assert history["text"] == ["Ready", "Silent Lease", "True"]


def test_the_waterfall_adds_up(reader):
    running = pod("running", spec={"containers": requesting("1"), "overhead": {"cpu": "100m"}})
    store_poll(node(), lease(), running, terminating(pod("going", spec={"containers": requesting("3")}), overdue=1))

    assert bars_of(reader, "/nodes/prod/worker-1/", "cpu") == {
        "Capacity": [4000],
        "Reserved": [500],
        "Allocatable": [3500],
        "Requested: running": [1000],
        "Requested: terminating": [3000],
        "Requested: overhead": [100],
        "Overcommitted": [600],
        "Limits": [0],
    }


def test_a_node_predicts_evictions_a_drain_and_its_loss(reader):
    usage = NodeUsage(KUBELET_SUMMARY, pods={"shop/bare": Usage(2**30), "db/pg-0": Usage(2**20)})
    stateful = pod("pg-0", "db", metadata=owned_by("StatefulSet", "pg"))
    store_poll(node(), lease(), pod("bare"), stateful, readings={"worker-1": NodeReadings(usage)})
    url = "/nodes/prod/worker-1/"

    assert "Eviction order bare: uses 1Gi" in text_of(reader, url, "what-if")
    assert "Lost for good: 1 bare" in text_of(reader, url, "what-if", what_if="drain")
    assert "Not replaced until someone acts: 1 pg-0" in text_of(reader, url, "what-if", what_if="node-loss")


def test_a_prediction_that_lacks_its_data_says_so(reader):
    store_poll(node(), lease(), missing={"Pod": "pods are forbidden"})

    assert "needs the Pods: pods are forbidden" in text_of(reader, "/nodes/prod/worker-1/", "what-if", what_if="drain")


def test_a_deleted_node_still_has_its_page(reader):
    store_polls([node(), lease()], [])

    assert "This node has gone" in text_of(reader, "/nodes/prod/worker-1/")


def test_a_terminating_pod_is_a_warning_only_past_its_deadline_and_says_why_it_is_stuck(reader):
    store_poll(node(), lease(), terminating(pod("held"), overdue=600), terminating(pod("going"), overdue=-3600))

    tones = re.findall(r'"badge (\w+)">(?:(?!span).)*Terminating<', html_of(reader, "/terminations/"))
    listed = text_of(reader, "/terminations/", "terminating")

    assert tones == ["warning", "info"]
    assert re.search("shop/held is stuck terminating: .* going .* Not known to be stuck", listed)


def test_rewound_terminations_list_the_pods_that_were_terminating_then(reader):
    early, late = (terminating(pod(name), overdue=-3600) for name in ("early", "late"))
    store_polls([node(), lease(), early], [node(), lease(), early], [node(), lease(), late])
    before_last = (Cluster.objects.get().polled_at - timedelta(seconds=5)).isoformat()

    then, now = (text_of(reader, "/terminations/", "terminating", **query) for query in ({"at": before_last}, {}))

    assert re.findall("early|late", then) == ["early"]
    assert re.findall("early|late", now) == ["late"]


def test_a_pod_shows_its_probes_resize_and_deadline(reader):
    probe = {"httpGet": {"port": 80}, "periodSeconds": 7, "terminationGracePeriodSeconds": 11}
    probed = pod(spec={"containers": [{"name": "app", "livenessProbe": probe}]})
    resizing = pod("big", status={"conditions": [condition("PodResizePending", reason="Deferred", message="No room.")]})
    held = terminating(pod("held"), overdue=600, finalizers=["example.com/hold"])
    store_poll(node(), lease(), probed, probe_failure(probed, count=4), resizing, held)

    assert "liveness app http 0 s 7 s 1 s 3 11 s 4" in text_of(reader, "/pods/prod/shop/web-1/", "probes")
    assert "Resize deferred" in text_of(reader, "/pods/prod/shop/big/")
    assert text_of(reader, "/pods/prod/shop/held/", "termination") == (
        "Termination Asked for 2030-01-01 11:49:30 UTC, with 30 s of grace "
        "Deadline 2030-01-01 11:50:00 UTC 10 min overdue Finalizers example.com/hold"
    )


def test_a_deleted_pod_still_has_its_page_and_its_life(reader):
    store_polls([node(), lease(), pod()], [node(), lease(), terminating(pod(), overdue=0)], [node(), lease()])

    answer = reader.get("/pods/prod/shop/web-1/")

    assert "This pod has gone" in answer.content.decode()
    life = [entry.title for entry in answer.context["timeline"] if entry.title != "Created"]
    assert life == ["Removed from the cluster", "Terminating", "First seen: Running"]


def test_a_pod_known_only_from_the_ledger_has_a_page(reader, first_poll):
    PodVersion.objects.all().delete()

    assert "Evicted: node-pressure" in text_of(reader, "/pods/prod/batch/backup/", "timeline")


def test_a_deployment_shows_terminating_pods_against_its_ceiling_and_who_goes_first(reader):
    steady = [node(), lease(), *web_deployment(), web_pod("web-1"), web_pod("web-2", node="")]
    going = [terminating(web_pod(f"old-{number}"), overdue=0) for number in range(2)]
    store_polls(steady, [*steady, *going], [*steady, going[0]])
    url = "/workloads/prod/shop/Deployment/web/"

    lines = {trace["name"]: trace["y"][:3] for trace in figure_of(reader, url, "replicas")["data"]}

    assert lines == {"Pods, terminating included": [2, 4, 3], "Terminating": [0, 2, 1], "Surge ceiling": [3, 3, 3]}
    assert "web-2: it has no node yet" in text_of(reader, url, "scale-down")
    assert "web-1" in text_of(reader, url, "scale-down", replicas=0)


def test_an_owner_of_any_kind_has_a_page_if_its_name_allows(reader):
    owned = [pod("pg-1", metadata=owned_by("Cluster", "pg")), pod("odd", metadata=owned_by("Thing", "a/b"))]
    store_poll(node(), lease(), *owned)

    assert "/workloads/prod/shop/Cluster/pg/" in links_in(html_of(reader, "/pods/"))
    assert "pg-1" in text_of(reader, "/workloads/prod/shop/Cluster/pg/", "pods")
    assert "a/b" in text_of(reader, "/pods/")


def test_times_in_sentences_become_local_and_the_rest_stays_text():
    said = quote(Ref("Pod", "shop", "web"), "<i> at 2030-01-01 12:00:00 UTC")
    marked = worded({}, say("<b> at {at}: {said}", at=NOW, said=said))

    assert marked.startswith('&lt;b&gt; at <time data-local datetime="2030-01-01T12:00:00+00:00"')
    assert marked.endswith("</time>: &lt;i&gt; at 2030-01-01 12:00:00 UTC")
