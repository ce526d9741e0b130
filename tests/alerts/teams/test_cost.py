"""What an outage of many teams costs, in queries and calls."""

from django.db import connection
from django.test.utils import CaptureQueriesContext

from alerts.channels import sender
from alerts.deciding import matching
from alerts.models import Message
from tests.support.call_builders import REFUSED, app, crashing, database, env, well
from tests.support.teams import namespace, team_routes

TEAMS = [f"team-{number}" for number in range(20)]


def put_callers(world, db, pod, replicas=1):
    callers = (app(f"{team}/{team}", *[pod] * replicas, container=env(DB_HOST="db.data")) for team in TEAMS)
    world.put(*database(db), *(item for items in callers for item in items))


def lose_the_database(world, service, replicas=1):
    """Its alarms are due at the next cycle."""
    world.configure(routes=team_routes(service, service.keys, *TEAMS))
    world.put(*(namespace(team, team, "critical") for team in TEAMS), namespace("data", tier="critical"))
    put_callers(world, well(), well(), replicas)
    world.run(20)
    put_callers(world, crashing(-20, last=-30), crashing(-25, REFUSED, last=-30), replicas)
    for world.seconds in (30, 90, 130):
        world.poll()


def queries_of_a_decision(world, monkeypatch):
    with monkeypatch.context() as patch, CaptureQueriesContext(connection) as queries:
        patch.setattr("alerts.cycle.send_due", lambda *_: None)
        world.cycle()
    return len(queries)


def test_a_teams_mail_post_and_page_share_what_they_read(world, service, monkeypatch):
    lose_the_database(world, service)
    for_alarms = queries_of_a_decision(world, monkeypatch)
    assert Message.objects.filter(kind="alarm").count() == 3 * len(TEAMS) + 2

    put_callers(world, well(-130), well(-130))
    for world.seconds in (140, 600):
        world.poll()
        for_endings = queries_of_a_decision(world, monkeypatch)
    assert Message.objects.filter(kind="resolved").count() == 3 * len(TEAMS) + 2
    assert for_alarms <= 50 + 10 * len(TEAMS)
    assert for_endings <= 60 + 11 * len(TEAMS)


def test_routes_are_matched_once_for_alarms_that_are_alike(world, service, monkeypatch):
    lose_the_database(world, service, replicas=5)
    asked, is_about = [], matching.is_about
    monkeypatch.setattr(matching, "is_about", lambda *given: asked.append(given) or is_about(*given))

    queries_of_a_decision(world, monkeypatch)

    # Two rules in each namespace, and six matches in the routes.
    assert 0 < len(asked) <= 2 * (len(TEAMS) + 1) * 6


def test_a_long_outbox_is_sent_in_order_and_not_read_whole_for_each_message(world, service, smtp, monkeypatch):
    lose_the_database(world, service)
    read, choose = [], sender.next_to_send
    monkeypatch.setattr(sender, "next_to_send", lambda lane, *rest: read.append(len(lane)) or choose(lane, *rest))
    monkeypatch.setattr(sender, "TURN_SECONDS", 600)

    world.cycle()

    written = Message.objects.filter(channel="mail").order_by("pk").values_list("recipient", flat=True)
    assert [message["To"] for message in smtp.messages] == list(written)
    assert len(written) == len(TEAMS) + 1
    assert max(read) <= 10
