"""Two clusters with an incident, a mail and a silence each, seen by people with different rights."""

from datetime import timedelta

import pytest
from django.contrib.auth.models import User
from django.test import Client
from django.utils import timezone

from alerts.cycle import run_cycle
from alerts.models import IncidentRecord, Message, Pulse, Silence
from store.accounts.tokens import create_token
from store.models import AuditRecord, Profile, Role
from tests.dashboard.reading import finding_url
from tests.support.alerting import failing_pod
from tests.support.builders import condition, lease, node
from tests.support.stored import store_poll

SILENCE = {"cluster": "prod", "namespace": "shop", "duration": "2h", "reason": "<b>migration</b>"}


@pytest.fixture
def incidents(world, smtp):
    """All mail to the hidden cluster's team is refused."""
    world.configure(wait=0, routes=[{"name": "hidden", "match": {"cluster": "hidden"}, "to": "hidden@example.com"}])
    smtp.on_recipient = lambda address: "450 hidden is away" if "hidden" in address else None
    now = timezone.now()
    for cluster in ("prod", "hidden"):
        store_poll(node(), lease(), failing_pod(f"{cluster}-pod"), cluster=cluster)
        run_cycle()
    for cluster in ("prod", "hidden", ""):
        reason = f"about {cluster or 'hidden and the rest'}"
        Silence.objects.create(
            cluster=cluster, node="n", starts_at=now, ends_at=now + timedelta(hours=1), reason=reason
        )
    return {incident.cluster.name: incident for incident in IncidentRecord.objects.all()}


def browser(role=Role.OPERATOR, clusters=None):
    user = User.objects.create_user(f"user-{User.objects.count()}")
    Profile.objects.create(user=user, role=role, clusters=clusters)
    client = Client()
    client.force_login(user)
    return client


def api(role=Role.OPERATOR, clusters=None):
    return Client(headers={"Authorization": f"Bearer {create_token('robot', 'tester', role, clusters)}"})


def post(client, path, body):
    return client.post(f"/api/v1/{path}", body, content_type="application/json")


def audited():
    return list(AuditRecord.objects.exclude(action__startswith="token").order_by("pk").values_list("action", flat=True))


def test_a_limited_viewer_sees_no_trace_of_other_clusters(incidents):
    everyone, limited = browser(), browser(clusters=["prod"])
    lists = [f"/api/v1/{name}/" for name in ("incidents", "mail", "silences")]

    for path in ("/alerts/", "/mail/", "/silences/", "/silences/new/?cluster=prod", *lists):
        assert "hidden" in everyone.get(path).text.replace('type="hidden"', "").replace("aria-hidden", ""), path
        text = limited.get(path).text
        assert "prod" in text, path
        assert not [
            trace for trace in ("hidden-pod", "hidden@", "about hidden", ">hidden", '": "hidden') if trace in text
        ]
        assert "Mail is failing" not in text


def test_a_limited_operator_can_touch_nothing_of_other_clusters(incidents):
    limited, incident = browser(clusters=["prod"]), incidents["hidden"].pk
    message = Message.objects.filter(cluster="hidden").first().pk
    answers = [
        limited.get(f"/mail/{message}/"),
        limited.get(f"/api/v1/incidents/{incident}/"),
        limited.post(f"/alerts/{incident}/acknowledge/"),
        post(limited, f"incidents/{incident}/acknowledgement/", {}),
    ]
    for silence in Silence.objects.exclude(cluster="prod"):
        answers += [limited.post(f"/silences/{silence.pk}/end/"), limited.delete(f"/api/v1/silences/{silence.pk}/")]
    refusals = [post(limited, "silences/", SILENCE | {"cluster": name}) for name in ("", "*", "hidden", "absent")]
    refusals += [post(limited, "silences/preview/", {"cluster": name, "name": "*"}) for name in ("", "hidden")]

    assert {answer.status_code for answer in answers} == {404}
    assert {answer.status_code for answer in refusals} == {400}
    assert refusals[2].text.replace("hidden", "absent") == refusals[3].text
    assert limited.post("/mail/test/").status_code == 403
    assert audited() == []


def test_a_viewer_may_change_nothing(incidents):
    viewer, incident, silence = browser(Role.VIEWER), incidents["prod"], Silence.objects.first().pk
    answers = [
        viewer.post("/silences/new/", SILENCE | {"start": ""}),
        viewer.post(f"/silences/{silence}/end/"),
        viewer.post(f"/alerts/{incident.pk}/acknowledge/"),
        viewer.post("/mail/test/"),
        post(viewer, "silences/", SILENCE),
        viewer.delete(f"/api/v1/silences/{silence}/"),
        post(viewer, f"incidents/{incident.pk}/acknowledgement/", {}),
    ]

    assert {answer.status_code for answer in answers} == {403}
    assert "Acknowledge<" not in viewer.get(f"/findings/{incident.finding_id}/").text


def test_failing_mail_and_stopped_workers_are_banners_on_any_page(incidents):
    client = browser(Role.VIEWER)
    assert "450 hidden is away" in client.get("/").text
    assert "workers or beat have stopped" not in client.get("/").text

    Pulse.objects.update(cycled_at=timezone.now() - timedelta(minutes=1))

    assert "workers or beat have stopped" in client.get("/").text


def test_a_silence_is_previewed_started_and_ended_on_the_pages(incidents):
    client = browser()
    finding_page = f"/findings/{incidents['prod'].finding_id}/"
    assert "/silences/new/?cluster=prod&amp;namespace=shop&amp;name=prod-pod" in client.get(finding_page).text

    previewed = client.post("/silences/new/", SILENCE).text
    assert ("It covers 1 open finding<" in previewed, "prod-pod" in previewed, audited()) == (True, True, [])
    assert "say why" in client.post("/silences/new/", SILENCE | {"start": "", "reason": " "}).text
    assert "&lt;b&gt;migration" in client.post("/silences/new/", SILENCE | {"start": ""}, follow=True).text
    assert "Silenced by user-0" in client.get(finding_page).text
    client.post(f"/silences/{Silence.objects.latest('pk').pk}/end/")

    assert "Silenced by" not in client.get(finding_page).text
    assert audited() == ["silence.create", "silence.end"]


def test_the_alerts_page_says_what_became_of_each_incidents_mail_and_both_lists_are_searched(incidents):
    client = browser()
    prod, hidden = (client.get("/alerts/", {"search": f"{name}-pod"}) for name in ("prod", "hidden"))

    assert [(row[0], row[-1]) for row in prod.context["incidents"]] == [(incidents["prod"], ["sent"])]
    assert [(row[0], row[-1]) for row in hidden.context["incidents"]] == [(incidents["hidden"], ["pending", "sent"])]
    assert "Mail pending" in client.get(f"/findings/{incidents['hidden'].finding_id}/").text
    assert [mail.recipient for mail in client.get("/mail/?search=hidden@").context["page"]] == ["hidden@example.com"]


def test_the_silence_offered_for_a_nodes_warning_would_not_hide_its_death(world):
    pressed = node(status={"conditions": [condition("Ready"), condition("MemoryPressure")]})
    store_poll(pressed, lease())

    page = browser().get(finding_url("node-pressure", "worker-1")).text

    assert "/silences/new/?cluster=prod&amp;node=worker-1&amp;rule=node-pressure" in page


def test_an_incident_is_acknowledged_from_its_finding(incidents):
    client, incident = browser(), incidents["prod"]
    action, finding_page = f"/alerts/{incident.pk}/acknowledge/", f"/findings/{incident.finding_id}/"

    assert "Acknowledged by user-0" in client.post(action, {"next": finding_page}, follow=True).text
    assert client.get("/").text.count("acknowledged by user-0") == 1
    assert client.post(action, {"next": "//example.com/", "withdraw": ""}).url == "/alerts/"
    assert "acknowledged by" not in client.get("/").text
    assert audited() == ["incident.acknowledge", "incident.unacknowledge"]


def test_the_test_button_reports_on_each_recipient(incidents, smtp):
    text = browser().post("/mail/test/", follow=True).text

    assert "oncall@example.com: accepted by the server" in text
    assert f"hidden@example.com: not sent. The mail server 127.0.0.1:{smtp.port} refused the recipient: 450" in text
    assert smtp.subjects[-1] == "Test mail from kubevitals"


def test_silences_and_acknowledgements_through_the_api(incidents):
    client, incident = api(), incidents["prod"]

    covered = post(client, "silences/preview/", {"name": "*-pod"}).json()
    created = post(client, "silences/", SILENCE).json()
    ended = client.delete(f"/api/v1/silences/{created['id']}/")
    post(client, f"incidents/{incident.pk}/acknowledgement/", {"comment": "on it"})

    assert (covered["count"], {finding["cluster"] for finding in covered["findings"]}) == (2, {"prod", "hidden"})
    assert (created["state"], created["author"], ended.status_code) == ("active", "token robot", 204)
    assert client.get(f"/api/v1/silences/{created['id']}/").json()["state"] == "ended"
    detail = client.get(f"/api/v1/incidents/{incident.pk}/").json()
    assert (detail["acknowledgement"]["comment"], detail["findings"]) == ("on it", [incident.finding_id])
    assert [row["recipient"] for row in client.get("/api/v1/mail/?state=pending").json()["results"]] == [
        "hidden@example.com"
    ]
    assert audited() == ["silence.create", "silence.end", "incident.acknowledge"]


def test_a_wrong_silence_is_refused_with_the_field_at_fault(incidents):
    client = api()
    wrong = [
        ({"cluster": "", "namespace": ""}, "cluster"),
        ({"namespaec": "shop"}, "namespaec"),
        ({"name": "two words"}, "name"),
        ({"rule": "node-dwon"}, "rule"),
        ({"labels": {"a\0": "b"}}, "labels"),
        ({"duration": "soon"}, "duration"),
        ({"duration": "400d"}, "duration"),
        ({"ends_at": "2040-01-01T00:00:00Z"}, "duration"),
        ({"starts_at": "9999-12-31T23:00:00Z"}, "starts_at"),
        ({"reason": ""}, "reason"),
    ]

    assert [post(client, "silences/", SILENCE | change).json().get("parameter") for change, _ in wrong] == [
        field for _, field in wrong
    ]
    assert audited() == []
