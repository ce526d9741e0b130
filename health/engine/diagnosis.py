"""Run the rules over a snapshot."""

from collections.abc import Container, Sequence
from datetime import datetime
from functools import cached_property
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from health.blind_spots import blind_spots
from health.downtime.ledger import Ledger
from health.downtime.spells import Downtime
from health.engine.context import Context
from health.engine.endings import Ending
from health.engine.finding_index import FindingIndex
from health.engine.grouping import form_groups
from health.engine.impact import add_impact
from health.engine.judging import Judging
from health.engine.linking import choose_roots
from health.engine.outcomes import Outcomes
from health.engine.rule import Rule
from health.engine.symptom_throttle import STORM, SymptomThrottle
from health.engine.teams import name_teams
from health.findings import Finding
from health.nodes.kubelet_liveness import silent_nodes
from health.objects.meta import Ref
from health.policy import Policy
from health.rules.catalogue import rules_for
from health.state.snapshot import Snapshot
from health.util.progress import OnProgress, unreported


class Diagnosis(Struct, frozen=True, dict=True):
    found: FindingIndex
    not_checked: list[str]
    silent_nodes: set[str]
    # The part of `not_checked` that comes from costly rules. It still holds at the polls that skip them.
    advice_notes: list[str]
    downtime: Downtime
    # By id, the findings that were open before and have ended without a recovery.
    endings: dict[str, Ending] = {}
    # By id, the findings that had ended unconfirmed, and whose outcome is now known.
    settled: dict[str, Ending] = {}
    # The next `Snapshot.unconfirmed`.
    unconfirmed: dict[str, tuple[Finding, datetime]] = {}

    @cached_property
    def findings(self) -> list[Finding]:
        """Worst first."""
        return sorted(self.found.by_id.values(), key=lambda f: (-f.severity.rank, f.since, f.rule, f.namespace, f.name))


def diagnose(
    snapshot: Snapshot,
    now: datetime,
    policy: Policy,
    *,
    skip_costly: bool = False,
    changed: Container[Ref] | None = None,
    on_progress: OnProgress = unreported,
    rules: Sequence[Rule[Any]] | None = None,
) -> Diagnosis:
    """All that is open now, including earlier findings that the data can neither confirm nor clear.

    `changed` holds the objects that changed since the diagnosis before, and allows the `SymptomThrottle`. `rules`
    are by default those that the policy leaves on; with others, no finding is given an ending.
    """
    is_partial = rules is not None
    rules = rules_for(policy) if rules is None else rules
    is_storm = changed is not None and len(snapshot.open_findings) > STORM
    for is_trusting in (True, False):
        context = Context(snapshot, now, policy)
        throttle = SymptomThrottle(context, changed or (), is_trusting=is_trusting) if is_storm else None
        judging = Judging(context, throttle, on_progress)
        advice_notes = judging.apply_all(rules, skip_costly=skip_costly)
        if not (throttle and throttle.has_trusted_wrongly()):
            break
        context.close()
    roots = choose_roots(context, judging.clues, {rule.id: rule.layer for rule in rules})
    advice_rules = {rule.id for rule in rules if rule.costly}
    form_groups(snapshot.cluster, context.found, roots, advice_rules)
    downtime = Ledger(context).carry_on()
    add_impact(downtime, context)
    name_teams(context)
    silent = silent_nodes(context) & snapshot.nodes.keys()
    not_checked = [*blind_spots(snapshot, rules), *context.not_checked]
    diagnosis = Diagnosis(context.found, not_checked, silent, advice_notes, downtime)
    if not is_partial:
        outcomes = Outcomes(context, context.found.by_id)
        diagnosis = replace(
            diagnosis,
            endings=outcomes.of_just_ended(),
            settled=outcomes.now_settled(),
            unconfirmed=outcomes.still_unconfirmed(),
        )
    context.close()
    return diagnosis
