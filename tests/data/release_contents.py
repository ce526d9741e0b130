"""What goes into a release's database, all of it through the product's own code."""

from datetime import timedelta

from django.contrib.auth.models import User
from django.test import Client
from django.urls import reverse
from django.utils import timezone

from alerts.acknowledgements import acknowledge
from alerts.deciding.matching import Matchers
from alerts.models import IncidentRecord
from alerts.notes import add_note
from alerts.queries import visible_incidents
from alerts.silences import draft_silence, start_silence
from health.policy import Policy
from health.state.absorb import Change, KindUpdate
from health.usage.readings import METRICS_API, KubeletConfig, NodeReadings, NodeUsage, ProbeCounter, Usage
from store.accounts.sign_in_links import create_sign_in_secret
from store.accounts.tokens import create_token
from store.accounts.viewer import viewer_of_user
from store.models import Cluster, FindingVersion, Role
from store.models.findings import OPEN
from store.models.versions import CURRENT
from store.polls.claims import Claim
from store.polls.observation import Observation
from store.polls.placement import place_clusters, take_slot
from store.polls.recording import record_poll
from store.queries.viewpoint import Viewpoint
from tests.accounts.people import person
from tests.support.alerting import World, failing_pod
from tests.support.builders import NOW, ago, lease, node, pod, typed
from tests.support.outages import mark
from tests.support.stored import store_poll
from tests.support.teams import lose_a_node, namespace
from workers.demo.replay import replay_demo

PASSWORD = "only-for-the-release-database"


def fill(config_file):
    """Returns the credentials, which open nothing but this database."""
    replay_demo(timezone.now())
    _watch_a_cluster(config_file)
    _record_usage_and_a_termination()
    take_slot()
    place_clusters()
    now = timezone.now()
    admin = _sign_in("admin")
    viewer = viewer_of_user(admin)
    start_silence(
        draft_silence(viewer, Matchers(cluster="prod", namespace="batch"), now, duration="2h", reason="Übung ✓")
    )
    weekly = {"days": "sat", "from": "22:00", "to": "04:00", "zone": "Europe/Berlin"}
    start_silence(
        draft_silence(viewer, Matchers(namespace="batch"), now, duration="90d", hours=weekly, reason="Patching")
    )
    acknowledge(IncidentRecord.objects.filter(ended_at=None).first(), viewer, now, "Looking at it")
    add_note(IncidentRecord.objects.filter(ended_at=None).first(), viewer, now, "Rolled back")
    create_token("limited", admin.username, Role.VIEWER, ["prod"], now + timedelta(days=30), namespaces=["shop-*"])
    create_token("team", admin.username, Role.OPERATOR, teams=["shop"])
    return {
        "token": create_token("release", admin.username, Role.OPERATOR),
        "user": admin.username,
        "password": PASSWORD,
    }


def open_findings():
    findings = FindingVersion.objects.filter(CURRENT, OPEN).select_related("cluster")
    lines = {"demo": [], "watched": []}
    for f in findings:
        lines["demo" if f.cluster.demo else "watched"].append(
            f"{f.cluster.name} {f.finding_id} {f.rule} {f.cause} {f.name}"
        )
    return {which: sorted(each) for which, each in lines.items()}


def _watch_a_cluster(config_file):
    """The demo mails nothing, so incidents and the outbox need a watched cluster."""
    world = World(config_file)
    world.clock_error = (timezone.now() - NOW).total_seconds() - 1200
    names = world.add_nodes(4)
    _share_an_incident_with_a_team(world)
    world.put(failing_pod("web-1"))
    world.run(60)
    world.kill(names[-1])
    world.remove("web-1")
    # A pause in the polls leaves a gap.
    world.skip(120)
    world.run(180)


def _share_an_incident_with_a_team(world):
    world.configure(routes=[{"name": "teams", "to": "{team}@example.com"}])
    world.put(namespace("shop", "shop", "critical"))
    served = lose_a_node(world)
    member = viewer_of_user(person("ann", "operator", teams=["shop"]))
    theirs = visible_incidents(Viewpoint(member, None, ["prod"])).get()
    acknowledge(theirs, member, world.clock(), "Moving it")
    add_note(theirs, member, world.clock(), "Do not roll back", notify=True)
    world.revive("worker-1")
    mark(world, "worker-1", "True", world.seconds)
    for each in served:
        each.ready(world.seconds)
    world.run(200)
    world.remove("cart", "cart-0", "ledger", "ledger-0")
    world.configure()


def _record_usage_and_a_termination():
    """Neither is in the recordings: one needs a metrics API, the other a watch."""
    leaving = pod(metadata={"deletionTimestamp": ago(-20), "deletionGracePeriodSeconds": 30})
    mirror = store_poll(node("worker-1"), lease("worker-1"), leaving, cluster="staging")
    usage = NodeUsage(METRICS_API, NOW, Usage(2**33, 1500), pods={"shop/web-1": Usage(2**20, 5)})
    counters = (ProbeCounter("uid", "app", "readiness", 3),)
    seen = Observation(
        server_time=NOW,
        our_time=timezone.now(),
        updates=[KindUpdate("Pod", changes=[Change(typed(leaving), deleted=True)])],
        heartbeats=mirror.snapshot.heartbeats,
        cursors={"Pod": "42"},
        readings={"worker-1": NodeReadings(usage, KubeletConfig(kube_reserved={"cpu": "80m"}), counters)},
    )
    record_poll(Claim(Cluster.objects.get(name="staging")), mirror, seen, Policy())


def _sign_in(username):
    """Leaves a user, an unused link, a session, and the traces of a good and a bad sign-in."""
    create_sign_in_secret(username)
    user = User.objects.get(username=username)
    user.set_password(PASSWORD)
    user.save()
    client = Client(headers={"host": "localhost"})
    client.post(reverse("sign-in"), {"username": "nobody", "password": "wrong"})
    assert client.post(reverse("sign-in"), {"username": username, "password": PASSWORD}).status_code == 302
    return user
