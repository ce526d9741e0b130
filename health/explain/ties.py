"""How an object's findings hang together with the rest: what causes them, what they cause, and what is merely near."""

from collections.abc import Callable, Collection, Iterable

from msgspec import Struct

from health.engine.grouping import roots_of
from health.engine.troubles import Trouble
from health.explain.records import Records
from health.explain.subject import Subject
from health.findings import Finding

_LONGEST_CHAIN = 12


class Ties(Struct, frozen=True):
    # The worst first, and among those, causes before their symptoms.
    own: list[Finding]
    # From the first of `own` up to its root. With no alarm of its own, from a dead node that it has a pod on.
    chain: list[Finding]
    effects: list[Finding]
    nearby: list[Finding]
    # With no alarm of its own, the one of `nearby` that may be about it: its owner's, or one that names it.
    concerning: Finding | None
    # The nodes of its pods whose kubelets are away.
    away_nodes: set[str]
    by_id: dict[str, Finding]

    @property
    def lead(self) -> Finding | None:
        return self.own[0] if self.own and self.own[0].severity.is_alarm else None

    @property
    def causes(self) -> list[Finding]:
        """The part of the chain that lies outside it."""
        own = {each.id for each in self.own}
        return [each for each in self.chain if each.id not in own]

    @property
    def has_hidden_root(self) -> bool:
        return bool(self.chain and self.chain[-1].caused_by and self.chain[-1].caused_by not in self.by_id)


def ties_of(subject: Subject, records: Records) -> Ties:
    own = {each.id: each for each in subject.findings}
    nodes = set() if subject.is_place else {pod.node for pod in subject.pods if not pod.is_finished}
    near = records.alarms_near(subject.ref, nodes)
    naming = {each.id for each in near if each.kind != "Cluster" and not (each.kind == "Node" and each.name in nodes)}
    away = [each for each in near if each.trouble is Trouble.KUBELET_AWAY and each.name in nodes]
    if beside := {pod.ref for pod in subject.pods} if subject.is_place else set(filter(None, [subject.owner])):
        near += [each for each in records.findings_on(beside) if each.ref in beside]
    above = _followed([*own.values(), *away], records.roots_of)
    effects = _followed(own.values(), records.symptoms_of)
    by_id = {each.id: each for each in (*near, *effects.values(), *above.values(), *own.values())}

    def worst_first(findings: Iterable[Finding]) -> list[Finding]:
        def order(each: Finding) -> tuple[object, ...]:
            depth = len(roots_of(each, by_id))
            is_other = each.ref not in (subject.ref, subject.as_workload)
            weight = -each.severity.rank, each.is_past_event, each.kind == "Pod", is_other
            return *weight, depth, each.since, each.ref, each.rule

        return sorted(findings, key=order)

    ordered = worst_first(own.values())
    starts = [each for each in ordered if each.severity.is_alarm] or worst_first(away)
    chain = [starts[0], *roots_of(starts[0], by_id)] if starts else []
    told = {*own, *effects, *(each.id for each in chain)}
    nearby = {each.id: each for each in (*near, *above.values()) if each.id not in told and each.severity.is_alarm}
    away_nodes = {each.name for each in away}
    if subject.is_place and any(each.trouble is Trouble.KUBELET_AWAY for each in ordered):
        away_nodes = {subject.ref.name}
    caused = [each for each in effects.values() if each not in chain]
    others = worst_first(nearby.values())
    # Every alarm on a pod may name its node.
    about_it = [] if subject.is_place else [each for each in others if each.id in naming or each.ref == subject.owner]
    return Ties(ordered, chain, worst_first(caused), others, next(iter(about_it), None), away_nodes, by_id)


def _followed(start: Iterable[Finding], step: Callable[[Collection[Finding]], list[Finding]]) -> dict[str, Finding]:
    """By id, all that can be reached from `start` and is not part of it."""
    latest = list(start)
    seen = {each.id for each in latest}
    reached: dict[str, Finding] = {}
    for _ in range(_LONGEST_CHAIN):
        if not (latest := [each for each in (step(latest) if latest else ()) if each.id not in seen]):
            break
        seen.update(each.id for each in latest)
        reached |= {each.id: each for each in latest}
    return reached
