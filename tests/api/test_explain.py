from dataclasses import replace
from datetime import datetime, timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone
from msgspec.structs import fields

from api.resources.whatif import BatchSerializer, ConcernSerializer, UpgradeSerializer
from health.engine.chain import link_subject
from health.engine.finding_index import FindingIndex
from health.explain.builder import page_about
from health.explain.markdown import as_markdown
from health.explain.naming import Question
from health.explain.page import page_fields
from health.whatif.upgrade import Batch, Concern, UpgradePlan
from tests.support.builders import NOW, manifest
from tests.support.call_builders import REFUSED, app, crashing, database, env, well
from tests.support.cases import ANSWERS, objects_of
from tests.support.explaining import records_of
from tests.support.pod_builders import LIVE_NODE
from tests.support.stored import store_poll

NAMESPACES = [manifest("Namespace", name) for name in ("shop", "data")]
CASES = [
    "dependencies at 06:43:41",
    "cloud-taint-stays",
    "played-argo-rollout-bad-canary",
    "played-cnpg-cluster-all-down",
    "played-cronjob-last-run-failed",
    "played-ingress-backend-missing",
    "played-configmap-edit-blames-image",
    "multi-attach",
]


def outage(replicas=2):
    caller = app("shop/cart", *[crashing(500, REFUSED)] * replicas, container=env(DB="db.data:5432"))
    return [*LIVE_NODE, *NAMESPACES, *caller, *database(crashing(600, "FATAL: private words"))]


def explain(client, what, **query):
    return client.get("/api/v1/explain/", dict(zip(Question._fields, what.split("/"), strict=True)) | query)


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_the_store_gives_the_page_that_the_objects_give(case, api):
    now = datetime.fromisoformat(ANSWERS[case]["at"])
    snapshot = store_poll(*objects_of(case), server_time=now).snapshot
    snapshot.findings = FindingIndex()
    records = records_of(snapshot, now)
    records.vantage = replace(records.vantage, watched_since=now, has_history=True)
    alarms = [each for each in records.findings.values() if each.severity.is_alarm]
    subjects = {ref for each in alarms for ref in (each.ref, link_subject(each))}
    subjects |= {ref for ref in records.beside(alarms[-1].namespace) if ref.kind != "Pod"}

    for ref in sorted(subjects):
        page = page_about(Question(*ref), records)

        assert api.get("/api/v1/explain/", ref._asdict()).json() == page_fields(page) | {"markdown": as_markdown(page)}


def test_a_team_gets_its_own_part_and_is_told_that_the_root_lies_elsewhere(with_token):
    store_poll(*outage())
    team, everyone = with_token(namespaces=["shop"]), with_token()

    page = explain(team, "deploy/shop/cart").json()

    assert (page["health"], page["causes"]) == ("critical", [])
    assert "namespace that you can't see" in page["summary"]
    assert "private words" in explain(everyone, "deploy/shop/cart").text
    for what in ("deploy/shop/cart", "node//worker-1", "ns//shop"):
        answer = explain(team, what)
        assert (answer.status_code, "private words" in answer.text, "db-r1" in answer.text) == (200, False, False)


@pytest.mark.parametrize(
    "what", ["deploy/data/db", "deploy/data/dbb", "deploy/shop/db", "pod/data/db-r1-0", "ns//data"]
)
def test_a_team_cannot_tell_a_hidden_object_from_a_missing_one(what, with_token):
    team = with_token(namespaces=["shop"])
    store_poll(*(each for each in outage() if "data" not in each["metadata"].values()))
    missing = explain(team, what)
    mirror = store_poll(*outage())
    hidden = explain(team, what)
    store_poll(*LIVE_NODE, *NAMESPACES[:1], *app("shop/cart", well()), mirror=mirror)
    deleted = explain(team, what)

    assert (missing.status_code, hidden.json(), deleted.json()) == (404, missing.json(), missing.json())


def test_an_earlier_moment_is_explained_as_it_was(api):
    then = timezone.now() - timedelta(seconds=20)
    mirror = store_poll(*outage(), at=then)
    store_poll(*LIVE_NODE, *app("shop/cart", well()), mirror=mirror)

    assert explain(api, "deploy/shop/cart").json()["health"] == "healthy"
    assert explain(api, "deploy/shop/cart", at=(then + timedelta(seconds=1)).isoformat()).json()["health"] == "critical"
    assert "was deleted" in explain(api, "deploy/data/db").json()["detail"]


def test_a_change_that_a_poll_saw_is_told_once(api):
    mirror = store_poll(*LIVE_NODE, *app("shop/web", well()), server_time=NOW - timedelta(seconds=4))
    store_poll(*LIVE_NODE, *app("shop/web", well(), old=[well()], released=1), mirror=mirror)

    assert sorted(each["topic"] for each in explain(api, "deploy/shop/web").json()["changes"]) == ["image", "revision"]


def test_old_data_shows_nothing_to_be_healthy(api):
    store_poll(*LIVE_NODE, *app("shop/web", well()), at=timezone.now() - timedelta(hours=3))

    page = explain(api, "deploy/shop/web").json()

    assert (page["health"], "last 3 h" in page["not_checked"][0]) == ("unknown", True)


@pytest.mark.parametrize(
    ("what", "status", "said"),
    [
        ("deploy//cart", 400, "namespace"),
        ("/shop/cart", 400, "kind"),
        ("deploy/shop/" + "x" * 601, 400, "600"),
        ("event/shop/cart", 400, "can't be explained"),
        ("deploy/shop/crat", 404, "did you mean deployment/cart"),
    ],
)
def test_a_wrong_question_is_refused_with_its_cause(what, status, said, api):
    store_poll(*outage())
    answer = explain(api, what)

    assert (answer.status_code, said in answer.json()["detail"]) == (status, True)


def test_of_several_clusters_one_must_be_named(api):
    for cluster in ("prod", "staging"):
        store_poll(*outage(), cluster=cluster)

    assert "prod, staging" in explain(api, "deploy/shop/cart").json()["detail"]
    assert explain(api, "deploy/shop/cart", cluster="staging").json()["cluster"] == "staging"


def test_more_pods_take_no_more_queries(api):
    counts = []
    for cluster, replicas in (("warm-up", 2), ("small", 2), ("large", 200)):
        store_poll(*outage(replicas), cluster=cluster)
        with CaptureQueriesContext(connection) as queries:
            assert explain(api, "deploy/shop/cart", cluster=cluster).json()["causes"]
        counts.append(len(queries))

    assert counts[1] == counts[2] <= 25


@pytest.mark.parametrize(
    ("struct", "serializer"), [(UpgradePlan, UpgradeSerializer), (Batch, BatchSerializer), (Concern, ConcernSerializer)]
)
def test_an_upgrade_plan_is_served_whole(struct, serializer):
    assert {each.name for each in fields(struct)} == serializer().fields.keys() - {"cluster"}


def test_an_upgrade_is_planned_in_the_batches_that_are_asked_for(api, first_poll):
    query = {"cluster": "prod", "node": "worker-1,worker-2.example.com"}
    plans = [api.get("/api/v1/whatif/upgrade/", query | more).json() for more in ({}, {"batch": 2, "surge": 1})]

    assert [(plan["batch"], plan["surge"], len(plan["nodes"])) for plan in plans] == [(1, 0, 2), (2, 1, 2)]
    assert api.get("/api/v1/whatif/upgrade/", query | {"batch": 0}).json()["parameter"] == "batch"
    assert api.get("/api/v1/whatif/upgrade/", {"cluster": "prod"}).status_code == 400
