"""Whether kubelets may have been unable to renew their Leases since the poll before."""

from collections.abc import Mapping
from datetime import datetime, timedelta

from health.nodes.leases import Heartbeat
from store.models import Cluster
from store.polls.mirror import Mirror
from store.polls.observation import Observation

# A kubelet renews every 10 s.
ON_TIME = timedelta(seconds=15)


def was_api_away(cluster: Cluster, mirror: Mirror, seen: Observation, gap: str) -> bool:
    """Ask before `seen` is laid over the mirror. A 403 shows that the API server is up."""
    if mirror.server_time is None or not (gap or cluster.error_cause not in ("", "forbidden")):
        return False
    # Each outage gives kubelets a grace period. If a flaky link counted as one, it would hide a dead node for good.
    before = _on_time(mirror.snapshot.heartbeats, mirror.server_time) & seen.heartbeats.keys()
    is_telling = bool(before) and 2 * len(before) >= len(seen.heartbeats)
    return not (is_telling and before <= _on_time(seen.heartbeats, seen.server_time))


def _on_time(heartbeats: Mapping[str, Heartbeat], now: datetime) -> set[str]:
    return {name for name, beat in heartbeats.items() if now - beat.at <= ON_TIME}
