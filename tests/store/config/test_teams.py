"""`{team}` and `hours` in a route."""

from datetime import UTC, datetime

import pytest
import yaml

from health.errors import InputError
from store.config.file import current_config, current_refusals, load_config
from store.config.hours import Hours
from store.config.routes import Route
from store.config.team_templates import for_teams
from store.config.team_warnings import team_warnings


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.setenv("KUBEVITALS_CONFIG", str(tmp_path / "kubevitals.yaml"))

    def load(*routes):
        named = [{"name": f"r{number}", **route} for number, route in enumerate(routes)]
        (tmp_path / "kubevitals.yaml").write_text(yaml.safe_dump({"alerts": {"routes": named}}))
        return load_config().alerts.routes

    return load


@pytest.mark.parametrize(
    "route",
    [
        {"to": "{team}@example.com"},
        {"to": "alerts+{team}@example.com"},
        {"to": "oncall@{team}.example.com"},
        {"webhook": "https://hooks.example.com/{team}?for={team}"},
        {"webhook": "https://hooks-{team}.example.com:8443/in"},
        {"webhook": "${BASE}/{team}"},
        {"webhook": "${file:/run/hooks/{team}}"},
        {"apprise": "mailto://me:secret@example.com?to={team}@example.com"},
        {"apprise": "mailto://me%40example.com:secret@example.com?smtp={team}.example.com&to={team}%40example.com"},
        {"apprise": "ntfy://example.com/{team}?tags=a%2C{team}"},
        {"webhook": "https://{team}:secret@example.com/a%2F{team}?host={team}"},
        {"slack": {"token": "${file:keys/{team}/slack}", "channel": "{team}"}},
    ],
)
def test_a_team_may_stand_where_it_can_lead_nowhere_else(load, route):
    [loaded] = load(route)

    assert "{team}" in loaded.recipients[0]


@pytest.mark.parametrize(
    ("route", "said"),
    [
        ({"to": "oncall@{team}"}, "could choose the domain"),
        ({"to": "oncall@{team}.com"}, "could choose the domain"),
        ({"to": "oncall@{team}-example.com"}, "could choose the domain"),
        ({"to": "oncall@example.com{team}"}, "could choose the domain"),
        ({"webhook": "https://{team}/in"}, "could choose the domain"),
        ({"webhook": "https://me:secret@example.{team}/in"}, "could choose the domain"),
        ({"webhook": "${BASE}{team}"}, "could choose the domain"),
        ({"alertmanager": "http://alertmanager.{team}:9093"}, "could choose the domain"),
        ({"apprise": "mailto://me@example.com?to=oncall@{team}"}, "could choose the domain"),
        ({"apprise": "mailto://me@example.com?to=oncall%40{team}"}, "could choose the domain"),
        ({"apprise": "mailto://me@example.com?to=oncall%2540{team}"}, "could choose the domain"),
        ({"apprise": "mailto://me@example.com?to=oncall%{team}"}, "could choose the domain"),
        ({"apprise": "mailto://me@example.com?to=a@{team},b@example.com"}, "could choose the domain"),
        ({"apprise": "mailto://me@example.com?to=a@{team}&cc=b@example.com"}, "could choose the domain"),
        ({"apprise": "mailto://me:secret@example.com?smtp={team}"}, "could choose the domain"),
        ({"apprise": "mailto://example.com?to=a@example.com;%53MTP=%20mail.{team}"}, "could choose the domain"),
        ({"apprise": "${MAIL}&smtp={team}&to=a@example.com"}, "could choose the domain"),
        ({"apprise": "xmpp://me:secret@example.com?xmpp={team}"}, "could choose the domain"),
        ({"apprise": "nostr://secret/a?relay=a.example.com,{team}"}, "could choose the domain"),
        ({"webhook": "https://example.com%2E{team}/in"}, "could choose the domain"),
        ({"webhook": "https://example.com%2F{team}/in"}, "could choose the domain"),
        ({"webhook": "https://{team}%40example.com/in"}, "could choose the domain"),
        ({"pagerduty": {"routing_key": "k", "url": "https://{team}"}}, "could choose the domain"),
        ({"pagerduty": {"routing_key": "${KEY_{team}}"}}, "variable's name"),
        ({"pagerduty": {"routing_key": "${file:{team}}"}}, "name the folder"),
        ({"pagerduty": {"routing_key": "${file:/{team}/key}"}}, "name the folder"),
        ({"to": "{taem}@example.com"}, "did you mean {team}"),
        ({"slack": {"token": "t", "channel": "#{Team}-alerts"}}, "did you mean {team}"),
        ({"to": "a@example.com", "hours": {"days": "weekdays"}}, "'weekdays' is not a day"),
        ({"to": "a@example.com", "hours": {"from": "8am"}}, "not a time of day"),
        ({"to": "a@example.com", "hours": {"from": "08:00", "to": "8:00"}}, "are the same"),
        ({"to": "a@example.com", "hours": {"zone": "Berlin"}}, "not a time zone"),
        ({"to": "a@example.com", "hours": {"zone": "../../etc/passwd"}}, "not a time zone"),
    ],
)
def test_a_mistake_is_named(load, route, said):
    with pytest.raises(InputError, match="line") as raised:
        load(route)

    assert said in str(raised.value)
    assert "secret" not in str(raised.value)


@pytest.mark.parametrize("team", ["", "..", "../other", "a/b", "me@evil.example", "a b", "${HOME}", "a\n", "x" * 64])
def test_a_value_that_no_label_can_have_gives_no_recipient(team):
    route = Route("r", webhook="${file:/run/hooks/{team}}")

    assert for_teams("{team}@example.com", [team]) == []
    assert not route.reaches(f"webhook:r/{team}")


def test_a_blank_team_matches_nothing(load):
    with pytest.raises(InputError, match="it is empty"):
        load({"match": {"team": ""}, "to": "a@example.com"})

    assert current_config().alerts.routes[0].match.cluster == ("",)
    assert "matches nothing" in current_refusals()[0].meanwhile


def test_a_missing_key_and_a_team_with_no_route_are_warned_of(load, tmp_path):
    (tmp_path / "shop").write_text("key")
    pager = {"pagerduty": {"routing_key": f"${{file:{tmp_path}/{{team}}}}"}}
    routes = load(
        {"match": {"team": ["shop", "pay*"]}, "exclude": {"team": "pay-lab"}, **pager},
        {"exclude": {"team": "*"}, "to": "platform@example.com"},
    )

    missing, unrouted = team_warnings(routes, "prod", {"shop", "pay", "pay-lab", "geo"}, "team")

    assert missing.problem.startswith(f"pagerduty:r0 has no destination for the team pay: the file {tmp_path}/pay ")
    assert unrouted.problem == "No route takes the alarms of the team geo."
    assert team_warnings(routes, "prod", {"shop"}, "team") == []
    assert "no Namespace of prod has the label `owner`" in team_warnings(routes, "prod", set(), "owner")[0].problem


OFFICE = Hours(days="mon-fri", start="08:00", end="18:00", zone="Europe/Berlin")
NIGHTS = Hours(days=("Friday", "sat"), start="22:00", end="6:00", zone="America/New_York")


@pytest.mark.parametrize(
    ("hours", "moment", "opening"),
    [
        (OFFICE, "2030-01-07T06:59", "2030-01-07T07:00"),
        (OFFICE, "2030-01-07T07:00", None),
        (OFFICE, "2030-01-07T16:59", None),
        (OFFICE, "2030-01-07T17:00", "2030-01-08T07:00"),
        (OFFICE, "2030-01-11T17:00", "2030-01-14T07:00"),
        # Summer time begins on the Sunday between.
        (OFFICE, "2030-03-29T17:00", "2030-04-01T06:00"),
        (NIGHTS, "2030-01-13T10:59", None),
        (NIGHTS, "2030-01-13T11:00", "2030-01-19T03:00"),
        (Hours(days="sat-mon"), "2030-01-07T23:59", None),
        (Hours(days="sat-mon"), "2030-01-08T00:00", "2030-01-12T00:00"),
    ],
)
def test_when_hours_next_begin(hours, moment, opening):
    def at(text):
        return datetime.fromisoformat(text).replace(tzinfo=UTC)

    assert hours.next_from(at(moment)) == at(opening or moment)
