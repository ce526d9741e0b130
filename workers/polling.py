"""Poll one cluster: claim it, read what changed, store it."""

import logging
import threading
from concurrent.futures import wait
from dataclasses import dataclass, field
from datetime import timedelta
from functools import partial

from django.db import connection as database
from django.utils import timezone

from alerts.liveness.outbound_ping import ping_after_good_poll
from health.nodes.kubelet_liveness import NodeDownThresholds
from health.policy import Policy
from store.config import Config
from store.polls.blindness import review_blindness
from store.polls.claims import Claim, ClaimLostError
from store.polls.mirror import Mirror, caught_up
from store.polls.observation import LastPoll, Observation
from store.polls.recording import record_poll
from workers.client.errors import ClusterError
from workers.database_connections import connection_lent_out
from workers.reading.recognition import AnotherClusterError
from workers.session import Session
from workers.targets import Target
from workers.threads import SideBySide

logger = logging.getLogger(__name__)

_MISSED_A_RENEWAL = timedelta(seconds=15)
_TIME_OF_A_POLL = timedelta(seconds=1.5)


@dataclass
class Poller:
    """One for each cluster in each worker process."""

    session: Session = field(default_factory=Session)
    mirror: Mirror | None = None
    busy: threading.Lock = field(default_factory=threading.Lock)

    def poll(self, cluster_id: int, target: Target, config: Config, turn: str | None = None) -> bool:
        """Whether a poll was stored. It does nothing if the cluster is being polled already, here or elsewhere."""
        if not self.busy.acquire(blocking=False):
            return False
        try:
            claim = Claim.take(cluster_id, turn)
            stored = claim is not None and self._poll(claim, target, config)
        finally:
            self.busy.release()
        if claim and (claim.cluster.failures or claim.cluster.overdue_since or not stored):
            review_blindness(config, timezone.now(), cluster_id)
        if stored:
            ping_after_good_poll()
        return stored

    def seconds_until_a_lease_is_stale(self, config: Config) -> float | None:
        """From the last poll, for the kubelets that had missed a renewal then. None if the next poll is soon enough."""
        if not (mirror := self.mirror) or (now := mirror.server_time) is None:
            return None
        policy = config.policy_for(mirror.snapshot.cluster)
        limit = NodeDownThresholds.configured(policy.thresholds(NodeDownThresholds.rule)).lease_silent
        ages = (now - beat.at for name, beat in mirror.snapshot.heartbeats.items() if name in mirror.snapshot.nodes)
        left = min((limit - age for age in ages if _MISSED_A_RENEWAL < age <= limit), default=config.poll_interval)
        return left.total_seconds() if left < config.poll_interval - _TIME_OF_A_POLL else None

    def _poll(self, claim: Claim, target: Target, config: Config) -> bool:
        cluster, policy = claim.cluster, config.policy_for(claim.cluster.name)
        # Held back until the poll is stored: after an error it may be ahead of the database.
        earlier, self.mirror = self.mirror, None
        # Loading or diagnosing a large cluster outlasts a claim, which two workers would pass back and forth.
        keep_claim = partial(claim.renew, progress=True)
        try:
            mirror = caught_up(earlier, cluster, keep_claim)
            try:
                seen = self._observe(claim, target, mirror, policy)
            except ClusterError as error:
                self.mirror = mirror
                if str(error) != cluster.error:
                    logger.warning("%s: %s", cluster.name, error)
                stranger = str(error.found) if isinstance(error, AnotherClusterError) else ""
                claim.fail(error.cause, str(error), error.retry_after, stranger)
                return False
            record_poll(claim, mirror, seen, policy, keep_claim, config.poll_interval)
        except ClaimLostError:
            logger.info("%s: another worker took over the poll", cluster.name)
            return False
        except Exception as error:
            logger.exception("%s: the poll could not be stored", cluster.name)
            database.close_if_unusable_or_obsolete()
            claim.fail("not-polled", f"The poll could not be stored: {type(error).__name__}: {error}")
            return False
        self.mirror = mirror
        if cluster.polled_at is None or (cluster.failures and not seen.refusal):
            logger.info(
                "%s: watching %d nodes and %d pods", cluster.name, len(mirror.snapshot.nodes), len(mirror.snapshot.pods)
            )
        return True

    def _observe(self, claim: Claim, target: Target, mirror: Mirror, policy: Policy) -> Observation:
        """Reads on another thread, so that this one can keep the claim however long a request takes."""
        last, pages = LastPoll.of(claim.cluster, mirror.memory), 0
        with connection_lent_out(), SideBySide() as pool:
            reading = pool.submit(self.session.observe, target, mirror.snapshot, last, policy)
            while wait([reading], timeout=1).not_done:
                if claim.renew(progress=self.session.pages_read() > pages):
                    pages = self.session.pages_read()
        return reading.result()
