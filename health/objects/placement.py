"""The fields that say where a pod may run."""

from health.objects.meta import Fields, LabelSelector, Requirement, Time
from health.util import lazy_re as re

# Unlike a node selector, a toleration compares no number that has a plus sign or a leading zero.
_PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]*")


class Taint(Fields, frozen=True):
    key: str = ""
    value: str = ""
    effect: str = ""
    time_added: Time | None = None

    def __str__(self) -> str:
        return f"{self.key}={self.value}:{self.effect}" if self.value else f"{self.key}:{self.effect}"


class Toleration(Fields, frozen=True):
    key: str = ""
    operator: str = ""
    value: str = ""
    effect: str = ""
    toleration_seconds: int | None = None

    def tolerates(self, taint: Taint) -> bool:
        if (self.effect and self.effect != taint.effect) or (self.key and self.key != taint.key):
            return False
        if self.operator in ("Gt", "Lt"):
            are_numbers = all(_PLAIN_INTEGER.fullmatch(value) for value in (self.value, taint.value))
            comparison = Requirement(taint.key, self.operator, (self.value,))
            return are_numbers and comparison.matches({taint.key: taint.value})
        return self.operator == "Exists" or self.value == taint.value


class NodeSelectorTerm(Fields, frozen=True):
    match_expressions: tuple[Requirement, ...] = ()
    match_fields: tuple[Requirement, ...] = ()


class NodeSelector(Fields, frozen=True):
    node_selector_terms: tuple[NodeSelectorTerm, ...] = ()


class NodeAffinity(Fields, frozen=True):
    required_during_scheduling_ignored_during_execution: NodeSelector | None = None


class PodAffinityTerm(Fields, frozen=True):
    label_selector: LabelSelector | None = None
    namespaces: tuple[str, ...] = ()
    namespace_selector: LabelSelector | None = None
    topology_key: str = ""


class PodAffinity(Fields, frozen=True):
    required_during_scheduling_ignored_during_execution: tuple[PodAffinityTerm, ...] = ()


class Affinity(Fields, frozen=True):
    node_affinity: NodeAffinity | None = None
    pod_affinity: PodAffinity | None = None
    pod_anti_affinity: PodAffinity | None = None


class TopologySpread(Fields, frozen=True):
    topology_key: str = ""
    when_unsatisfiable: str = ""
    max_skew: int = 1
    min_domains: int | None = None
    label_selector: LabelSelector | None = None
    match_label_keys: tuple[str, ...] = ()
    # Unset, a pod's node affinity is honoured and taints are ignored.
    node_affinity_policy: str | None = None
    node_taints_policy: str | None = None
