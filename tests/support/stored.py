"""Fill the database as polls do, from `tests.support.builders` objects."""

from functools import partial

from django.utils import timezone

from health.nodes.leases import heartbeat_of
from health.policy import Policy
from health.util.progress import unreported
from store.models import Cluster
from store.polls.claims import Claim
from store.polls.mirror import caught_up
from store.polls.observation import Observation
from store.polls.recording import record_poll
from tests.support.builders import NOW, listed


def store_poll(*items, cluster="prod", server_time=NOW, at=None, policy=None, mirror=None, renews=False, **observed):
    """The cluster holds exactly `items`. `at` is our clock; it need not agree with the cluster's."""
    row, _ = Cluster.objects.get_or_create(name=cluster, demo=False, defaults={"context": cluster})
    updates = {update.kind: update for update in listed(*items)}
    heartbeats = {lease.name: heartbeat_of(lease) for lease in updates.pop("Lease").listed}
    seen = Observation(
        server_time=server_time,
        our_time=at or timezone.now(),
        updates=[update for kind, update in updates.items() if kind not in observed.get("missing", {})],
        heartbeats=heartbeats,
        **observed,
    )
    mirror = caught_up(mirror, row)
    claim = Claim(row)
    record_poll(claim, mirror, seen, policy or Policy(), partial(claim.renew, progress=True) if renews else unreported)
    return mirror
