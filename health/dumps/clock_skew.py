"""Find the nodes whose clocks are wrong. kubectl leaves out the server's stamp on a Lease, which would tell."""

from datetime import datetime, timedelta
from typing import NamedTuple

from msgspec.structs import replace

from health.dumps.clock_readings import HARMLESS_LAG, ClockReading, clock_readings, newest_sound
from health.dumps.contents import Contents
from health.dumps.observed_time import leases_listed_at
from health.nodes.leases import heartbeat_of
from health.nodes.outage_stages import LEASE_SILENT
from health.objects.node import NODE_LEASE_NAMESPACE, FieldManager, Lease, Node
from health.text.words import format_duration, some_of

CONTROLLER_LEASE = "kube-system/kube-controller-manager"
# By default the node controller gives up on a silent node after this, and within 65 s.
USUAL_GRACE = timedelta(seconds=50)
USUAL_PATIENCE = timedelta(seconds=90)
# OpenShift's slowest latency profile makes it wait five minutes.
LONGEST_PATIENCE = timedelta(minutes=6)
# A live kubelet renews every 10 s.
USUAL_LEASE_AGE = timedelta(seconds=5)
# The clock may have been set since an older reading.
READING_HOLDS = timedelta(hours=1)


class Suspect(NamedTuple):
    """A node that Kubernetes has given up on, or whose Lease is too old or from the future."""

    node: Node
    lease: Lease
    claimed: datetime


def stamp_skewed_leases(contents: Contents, at: datetime) -> list[str]:
    """Give their Leases the stamp that the server must have put on them, and say so."""
    leases = contents.objects.get("Lease", {})
    controller = contents.all(Lease).get(CONTROLLER_LEASE)
    listed_at = leases_listed_at(contents) or max(at, (controller.spec.renew_time if controller else None) or at)
    suspects = _suspects(contents, max(at, listed_at))
    readings = clock_readings(contents, suspects) if suspects else {}
    skews = []
    for name, suspect in suspects.items():
        lease, claimed = suspect.lease, suspect.claimed
        reading = newest_sound(readings.get(name, []), claimed)
        stamp = _true_renewal(suspect, reading, controller, listed_at)
        if stamp and _may_be_dead(suspect, reading, stamp):
            leases[lease.key] = replace(lease, clock_in_doubt=True)
        elif stamp:
            leases[lease.key] = replace(lease, metadata=replace(lease.metadata, managed_fields=(FieldManager(stamp),)))
            skews.append(f"{name} ({format_duration(claimed - stamp)} {'ahead' if claimed > stamp else 'behind'})")
    if not skews:
        return []
    return [
        f"the clock seems wrong on {some_of(skews)}, so times from there are estimates and a failure in the last "
        "minute may not show: save the dump with --show-managed-fields to be sure"
    ]


def _suspects(contents: Contents, now: datetime) -> dict[str, Suspect]:
    nodes, suspects = contents.all(Node), {}
    for lease in contents.all(Lease).values():
        if lease.namespace != NODE_LEASE_NAMESPACE:
            continue
        beat, node = heartbeat_of(lease), nodes.get(lease.name)
        if beat is None or beat.server_stamped or node is None:
            continue
        if node.ready_status == "Unknown" or abs(now - beat.at) > LEASE_SILENT + beat.extra_wait:
            suspects[node.name] = Suspect(node, lease, beat.at)
    return suspects


def _true_renewal(
    suspect: Suspect, reading: ClockReading | None, controller: Lease | None, listed_at: datetime
) -> datetime | None:
    """When the Lease was renewed by the server's clock. None if the time that it claims is to be believed."""
    claimed, just_now = suspect.claimed, listed_at - USUAL_LEASE_AGE
    # A reading that would put the renewal in the future is from before the clock was set.
    lag = reading.lag if reading and reading.is_wrong and reading.lag <= listed_at - claimed + HARMLESS_LAG else None
    if (ready := suspect.node.condition("Ready")) and ready.status == "Unknown":
        return _renewal_of_a_lost_node(claimed, lag, ready.last_transition_time or listed_at, listed_at)
    measured = claimed + lag if lag and reading and listed_at - reading.at <= READING_HOLDS else None
    if measured is None and claimed > listed_at:
        return just_now
    if measured is None and _reports_without_lease(suspect, listed_at):
        return None
    patience = USUAL_PATIENCE if lag or _was_set_back(suspect, reading) else LONGEST_PATIENCE
    if _tolerated_for(controller, measured or claimed, listed_at) > patience:
        return just_now
    return measured and min(measured, listed_at)


def _may_be_dead(suspect: Suspect, reading: ClockReading | None, stamp: datetime) -> bool:
    """Nothing shows a slow clock but that the node is still Ready, which a stalled node controller explains too."""
    is_shown = (reading is not None and reading.is_wrong) or _was_set_back(suspect, reading)
    return suspect.node.ready_status == "True" and suspect.claimed < stamp and not is_shown


def _renewal_of_a_lost_node(
    claimed: datetime, lag: timedelta | None, lost_at: datetime, listed_at: datetime
) -> datetime | None:
    """A fast clock must not make it look as if it were back."""
    if lag and claimed + lag < lost_at:
        return claimed + lag
    return lost_at - USUAL_GRACE if claimed - listed_at > HARMLESS_LAG else None


def _tolerated_for(controller: Lease | None, silent_since: datetime, listed_at: datetime) -> timedelta:
    """How long the node controller would have watched that silence without objecting."""
    renewed = controller.spec.renew_time if controller else None
    # One that has stopped says nothing about what has died since. A new leader starts its timers afresh.
    if controller is None or renewed is None or listed_at - renewed > LEASE_SILENT:
        return timedelta()
    return renewed - max(silent_since, controller.spec.acquire_time or silent_since)


def _was_set_back(suspect: Suspect, reading: ClockReading | None) -> bool:
    """A dead node's Lease is the last thing it wrote."""
    ready = suspect.node.condition("Ready")
    written = [suspect.lease.metadata.creation_timestamp, ready and ready.last_heartbeat_time, reading and reading.at]
    return any(moment and moment - suspect.claimed > LEASE_SILENT for moment in written)


def _reports_without_lease(suspect: Suspect, listed_at: datetime) -> bool:
    """The controller also accepts status reports. Unless they are frequent, such a node keeps leaving Ready."""
    ready, created = suspect.node.condition("Ready"), suspect.lease.metadata.creation_timestamp
    reported = ready.last_heartbeat_time if ready else None
    if ready is None or reported is None or reported - suspect.claimed <= LEASE_SILENT:
        return False
    if created and created > suspect.claimed:
        return False
    return listed_at - reported <= LEASE_SILENT or (ready.last_transition_time or suspect.claimed) > suspect.claimed
