"""Which incident a workload's shortfall belongs to. At any one time there is at most one."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from datetime import timedelta
from functools import cached_property

from health.downtime.spells import Spell
from health.downtime.turns import serves
from health.engine.context import Context
from health.engine.troubles import POD_TROUBLES, Trouble
from health.findings import Finding
from health.objects.meta import Ref

_OF_A_NODE = (Trouble.KUBELET_AWAY, Trouble.MARKED_AS_OFF)
_OF_A_WORKLOAD = (Trouble.CANNOT_CREATE_PODS, Trouble.BAD_ROLLOUT)
# An eviction is dated a little before its pod stops serving.
_TO_STOP = timedelta(minutes=1)


class Blame:
    """Of one poll. The findings must have their groups."""

    def __init__(self, findings: Sequence[Finding], context: Context) -> None:
        self._findings, self._context = findings, context
        self._incidents = {finding.group for finding in findings if finding.severity.is_alarm}

    def finding_for(self, spell: Spell, *, is_inferred: bool = False) -> Finding | None:
        """One whose group has an alarm in it."""
        return next((each for each in self._suspects(spell, is_inferred) if each.group in self._incidents), None)

    def _suspects(self, spell: Spell, is_inferred: bool) -> Iterator[Finding]:
        own = self._about(spell.subject, Trouble.DOES_NOT_SERVE)
        # Its own finding goes by its controller's count, which doesn't yet know of a node that has just fallen silent.
        if not is_inferred:
            yield from (finding for finding in own if finding.is_outage == (not spell.available))
        yield from self._about(Ref("Node", "", spell.node), *_OF_A_NODE)
        yield from own
        if spell.subject.kind != "Node":
            yield from self._on_its_pods(spell)
            yield from self._about(spell.subject, *_OF_A_WORKLOAD)

    def _about(self, subject: Ref, *troubles: Trouble) -> list[Finding]:
        found = (self._context.found.get(trouble, subject) for trouble in troubles)
        return [self._by_id[finding.id] for finding in found if finding]

    def _on_its_pods(self, spell: Spell) -> list[Finding]:
        """Those of the group that most are in come first."""
        pods, telling = self._context.snapshot.pods, []
        for finding in self._of_pods.get(spell.subject, ()):
            pod = pods.get(finding.ref.key)
            if finding.is_past_event:
                is_telling = finding.node == spell.node and finding.since >= spell.outage - _TO_STOP
            else:
                # A pod that is stuck on its way out has long been replaced, unless its name is needed.
                is_telling = pod is not None and not serves(pod) and (pod.is_stateful or not pod.is_terminating)
            telling += [finding] if is_telling else []
        votes = Counter(finding.group for finding in telling)
        return sorted(telling, key=lambda finding: (finding.group != spell.group, -votes[finding.group], finding.id))

    @cached_property
    def _by_id(self) -> dict[str, Finding]:
        return {finding.id: finding for finding in self._findings}

    @cached_property
    def _of_pods(self) -> dict[Ref | None, list[Finding]]:
        by_workload = defaultdict(list)
        for finding in self._findings:
            if finding.trouble in POD_TROUBLES or finding.trouble is Trouble.EVICTED:
                by_workload[finding.workload].append(finding)
        return by_workload
