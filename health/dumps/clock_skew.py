"""Find the nodes whose clocks are wrong. kubectl leaves out the server's stamp on a Lease, which would tell."""

from collections import defaultdict
from datetime import datetime, timedelta

from msgspec.structs import replace

from health.dumps.contents import Contents
from health.dumps.observed_time import leases_listed_at
from health.heartbeat import heartbeat_of
from health.node_progress import LEASE_SILENT
from health.objects.event import Event
from health.objects.node import NODE_LEASE_NAMESPACE, FieldManager, Lease, Node
from health.objects.pod import Pod
from health.text import format_duration, some_of

CONTROLLER_LEASE = "kube-system/kube-controller-manager"
# By default the node controller gives up on a silent node within 65 s.
CONTROLLER_PATIENCE = timedelta(seconds=90)
# A live kubelet renews every 10 s.
USUAL_LEASE_AGE = timedelta(seconds=5)
SAME_LAG = timedelta(seconds=12)


def stamp_skewed_leases(contents: Contents, at: datetime) -> list[str]:
    """Give their Leases the stamp that the server must have put on them, and say so."""
    leases, nodes = contents.objects.get("Lease", {}), contents.objects.get("Node", {})
    listed_at = leases_listed_at(contents) or at
    stamp, watched = listed_at - USUAL_LEASE_AGE, _controllers_term(contents)
    lags: dict[str, list[timedelta]] | None = None
    skews = []
    for key, lease in leases.items():
        if not isinstance(lease, Lease) or lease.namespace != NODE_LEASE_NAMESPACE:
            continue
        beat, node = heartbeat_of(lease), nodes.get(lease.name)
        if beat is None or beat.server_stamped or not isinstance(node, Node) or node.ready_status == "Unknown":
            continue
        is_ahead, is_behind = beat.at - max(at, listed_at) > LEASE_SILENT, False
        if max(at, listed_at) - beat.at > LEASE_SILENT:
            lags = _clock_lags(contents) if lags is None else lags
            is_tolerated = watched is not None and watched[1] - max(beat.at, watched[0]) > CONTROLLER_PATIENCE
            is_explained = any(abs(stamp - beat.at - lag) <= SAME_LAG for lag in lags.get(node.name, ()))
            is_behind = is_explained or (is_tolerated and not _reports_without_lease(node, beat.at))
        if is_ahead or is_behind:
            leases[key] = replace(lease, metadata=replace(lease.metadata, managed_fields=(FieldManager(stamp),)))
            skews.append(f"{node.name} ({format_duration(beat.at - stamp)} {'ahead' if is_ahead else 'behind'})")
    return [f"the clock seems wrong on {some_of(skews)}: taken as alive, with times corrected"] if skews else []


def _controllers_term(contents: Contents) -> tuple[datetime, datetime] | None:
    """From when to when the node controller has been at work. A new leader starts its timers afresh."""
    lease = contents.objects.get("Lease", {}).get(CONTROLLER_LEASE)
    if not isinstance(lease, Lease) or lease.spec.renew_time is None:
        return None
    renewed = lease.spec.renew_time
    return lease.spec.acquire_time or datetime.min.replace(tzinfo=renewed.tzinfo), renewed


def _reports_without_lease(node: Node, renewed: datetime) -> bool:
    """The controller also accepts status reports, and these are on the same clock as the Lease."""
    ready = node.condition("Ready")
    reported = ready.last_heartbeat_time if ready else None
    return reported is not None and reported - renewed > LEASE_SILENT


def _clock_lags(contents: Contents) -> dict[str, list[timedelta]]:
    """By node, how far it dated things before the API server did."""
    lags = defaultdict(list)
    for objects in contents.objects.values():
        for obj in objects.values():
            if isinstance(obj, Node):
                claims = [(obj.name, condition.last_transition_time) for condition in obj.status.conditions]
            elif isinstance(obj, Pod) and not obj.is_mirror:
                claims = [(obj.node, obj.status.start_time)]
            # A repeated event can be written long after it first happened.
            elif isinstance(obj, Event) and obj.occurrences == 1:
                claims = [(obj.reporting_node, obj.first_seen)]
            else:
                continue
            created = obj.metadata.creation_timestamp
            for node, claimed in claims:
                if created and claimed and created - claimed > LEASE_SILENT - SAME_LAG:
                    lags[node].append(created - claimed)
    return lags
