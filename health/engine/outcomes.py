"""How a finding has ended. It has recovered only if what it was about is seen to be well.

A rule falls silent for many other reasons, so its silence proves nothing.
"""

from collections import defaultdict
from collections.abc import Mapping
from datetime import datetime
from functools import cached_property

from health.engine.context import Context
from health.engine.endings import CONFIRM_WITHIN, Ending
from health.engine.ignoring import is_ignored
from health.engine.wellness import Wellness
from health.findings import Finding
from health.objects.meta import Ref
from health.rules.catalogue import RULES, with_checks
from health.state.snapshot import OTHER_PODS


class Outcomes:
    """Of one poll. `still_open` is what it found, by id."""

    def __init__(self, context: Context, still_open: Mapping[str, Finding]) -> None:
        self._context, self._still_open = context, still_open
        self._wellness = Wellness(context)
        self._rules = with_checks(context.policy.checks.values())
        snapshot = context.snapshot
        self._just_ended = [each for key, each in snapshot.open_findings.items() if key not in still_open]
        self._waiting = {
            each.id: (each, ended_at)
            for each, ended_at in snapshot.unconfirmed.values()
            if each.id not in still_open and context.now - ended_at < CONFIRM_WITHIN
        }
        self._known: dict[str, Ending] = {}

    def of_just_ended(self) -> dict[str, Ending]:
        """By id, leaving out those that have recovered."""
        return {each.id: ending for each in self._just_ended if (ending := self._ending_of(each))}

    def now_settled(self) -> dict[str, Ending]:
        """By id, those that ended unconfirmed at an earlier poll, and whose outcome is now known."""
        endings = {each.id: self._ending_of(each) for each, _ in self._waiting.values()}
        return {each_id: ending for each_id, ending in endings.items() if ending is not Ending.UNCONFIRMED}

    def still_unconfirmed(self) -> dict[str, tuple[Finding, datetime]]:
        """As `Snapshot.unconfirmed`."""
        ended = [*self._waiting.values(), *((each, self._context.now) for each in self._just_ended)]
        return {each.id: (each, at) for each, at in ended if self._ending_of(each) is Ending.UNCONFIRMED}

    def _ending_of(self, finding: Finding) -> Ending:
        if finding.id not in self._known:
            # In case its symptoms lead back to it.
            self._known[finding.id] = Ending.UNCONFIRMED
            self._known[finding.id] = self._put_out_of_sight(finding) or self._seen(finding)
        return self._known[finding.id]

    def _put_out_of_sight(self, finding: Finding) -> Ending | None:
        policy, snapshot = self._context.policy, self._context.snapshot
        rule = self._rules.get(finding.rule)
        if rule is None or not policy.is_enabled(finding.rule, finding.namespace):
            return Ending.TURNED_OFF
        if is_ignored(finding, snapshot):
            return Ending.IGNORED
        if finding.kind in snapshot.dropped_kinds:
            return Ending.OUT_OF_SCOPE
        if not policy.watches(finding.namespace) or (rule.needs_every_pod and not snapshot.knows(OTHER_PODS)):
            return Ending.OUT_OF_SCOPE
        # A change that came after it had ended did not end it.
        was_retuned = finding.facts.tuning != policy.tuning_of(finding.rule, finding.ref)
        return Ending.RECONFIGURED if was_retuned and finding.id not in self._waiting else None

    def _seen(self, finding: Finding) -> Ending:
        own = self._wellness.of(finding)
        if own not in (None, Ending.UNCONFIRMED):
            return own
        symptoms = self._symptoms[finding.id]
        # The farthest first, or a long chain would overflow the stack.
        for each in reversed(self._unsettled_below(finding)):
            self._ending_of(each)
        endings = {self._ending_of(each) for each in symptoms}
        if own is None and self._wellness.is_shown_to_work(finding, symptoms, Ending.RECOVERED in endings):
            return Ending.RECOVERED
        if finding.ref in self._in_alarm or finding.workload in self._in_alarm:
            return Ending.SUPERSEDED
        if not endings or Ending.UNCONFIRMED in endings:
            return Ending.UNCONFIRMED
        if Ending.RECOVERED in endings:
            return Ending.BYPASSED if own is None else Ending.UNCONFIRMED
        # What ended all its symptoms, such as the deletion of their workload, has ended it too.
        return min(endings, key=list(Ending).index)

    def _unsettled_below(self, root: Finding) -> list[Finding]:
        below = [root]
        for finding in below:
            below += [each for each in self._symptoms.get(finding.id, ()) if each.id not in self._known]
        return below[1:]

    @cached_property
    def _symptoms(self) -> defaultdict[str | None, list[Finding]]:
        by_root = defaultdict(list)
        for each in (*self._context.snapshot.open_findings.values(), *(each for each, _ in self._waiting.values())):
            if not each.is_past_event:
                by_root[each.caused_by].append(each)
        return by_root

    @cached_property
    def _in_alarm(self) -> set[Ref]:
        alarms = [each for each in self._still_open.values() if each.severity.is_alarm and not each.is_past_event]
        # A user's check takes over from no rule.
        alarms = [each for each in alarms if each.rule in RULES]
        return {ref for each in alarms for ref in (each.ref, each.workload) if ref and ref != self._context.cluster}
