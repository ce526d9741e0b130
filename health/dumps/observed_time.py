"""When a dump was taken, as far as its contents tell."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from statistics import median_low

from health.dumps.contents import Contents
from health.nodes.leases import Heartbeat, heartbeat_of
from health.objects.event import Event
from health.objects.meta import KubeObject
from health.objects.node import NODE_LEASE_NAMESPACE, Lease, Node
from health.objects.pod import Pod
from health.text.words import format_duration, some_of
from health.util.times import PLAUSIBLE_YEARS

# Kubernetes calls a silent node Unknown within a minute. So one that it doesn't has a Lease no older than that,
# and a status no older than the five minutes between reports more.
LEASE_AGE = timedelta(minutes=1)
STATUS_AGE = timedelta(minutes=6)
# These are renewed at least every ten seconds, so they tell when the Leases were listed.
API_SERVER_LEASES = ("apiserver-", "kube-apiserver-")
CONTROL_PLANE_LEASES = (*API_SERVER_LEASES, "kube-controller-manager", "kube-scheduler")
CONTROL_PLANE_LEASE_AGE = timedelta(seconds=15)
SERVER = ""


def newest_observation(contents: Contents, *, several_files: bool) -> tuple[datetime | None, list[str]]:
    """The time, and notes on what was left out of it. Deadlines don't count, nor do clocks that run ahead."""
    leases = contents.all(Lease).values()
    beats = {lease.name: heartbeat_of(lease) for lease in leases if lease.namespace == NODE_LEASE_NAMESPACE}
    newest: dict[str, datetime] = {}
    for objects in contents.objects.values():
        for obj in objects.values():
            for clock, moment in _times_in(obj):
                if moment and moment.year in PLAUSIBLE_YEARS and (clock not in newest or moment > newest[clock]):
                    newest[clock] = moment
    # Where a Lease shows that its node's clock is off, the server's stamp on it stands in for the node's times.
    skewed = {node for node, beat in beats.items() if beat and beat.skew_seconds}
    ahead = _clocks_ahead(contents, beats, newest.get(SERVER))
    listed_at = leases_listed_at(contents)
    if renewed := max(filter(None, map(_control_plane_renewal, leases)), default=None):
        later = {name for name, beat in beats.items() if beat and beat.at > renewed + CONTROL_PLANE_LEASE_AGE}
        # If it is most nodes, and the API server has no Lease, the control plane's Lease is what has stopped.
        if listed_at or 2 * len(later) <= len(beats):
            ahead |= later
    moment = max([time for clock, time in newest.items() if clock not in ahead and clock not in skewed], default=None)
    notes = [f"the clock of {some_of(ahead)} seems to run ahead, so its times may be off"] if ahead else []
    if not leases and any(map(_is_waiting, contents.all(Pod).values())):
        notes.append("nothing says when the input was saved, so what is stuck may be older than it looks: give --at")
    if several_files and moment and listed_at and moment - listed_at > CONTROL_PLANE_LEASE_AGE:
        # Otherwise a bundle that took a minute to collect would show every node as silent.
        lag = format_duration(moment - listed_at)
        return listed_at, [*notes, f"the Leases were saved {lag} before the newest object, so the time is theirs"]
    return moment, notes


def _is_waiting(pod: Pod) -> bool:
    return pod.is_terminating or pod.status.phase == "Pending"


def leases_listed_at(contents: Contents) -> datetime | None:
    """The others can stop while the cluster goes on, but an API server that answered has renewed its Lease."""
    leases = contents.all(Lease).values()
    renewals = {lease.name: renewed for lease in leases if (renewed := _control_plane_renewal(lease))}
    return max(renewals.values()) if any(name.startswith(API_SERVER_LEASES) for name in renewals) else None


def _control_plane_renewal(lease: Lease) -> datetime | None:
    is_control_planes = lease.namespace == "kube-system" and lease.name.startswith(CONTROL_PLANE_LEASES)
    renewed = lease.spec.renew_time
    return renewed if is_control_planes and renewed and renewed.year in PLAUSIBLE_YEARS else None


def _clocks_ahead(contents: Contents, beats: dict[str, Heartbeat | None], server: datetime | None) -> set[str]:
    """The nodes that claim a time later than most other live nodes, and the server, allow."""
    claims = {name: (beat.at, LEASE_AGE) for name, beat in beats.items() if beat}
    live = set(claims) if not contents.all(Node) else set()
    for node in contents.all(Node).values():
        if (ready := node.condition("Ready")) and ready.status != "Unknown":
            live.add(node.name)
            if ready.last_heartbeat_time:
                claims.setdefault(node.name, (ready.last_heartbeat_time, STATUS_AGE))
    claims = {name: claim for name, claim in claims.items() if claim[0].year in PLAUSIBLE_YEARS}
    bounds = [at + age for name, (at, age) in claims.items() if name in live]
    if not bounds:
        return set()
    latest = max(median_low(bounds), server + LEASE_AGE) if server else median_low(bounds)
    return {name for name, (at, _) in claims.items() if at > latest}


def _times_in(obj: KubeObject) -> Iterator[tuple[str, datetime | None]]:
    """Each with the node on whose clock it was written."""
    metadata = obj.metadata
    yield SERVER, metadata.creation_timestamp
    deadline, grace = metadata.deletion_timestamp, metadata.deletion_grace_period_seconds
    if deadline and grace is not None and deadline.year in PLAUSIBLE_YEARS and 0 <= grace < 10**9:
        yield SERVER, deadline - timedelta(seconds=grace)
    if isinstance(obj, Pod):
        for condition in obj.status.conditions:
            yield obj.node, condition.last_transition_time
        for status in obj.all_statuses:
            state = status.state
            yield obj.node, state.running.started_at if state.running else None
            for ended in (state.terminated, status.last_state.terminated):
                yield obj.node, ended.finished_at if ended else None
    elif isinstance(obj, Node):
        for condition in obj.status.conditions:
            yield obj.name, condition.last_heartbeat_time
            yield SERVER if condition.status == "Unknown" else obj.name, condition.last_transition_time
        yield from ((SERVER, taint.time_added) for taint in obj.spec.taints)
    elif isinstance(obj, Event):
        yield obj.reporting_node, obj.last_seen
    elif isinstance(obj, Lease) and (beat := heartbeat_of(obj)):
        # Other Leases are renewed by pods, on the clock of a node that they don't name.
        if beat.server_stamped or _control_plane_renewal(obj):
            yield SERVER, beat.at
        elif obj.namespace == NODE_LEASE_NAMESPACE:
            yield obj.name, beat.at
