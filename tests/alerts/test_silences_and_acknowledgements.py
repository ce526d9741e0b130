"""Mistakes in a silence, and two people on one incident."""

from datetime import timedelta

import pytest
from django.utils import timezone

from alerts.cycle import run_cycle
from alerts.models import Acknowledgement, IncidentRecord, Silence
from store.accounts.tokens import create_token
from tests.accounts.people import audited, bearer_of, browser_of, person
from tests.support.alerting import failing_pod
from tests.support.builders import lease, node, owned_by, pod
from tests.support.stored import store_poll

SILENCE = {"cluster": "prod", "duration": "2h", "reason": "disks"}


@pytest.fixture(autouse=True)
def _cluster(db):
    store_poll(
        node(), node("worker-3"), lease(), lease("worker-3"), failing_pod("api-1"), pod(metadata=owned_by("Job", "sum"))
    )


@pytest.fixture
def vera():
    return person("vera", "operator")


def post(user, path, body):
    client = bearer_of(create_token("ci", user.username, "operator", owner=user))
    return client.post(f"/api/v1/{path}/", body, content_type="application/json")


@pytest.mark.parametrize(
    ("matchers", "warnings"),
    [
        ({"node": "worker-3"}, []),
        ({"node": "w*-3"}, []),
        ({"namespace": "shop", "name": "sum"}, []),
        ({"name": "web-*"}, []),
        ({"node": "Worker-3"}, ["No node is named “Worker-3”. Did you mean “worker-3”?"]),
        ({"node": "gpu-*"}, ["No node is named “gpu-*”."]),
        ({"namespace": "SHOP*"}, ["No namespace is named “SHOP*”."]),
        ({"namespace": "shop", "name": "cart"}, ["No object or workload in shop is named “cart”."]),
        ({"group": "0" * 20}, ["That incident is not open."]),
    ],
)
def test_the_api_warns_of_a_name_that_matches_nothing(vera, matchers, warnings):
    previewed, made = post(vera, "silences/preview", matchers), post(vera, "silences", SILENCE | matchers)

    assert (made.status_code, made.json()["warnings"], previewed.json()["warnings"]) == (201, warnings, warnings)


@pytest.mark.parametrize(
    ("minutes_ago", "end", "status"),
    [(1, "duration", 201), (10, "duration", 400), (10, "ends_at", 201)],
)
def test_a_past_start_is_refused_where_it_would_move_the_end(vera, minutes_ago, end, status):
    now = timezone.now()
    ends = {"duration": "2h", "ends_at": now + timedelta(hours=2)}
    body = {"cluster": "prod", "reason": "disks", "starts_at": now - timedelta(minutes=minutes_ago), end: ends[end]}

    assert post(vera, "silences", body).status_code == status
    assert all(abs(each.ends_at - ends["ends_at"]) < timedelta(minutes=2) for each in Silence.objects.all())


def test_the_form_wants_a_unit(vera):
    page = browser_of(vera).post("/silences/new/", SILENCE | {"duration": "2", "start": ""})

    assert ("2 has no unit: write 2s for seconds, 2m, 2h or 2d" in page.text, Silence.objects.count()) == (True, 0)


def test_only_an_operator_is_offered_to_silence_a_node_or_a_workload(vera):
    offers = {
        "/nodes/prod/worker-3/": "/silences/new/?cluster=prod&amp;node=worker-3",
        "/workloads/prod/shop/Job/sum/": "/silences/new/?cluster=prod&amp;namespace=shop&amp;name=sum",
    }
    operator, viewer = browser_of(vera), browser_of(person("bob"))

    for page, offer in offers.items():
        assert (offer in operator.get(page).text, offer in viewer.get(page).text) == (True, False)


@pytest.fixture
def incident():
    run_cycle()
    return IncidentRecord.objects.get()


@pytest.mark.parametrize("stale_form", [{"seen": "", "comment": "me too"}, {"seen": "ada", "withdraw": ""}])
def test_a_page_that_has_not_shown_an_acknowledgement_does_not_undo_it(vera, incident, stale_form):
    action = f"/alerts/{incident.pk}/acknowledge/"
    browser_of(vera).post(action, {"comment": "rolling back"})

    page = browser_of(person("bob", "operator")).post(action, stale_form, follow=True).text

    assert "because vera has acknowledged it meanwhile" in page
    assert stale_form.get("comment", "") in page
    assert list(Acknowledgement.objects.values_list("author", "comment")) == [("vera", "rolling back")]


def test_the_api_says_whose_acknowledgement_it_replaced_and_whose_token_did_it(vera, incident):
    path = f"incidents/{incident.pk}/acknowledgement"

    first = post(vera, path, {"comment": "rolling back"}).json()
    second = post(person("bob", "operator"), path, {}).json()

    assert (first.pop("replaced"), first.pop("namespaces")) == (None, None)
    assert (second["author"], second["replaced"]) == ("token ci of bob", first)
    assert [(actor, detail) for actor, _, detail in audited("incident.acknowledge")] == [
        ("token ci of vera", "rolling back"),
        ("token ci of bob", "(taken over from token ci of vera)"),
    ]
    assert "taken over from token ci of vera: rolling back" in browser_of(vera).get("/alerts/").text
