"""A team that is limited to its namespace gets its whole diagnosis, on pages and in messages."""

import json
from datetime import timedelta
from html import unescape
from urllib.parse import urlencode

import pytest
from django.urls import reverse

from alerts.deciding.matching import Matchers
from alerts.models import IncidentRecord, Message, Silence
from alerts.silences import preview
from store.accounts.viewer import viewer_with
from store.models import FindingVersion
from tests.accounts.people import browser_of, person
from tests.dashboard.reading import links_in
from tests.support.alerting import World
from tests.support.builders import NOW, ago, condition, event, manifest, owned_by, pod
from tests.support.fleet import requesting
from tests.support.shared_cause_builders import crashing, dns

PAGER = {"routing_key": "key", "url": "http://localhost/pagerduty"}
NEIGHBOURS = [pod("pg-0", "data", "w-1"), pod("ledger-0", "pay", "w-1")]


@pytest.fixture
def world(db, monkeypatch, tmp_path):
    """Messages are read from the outbox, and never sent."""
    monkeypatch.setattr("alerts.cycle.send_due", lambda *_: None)
    monkeypatch.setenv("KUBEVITALS_CONFIG", str(tmp_path / "kubevitals.yaml"))
    world = World(tmp_path / "kubevitals.yaml")
    world.configure(
        routes=[{"name": "shop", "match": {"namespace": "shop"}, "to": "a@example.com", "pagerduty": PAGER}]
    )
    world.add_nodes(1, "w")
    world.put(*NEIGHBOURS)
    return world


@pytest.fixture
def team(db):
    return browser_of(person("ada", namespaces=["shop"]))


def cart(image="cart:1", available=0, generation=1):
    template = {"spec": {"containers": [{"name": "app", "image": image}]}}
    status = {"availableReplicas": available, "conditions": [condition("Available", str(available > 0), 0)]}
    spec = {"replicas": 1, "template": template}
    return [
        manifest("Deployment", "cart", "shop", metadata={"generation": generation}, spec=spec, status=status),
        manifest("ReplicaSet", "cart", "shop", metadata=owned_by("Deployment", "cart")),
    ]


def outputs_about(team, rule):
    """Its page, its incident's page and report, its row in CSV, and every message."""
    finding, incident = FindingVersion.objects.filter(rule=rule).last(), IncidentRecord.objects.latest("opened_at")
    addresses = [
        reverse("finding", args=[finding.finding_id]),
        reverse("incident", args=[incident.pk]),
        reverse("api-incident-report", args=[incident.pk]),
        "/api/v1/findings/?format=csv",
    ]
    pages = {address: unescape(team.get(address).getvalue().decode()) for address in addresses}
    return pages | dict(Message.objects.values_list("channel", "text"))


@pytest.mark.parametrize(
    ("said", "telling"),
    [
        ("open data/config.yaml: no such file or directory", "data/config.yaml"),
        ("dial tcp: lookup ledger.pay.svc.cluster.local: connection refused", "ledger.pay.svc"),
    ],
)
def test_what_its_own_pod_wrote_is_shown_whatever_it_seems_to_name(world, team, said, telling):
    world.put(*cart(), crashing("cart", "w-1", said=said))
    world.run(120)

    outputs = outputs_about(team, "workload-unavailable")

    assert len(outputs) == 6
    assert [where for where, text in outputs.items() if telling not in text or "logs cart-w-1" not in text] == []


def crash_after_a_release(world, then):
    world.seconds = -120
    world.put(*cart(available=1), dns(2))
    world.run(20)
    world.put(*cart("cart:2", available=1, generation=2))
    world.run(100)
    world.put(*cart("cart:2", generation=2), then, crashing("cart", "w-1", age=40))
    world.run(120)


def test_when_cluster_dns_is_down_its_page_says_so_and_blames_no_release(world, team):
    crash_after_a_release(world, dns(down_for=70))

    page = json.loads(Message.objects.filter(channel="pagerduty").first().text)[0]["payload"]
    incident = team.get(reverse("api-incident", args=[IncidentRecord.objects.latest("opened_at").pk])).json()

    assert "caused by kube-system/coredns: cluster DNS down" in page["summary"]
    assert page["custom_details"]["What to do"][0].startswith("The cause is in another namespace.")
    assert "Changed just before" not in page["custom_details"]
    assert "cart:2" in json.dumps(team.get("/api/v1/changes/").json())
    assert (incident["title"], incident["changes"]) == ("kube-system/coredns: cluster DNS down", [])


def test_without_another_root_the_release_is_shown(world):
    crash_after_a_release(world, dns(2))

    assert "cart:2" in Message.objects.filter(channel="mail").first().text.partition("Changed just before")[2]


def refused_by_shops_webhook():
    error = 'failed calling webhook "check.example.com": Post "https://hook.shop.svc:443/": connection refused'
    failure = condition("ReplicaFailure", since=600, reason="FailedCreate", message=f"Internal error occurred: {error}")
    replicas = manifest("ReplicaSet", "billing", "pay", spec={"replicas": 1}, status={"conditions": [failure]})
    service = manifest("Service", "hook", "shop", spec={"selector": {"app": "hook"}, "ports": [{"port": 443}]})
    return [replicas, event(replicas, "FailedCreate", error, firstTimestamp=ago(600)), service]


@pytest.mark.parametrize("has_own_alarm", [True, False])
def test_it_is_told_that_its_service_backs_a_broken_webhook(world, team, has_own_alarm):
    serving = crashing("hook", "w-1", age=700) if has_own_alarm else pod("hook-1", node="w-1")
    serving["metadata"]["labels"] = {"app": "hook"}
    world.put(*refused_by_shops_webhook(), serving)
    world.run(60)

    (webhook,) = team.get("/api/v1/findings/?rule=webhook-failing").json()["results"]

    assert "Service shop/hook" in webhook["summary"]
    assert "-n shop get service,pods" in webhook["remedy"]
    assert "billing" not in json.dumps(webhook)
    assert len(team.get("/api/v1/incidents/").json()["results"]) == 1
    assert ["check.example.com" in each.text for each in Message.objects.filter(channel="mail")] == [True]
    assert [each.channel for each in Message.objects.all() if "billing" in each.subject + each.text] == []
    searches = {
        "namespace=shop": has_own_alarm,
        "namespace=pay": False,
        "search=billing": False,
        "search=check.ex": True,
    }
    assert {query: bool(team.get(f"/api/v1/incidents/?{query}").json()["results"]) for query in searches} == searches


def test_silencing_its_webhook_mutes_the_team_and_not_the_platform(world):
    team_route = {"name": "shop", "match": {"namespace": "shop"}, "to": "shop@example.com"}
    world.configure(routes=[team_route, {"name": "rest", "exclude": {"namespace": "shop"}, "to": "ops@example.com"}])
    world.put(*refused_by_shops_webhook())
    world.run(5)
    operator = browser_of(person("olga", "operator", namespaces=["shop"]))
    matchers = {"cluster": "prod", "namespace": "shop", "rule": "webhook-failing"}
    page = operator.get(reverse("finding", args=[FindingVersion.objects.get(rule="webhook-failing").finding_id]))
    Silence.objects.create(**matchers, author="olga", reason="known", starts_at=NOW, ends_at=NOW + timedelta(hours=1))

    world.run(60)

    assert f"{reverse('new-silence')}?{urlencode(matchers)}" in links_in(page.getvalue().decode())
    assert preview(viewer_with("olga", "operator", None, ["shop"]), Matchers(**matchers)).count == 1
    assert [each.recipient for each in Message.objects.all() if "check.example.com" in each.subject] == [
        "ops@example.com"
    ]


def test_an_incident_is_found_by_its_pods_name_and_by_anyone_unlimited_by_its_error(world, team):
    world.put(*cart(), crashing("cart", "w-1"))
    world.run(10)

    def finds(client, words):
        return bool(client.get("/api/v1/incidents/", {"search": words}).json()["results"])

    words, everyone = ("cart-w-1", "keeps exiting", "ledger"), browser_of(person("root"))
    assert [finds(everyone, each) for each in words] == [True, True, False]
    assert [finds(team, each) for each in words] == [True, False, False]


def test_its_own_outage_is_named_however_many_others_come_before_it(world, team):
    for namespace in ("a1", "a2", "a3", "a4", "a5", "shop"):
        name, status = f"app-{namespace}", {"availableReplicas": 1}
        world.put(manifest("StatefulSet", name, namespace, spec={"replicas": 1}, status=status))
        world.put(pod(f"{name}-0", namespace, "w-1", metadata=owned_by("StatefulSet", name)))
    world.run(10)
    world.kill("w-1")
    world.run(60)

    (down,) = team.get("/api/v1/findings/?rule=node-down").json()["results"]

    assert down["evidence"][0].startswith("Down: 5 StatefulSets in other namespaces and 1 more.")
    assert down["evidence"][0].endswith("Among them, shop/app-shop: 0 of 1.")


def test_a_finding_of_a_rule_that_is_gone_still_opens_and_is_closed(world, team):
    world.put(crashing("cart", "w-1"))
    world.run(10)
    FindingVersion.objects.filter(rule="container-failing").update(rule="retired", finding_id="old")
    world.restart()
    world.run(10)

    assert team.get("/findings/old/").status_code == 200
    assert team.get("/api/v1/findings/old/").json()["ending"] == "turned-off"


def test_a_pending_pod_keeps_its_diagnosis_without_the_name_of_who_holds_the_room(world, team):
    refusal = condition("PodScheduled", "False", 900, reason="Unschedulable", message="0/1 nodes: 1 Insufficient cpu.")
    waiting = {"phase": "Pending", "conditions": [refusal], "containerStatuses": []}
    world.put(pod("pg-0", "data", "w-1", spec={"containers": requesting("3", "1Gi")}))
    world.put(pod("web-1", node="", spec={"containers": requesting("2", "1Gi")}, status=waiting))
    world.run(10)

    address = "/api/v1/findings/?rule=pod-pending"
    (ours,), (whole,) = (each.get(address).json()["results"] for each in (team, browser_of(person("root"))))

    assert ours["summary"] == whole["summary"]
    assert "data/pg-0" in json.dumps(whole["evidence"])
    assert "a Pod in another namespace" in json.dumps(ours["evidence"])
    assert {"kind": "Pod", "namespace": "data", "name": "pg-0"} in whole["references"]
    assert {each["namespace"] for each in ours["references"]} <= {"shop", None}
    assert team.get(f"{address}&references=Pod/data/pg-0").json()["results"] == []
    assert team.get(f"{address}&search=pg-0").json()["results"] == []


def test_each_reference_on_a_page_is_a_link_that_opens(world, team):
    world.put(*refused_by_shops_webhook(), *cart(), crashing("cart", "w-1"), dns())
    world.run(10)
    findings = team.get("/api/v1/findings/").json()["results"]

    assert {"Deployment", "Pod", "Service", "Webhook"} <= {each["kind"] for f in findings for each in f["references"]}
    assert "coredns" in [finding["name"] for finding in findings]
    for finding in findings:
        html = team.get(reverse("finding", args=[finding["id"]])).getvalue().decode()
        assert "/kube-system/" not in " ".join(link.partition("?")[0] for link in links_in(html))
        for named in finding["references"]:
            links = [link for link in links_in(html) if named["name"] in link]
            assert {team.get(link).status_code for link in links} == {200}, named
