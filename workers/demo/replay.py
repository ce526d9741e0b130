"""Store each recording as a demo cluster, shifted so that its worst moment is now."""

from datetime import UTC, datetime, timedelta

from django.db import transaction

from alerts.cycle import follow_without_sending
from health.nodes.leases import heartbeat_of
from health.objects.node import NODE_LEASE_NAMESPACE, Lease
from health.policy import Policy
from health.state.absorb import Change, KindUpdate
from health.state.snapshot import Snapshot
from store.models import Cluster
from store.polls.claims import Claim
from store.polls.mirror import caught_up
from store.polls.observation import Observation
from store.polls.recording import record_poll
from workers.demo.recordings import as_updates, logs_in, read_recording, readings_in, scenario_names

# These recordings go on to a recovery, which would leave nothing open to look at.
STOP_AT = {
    "changes": datetime(2026, 12, 25, 16, 24, 4, tzinfo=UTC),
    "filling": datetime(2026, 12, 25, 16, 32, 57, tzinfo=UTC),
    "graceful-shutdown": datetime(2026, 12, 25, 5, 48, 8, tzinfo=UTC),
    "node-loss": datetime(2026, 12, 25, 5, 43, 45, tzinfo=UTC),
    "runtime-frozen": datetime(2026, 12, 25, 5, 55, 44, tzinfo=UTC),
    "scale-down": datetime(2026, 12, 25, 5, 31, 27, tzinfo=UTC),
    "terminations": datetime(2026, 12, 25, 5, 29, 51, tzinfo=UTC),
}


@transaction.atomic
def replay_demo(now: datetime, scenarios: list[str] | None = None) -> None:
    Cluster.objects.filter(demo=True).delete()
    for scenario in scenarios or scenario_names():
        end = STOP_AT.get(scenario) or max(read_recording(scenario))
        replay_scenario(scenario, now.replace(microsecond=0) - end, until=now)


def replay_scenario(scenario: str, shift: timedelta, until: datetime) -> Cluster:
    captures = {at: items for at, items in read_recording(scenario, shift).items() if at <= until}
    cluster = Cluster.objects.create(name=scenario, context=scenario, demo=True, watched_since=min(captures))
    mirror = None
    for at, items in captures.items():
        updates = {update.kind: update for update in as_updates(items)}
        leases = [obj for obj in updates.pop("Lease").listed or () if isinstance(obj, Lease)]
        beats = {lease.name: heartbeat_of(lease) for lease in leases if lease.namespace == NODE_LEASE_NAMESPACE}
        mirror = caught_up(mirror, cluster)
        seen = Observation(
            server_time=at,
            our_time=at,
            updates=[_departures(mirror.snapshot, updates["Pod"]), *updates.values()],
            heartbeats={name: beat for name, beat in beats.items() if beat},
            readings=readings_in(items),
            logs=logs_in(items),
        )
        record_poll(Claim(cluster), mirror, seen, Policy())
        cluster.refresh_from_db()
        follow_without_sending(cluster, at)
    return cluster


def _departures(snapshot: Snapshot, pods: KindUpdate) -> KindUpdate:
    """What a watch would have told. Only such a deletion is timed."""
    remaining = {pod.uid for pod in pods.listed or ()}
    gone = [pod for pod in snapshot.pods.values() if pod.uid not in remaining]
    return KindUpdate("Pod", changes=[Change(pod, deleted=True) for pod in gone])
