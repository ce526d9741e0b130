"""Which incident a workload's shortfall belongs to. At any one time there is at most one."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterator
from datetime import datetime, timedelta
from functools import cached_property

from health.dependencies.onsets import onset_of
from health.downtime.away_nodes import workloads_on
from health.downtime.spells import Spell
from health.engine.context import Context
from health.engine.troubles import POD_TROUBLES, Trouble
from health.findings import Finding, workload_key
from health.objects.meta import Ref
from health.pods.candidates import pod_in

_OF_A_NODE = (Trouble.KUBELET_AWAY, Trouble.MARKED_AS_OFF)
_OF_A_WORKLOAD = (Trouble.CANNOT_CREATE_PODS, Trouble.BAD_ROLLOUT)
_OF_A_POD = {*POD_TROUBLES, Trouble.EVICTED}
_COMES_AND_GOES = (Trouble.CONTAINER_FAILS, Trouble.PROBE_FAILS)
# How much the date of an eviction, or of the start of a crash loop, may be off from that of the loss.
_LEEWAY = timedelta(minutes=1)
# Two accounts of one loss can differ by this much.
SAME_LOSS = timedelta(seconds=5)


class Blame:
    """Of one poll. `context.found` must have their groups."""

    def __init__(self, away_nodes: Container[str], context: Context) -> None:
        self._away, self._context = away_nodes, context

    def finding_for(self, spell: Spell) -> Finding | None:
        """One whose group has an alarm in it."""
        suspects = (each for each in self._suspects(spell) if each.severity.is_alarm or each.group in self._incidents)
        return next((each for each in suspects if spell.end is None or each.since <= spell.end), None)

    def is_new(self, group: str) -> bool:
        """It had no alarm at the poll before, or that poll was long ago, so it may be another incident by now."""
        context = self._context
        return group not in self._earlier_incidents or context.snapshot.history.watched_since == context.now

    def first_loss(self, spell: Spell, tie: Finding) -> datetime:
        """From when `tie` explains it. What was lost before then is not that finding's doing."""
        if tie.kind == "Node":
            return min(spell.start, tie.since - SAME_LOSS)
        # A pod is back for a moment after each of its first crashes, before it is known to be in a loop.
        failing = (each for each in self._of_pods.get(spell.subject, ()) if each.trouble in _COMES_AND_GOES)
        pods = (pod_in(each, self._context.snapshot) for each in failing if each.group == tie.group)
        onsets = [onset - _LEEWAY for pod in pods if pod and (onset := onset_of(pod, self._context))]
        return min([spell.start if onsets and tie.kind == "Pod" else min(spell.outage, spell.start), *onsets])

    def _suspects(self, spell: Spell) -> Iterator[Finding]:
        own = self._about(spell.subject, Trouble.DOES_NOT_SERVE)
        # Its own finding may not know yet of a node that has just fallen silent, or may name an earlier one.
        if own and not self._is_stranded(spell):
            yield from (finding for finding in own if finding.is_outage == (not spell.available))
        yield from self._about(Ref("Node", "", spell.node), *_OF_A_NODE)
        yield from own
        if spell.subject.kind != "Node":
            yield from self._on_its_pods(spell)
            yield from self._about(spell.subject, *_OF_A_WORKLOAD)

    def _is_stranded(self, spell: Spell) -> bool:
        return spell.node in self._away and spell.subject in workloads_on(spell.node, self._context)

    def _about(self, subject: Ref, *troubles: Trouble) -> list[Finding]:
        return [finding for trouble in troubles if (finding := self._context.found.get(trouble, subject))]

    def _on_its_pods(self, spell: Spell) -> list[Finding]:
        """Those of the group that most are in come first."""
        telling = []
        for finding in self._of_pods.get(spell.subject, ()):
            if finding.is_past_event:
                is_telling = finding.node == spell.node and finding.since >= spell.outage - _LEEWAY
            elif spell.end:
                is_telling = finding.node == spell.node and finding.trouble in _COMES_AND_GOES
            else:
                pod = pod_in(finding, self._context.snapshot)
                # A pod that is stuck on its way out has long been replaced, unless its name is needed.
                is_telling = pod is not None and not pod.is_serving and (pod.is_stateful or not pod.is_terminating)
            telling += [finding] if is_telling else []
        votes = Counter(finding.group for finding in telling)
        return sorted(telling, key=lambda finding: (finding.group != spell.group, -votes[finding.group], finding.id))

    @cached_property
    def _earlier_incidents(self) -> set[str]:
        return {each.group for each in self._context.snapshot.open_findings.values() if each.severity.is_alarm}

    @cached_property
    def _incidents(self) -> set[str]:
        return {each.group for each in self._context.found.by_id.values() if each.severity.is_alarm}

    @cached_property
    def _of_pods(self) -> dict[Ref, list[Finding]]:
        by_workload = defaultdict(list)
        for finding in self._context.found.by_id.values():
            if finding.trouble in _OF_A_POD:
                by_workload[workload_key(finding)].append(finding)
        return by_workload
