"""A `World` whose Namespaces name teams, with the routes that the manual gives."""

from tests.support.builders import manifest
from tests.support.outages import Served, mark
from tests.support.services import KEY


def namespace(name, team=None, tier=None):
    labels = {key: value for key, value in (("team", team), ("kubevitals/tier", tier)) if value}
    return manifest("Namespace", name, metadata={"labels": labels})


def team_routes(service, keys, *teams, **platform):
    """`keys` is a folder, which gets a PagerDuty key for each of `teams`."""
    for team in (*teams, "platform"):
        (keys / team).write_text(f"{KEY}{team}\n")

    def pager(name):
        return service.channels["pagerduty"] | {"routing_key": f"${{file:{keys}/{name}}}"}

    slack, no_team = service.channels["slack"] | {"channel": "#{team}-alerts"}, {"exclude": {"team": "*"}}
    return [
        {"name": "teams", "match": {"team": "*"}, "to": "{team}@example.com", "slack": slack},
        {"name": "team-pagers", "match": {"team": "*", "severity": "critical"}, "pagerduty": pager("{team}")},
        {"name": "platform", **no_team, "to": "platform@example.com", **platform},
        {"name": "platform-pager", **no_team, "match": {"severity": "critical"}, "pagerduty": pager("platform")},
    ]


def lose_a_node(world):
    """worker-1 dies with shop/cart and billing/ledger on it, and their alarms are told. Returns those two."""
    served = Served(world, "cart", "worker-1"), Served(world, "ledger", "worker-1", namespace="billing")
    world.run(10)
    fail_the_node(world, *served)
    return served


def fail_the_node(world, *served):
    world.kill("worker-1")
    world.run(50)
    mark(world, "worker-1", "Unknown", world.seconds)
    for each in served:
        each.unready(world.seconds)
    world.run(80)


def revive_the_node(world, *served):
    world.revive("worker-1")
    mark(world, "worker-1", "True", world.seconds)
    for each in served:
        each.ready(world.seconds)
    world.run(120)
    world.skip(500)


def mail_to(smtp, name):
    return [message for message in smtp.messages if message["To"] == f"{name}@example.com"]


def subjects_to(smtp, name):
    return [" ".join(message["Subject"].split()) for message in mail_to(smtp, name)]
