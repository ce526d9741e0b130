"""Who silenced an alarm and until when, and which incident a silence is about."""

from datetime import timedelta

import pytest

from alerts.deciding.matching import Matchers
from alerts.models import IncidentRecord, Silence
from alerts.silences import draft_silence, start_silence
from health.text.words import format_time
from store.accounts.viewer import viewer_with
from store.models import FindingVersion
from tests.accounts.people import audited, browser_of, person
from tests.dashboard.reading import html_of, text_of
from tests.support.alerting import failing_pod

REASON = "Moving the payroll database"


@pytest.fixture(autouse=True)
def _on_the_worlds_clock(world, monkeypatch):
    monkeypatch.setattr("django.utils.timezone.now", world.clock)
    world.add_nodes(3)
    world.run(10)


@pytest.fixture
def sam():
    return person("sam", "operator", namespaces=["shop"])


def silence(world, **matchers):
    vera = viewer_with("vera", "operator", None)
    made = draft_silence(vera, Matchers("prod", **matchers), world.clock(), duration="2h", reason=REASON)
    start_silence(made)
    return made


def api(user, path):
    return browser_of(user).get(f"/api/v1/{path}/").json()


def stick_a_pod_on_a_dead_node(world):
    world.kill("worker-1")
    world.run(90)
    world.put(world.stuck_pod("web-1"))
    world.run(40)


@pytest.mark.parametrize(
    "matchers", [{}, {"namespace": "s*"}, {"rule": "node-down"}], ids=["the-cluster", "a-wider-glob", "through-a-root"]
)
def test_a_team_is_told_who_and_until_when_but_cannot_read_or_end_the_silence(world, sam, matchers):
    made = silence(world, **matchers)
    stick_a_pod_on_a_dead_node(world)
    incident, finding = IncidentRecord.objects.get(), FindingVersion.objects.filter(name="web-1").last()
    browser = browser_of(sam)

    for url in ("/alerts/", f"/incidents/{incident.pk}/", f"/findings/{finding.finding_id}/", "/silences/"):
        text = text_of(browser, url)
        assert f"Silenced by vera until {format_time(made.ends_at)}." in text, url
        assert ("payroll" in text, "s*" in text, "End now" in text) == (False, False, False)
    (told,) = api(sam, f"incidents/{incident.pk}")["silences"]
    assert (told["author"], told["id"], told["reason"]) == ("vera", None, None)
    assert browser.post(f"/silences/{made.pk}/end/").status_code == 404


def test_a_silence_of_another_teams_part_is_not_mentioned(world, sam):
    silence(world, namespace="payroll")
    world.put(world.stuck_pod("pay-1", metadata={"namespace": "payroll"}))
    stick_a_pod_on_a_dead_node(world)

    assert "ilenced by" not in text_of(browser_of(sam), "/alerts/") + text_of(browser_of(sam), "/silences/")
    assert "Partly silenced by vera" in text_of(browser_of(person("ada")), "/alerts/")


def test_its_own_silence_comes_with_the_reason_and_is_listed_once(world, sam):
    silence(world, namespace="shop")
    world.put(failing_pod("web-1"))
    world.run(40)

    assert f": “{REASON}”" in text_of(browser_of(sam), "/alerts/")
    assert "Silenced by others" not in text_of(browser_of(sam), "/silences/")


def test_an_incident_that_was_never_sent_still_says_why_after_the_silence(world, sam):
    made = silence(world)
    world.put(failing_pod("web-1"))
    world.run(40)
    world.mend("web-1")
    world.run(120)
    world.skip(timedelta(hours=3).seconds)
    silence(world, namespace="sh*")

    text = text_of(browser_of(sam), "/alerts/", state="ended")

    assert f"Not sent: silenced. Silenced by vera until {format_time(made.ends_at)}." in text
    assert text.count("ilenced by") == 1


def test_a_silence_of_an_incident_is_listed_by_its_title(world):
    stick_a_pod_on_a_dead_node(world)
    incident, ada = IncidentRecord.objects.get(), person("ada", "admin")
    made = silence(world, group=incident.group)

    for url in ("/silences/", "/audit/"):
        html = html_of(browser_of(ada), url)
        assert f'<a href="/incidents/{incident.pk}/">{incident.title}</a>' in html
        assert incident.group not in html
    named = {
        "id": incident.pk,
        "title": incident.title,
        "url": f"https://vitals.example.com/sub/incidents/{incident.pk}/",
    }
    assert api(ada, "silences")["results"][0]["incident"] == api(ada, f"silences/{made.pk}")["incident"] == named
    assert audited("silence.create")[0][2].startswith(f"incident “{incident.title}”, cluster=prod, until")


def test_the_group_of_another_teams_incident_gives_away_no_title(world, sam):
    world.put(failing_pod("pay-1", metadata={"namespace": "payroll"}))
    world.run(40)
    form = {"cluster": "prod", "namespace": "shop", "group": IncidentRecord.objects.get().group, "reason": "x"}

    form |= {"duration": "2h", "start": "No namespace is named “shop”. That incident is not open."}
    page = browser_of(sam).post("/silences/new/", form, follow=True).text

    assert (Silence.objects.count(), "pay-1" in page) == (1, False)
    assert api(sam, "silences")["results"][0]["incident"] is None
