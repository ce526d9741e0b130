"""The second step of a poll: work out what it means. No database, network or clock."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from msgspec.structs import replace

from health.engine.diagnosis import Diagnosis, diagnose
from health.engine.endings import Ending
from health.findings import Finding
from health.objects.meta import Ref
from health.policy import Policy
from health.rules.catalogue import rules_for
from health.state.snapshot import Snapshot
from health.usage.survey import settings_groups
from health.util.progress import OnProgress, unreported
from store.bulk import Row
from store.models import Cluster
from store.our_clock import age_of
from store.polls.merging import Merged
from store.polls.mirror import Mirror
from store.polls.usage import usage_rows

ADVICE_INTERVAL = timedelta(minutes=5)
# Below this many pods the costly rules take only moments, so they run at every poll.
SMALL_CLUSTER = 500
# They need no other rule's findings.
_ROOT_RULES = ("mass-heartbeat-loss", "node-down", "shutdown-taint")


@dataclass(frozen=True, slots=True, kw_only=True)
class Evaluation:
    diagnosis: Diagnosis
    not_checked: list[str]
    advice_refreshed_at: datetime | None
    usage_rows: Sequence[Row] = ()


def new_roots(snapshot: Snapshot, now: datetime, policy: Policy, on_progress: OnProgress) -> list[Finding]:
    """The new findings on dead nodes, which take only moments."""
    rules = [rule for rule in rules_for(policy) if rule.id in _ROOT_RULES]
    roots = diagnose(snapshot, now, policy, rules=rules, on_progress=on_progress).findings
    return [root for root in roots if root.id not in snapshot.open_findings]


def evaluate(
    cluster: Cluster, mirror: Mirror, merged: Merged, policy: Policy, on_progress: OnProgress = unreported
) -> Evaluation:
    snapshot, memory = mirror.snapshot, mirror.memory
    seen, delta, predecessor = merged.seen, merged.delta, merged.predecessor
    is_advice_fresh = age_of(cluster.advice_refreshed_at, seen.our_time) < ADVICE_INTERVAL and not delta.reread
    skip_costly = is_advice_fresh and not predecessor and len(snapshot.pods) >= SMALL_CLUSTER
    changed = (
        {*delta.current, *(Ref("Pod", *key.split("/", 1)) for key, _ in seen.logs)} if seen.logs else delta.current
    )
    if predecessor:
        diagnosis = _diagnose_successor(snapshot, predecessor, seen.server_time, policy, on_progress)
    else:
        diagnosis = diagnose(
            snapshot, seen.server_time, policy, skip_costly=skip_costly, changed=changed, on_progress=on_progress
        )
    memory.away_nodes = diagnosis.downtime.away_nodes
    if not skip_costly:
        memory.advice_notes = diagnosis.advice_notes
        memory.settings_groups = settings_groups(snapshot)
    return Evaluation(
        diagnosis=diagnosis,
        not_checked=list(dict.fromkeys([*diagnosis.not_checked, *seen.notes, *memory.advice_notes])),
        advice_refreshed_at=cluster.advice_refreshed_at if skip_costly else seen.our_time,
        usage_rows=usage_rows(mirror, seen.our_time) if seen.readings else (),
    )


def _diagnose_successor(
    snapshot: Snapshot, predecessor: Snapshot, now: datetime, policy: Policy, on_progress: OnProgress
) -> Diagnosis:
    """The rules are not shown the earlier findings. They would keep some open, which would then seem to recover."""
    diagnosis = diagnose(snapshot, now, policy, on_progress=on_progress)
    # Storing compares with these.
    snapshot.findings = predecessor.findings
    return replace(
        diagnosis,
        endings=dict.fromkeys(snapshot.open_findings.keys() - diagnosis.found.by_id.keys(), Ending.CLUSTER_REPLACED),
        settled=dict.fromkeys(predecessor.unconfirmed, Ending.CLUSTER_REPLACED),
    )
