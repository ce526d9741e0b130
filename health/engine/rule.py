"""What a rule is made of, and what it is given."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from enum import Enum
from typing import Any, ClassVar, Generic, Protocol, Self, TypeVar

from msgspec import Struct

from health.engine.troubles import Dimension, Layer
from health.findings import Finding, Severity, finding_id
from health.objects.meta import Ref
from health.policy import Policy
from health.remedy import Command
from health.state.snapshot import Snapshot
from health.util.durations import parse_setting


class Thresholds(Struct, frozen=True):
    """A rule's numbers. Declare each as `name: Annotated[timedelta | float | int, "what it means"] = default`."""

    rule: ClassVar[str]

    @classmethod
    def configured(cls, overrides: Mapping[str, str | float]) -> Self:
        defaults = cls()
        return cls(**{name: _read_like(getattr(defaults, name), value) for name, value in overrides.items()})


def _read_like(default: object, value: str | float) -> object:
    if isinstance(default, timedelta):
        return parse_setting(value)
    if isinstance(value, str) or not 0 <= value < 10**9:
        raise ValueError(f"{value!r} is not a number from 0 up")
    return value


class Subject(Protocol):
    @property
    def ref(self) -> Ref: ...


S = TypeVar("S", bound=Subject)
L = TypeVar("L", bound=Thresholds)


class Undecided(Enum):
    """The data can't tell. An open finding stays as it is, and none opens."""

    UNDECIDED = "undecided"


UNDECIDED = Undecided.UNDECIDED


@dataclass(frozen=True, slots=True, kw_only=True)
class Verdict:
    """Its texts give times, never ages: a text that changes is stored again as a new version."""

    cause: str
    severity: Severity
    # None if the cluster doesn't say: then it is when the finding was first seen.
    since: datetime | None
    summary: str
    evidence: Sequence[str]
    remedy: Sequence[str]
    node: str = ""
    detail: str | None = None
    # What could explain it, the likeliest first. The first that some finding explains gives its root.
    dimensions: Sequence[Dimension] = ()
    # The (rule, object) of findings that the rule has itself shown to be its root. They come after the dimensions.
    roots: Sequence[tuple[str, Ref]] = ()
    # The (rule, object) of the findings that this one only adds up. Its root may be the one that most of them have.
    sums_up: Sequence[tuple[str, Ref]] = ()
    # Only needed if the object is not in the snapshot.
    workload: Ref | None = None
    labels: dict[str, str] | None = None
    facts: Mapping[str, str] = field(default_factory=dict)


class Context:
    """All that a rule may look at."""

    def __init__(self, snapshot: Snapshot, now: datetime, policy: Policy) -> None:
        self.snapshot = snapshot
        # On the API server's clock.
        self.now = now
        self.policy = policy.knowing(snapshot.labels_of_namespace)
        self.cluster = Ref("Cluster", "", snapshot.cluster or "cluster")
        self.findings: dict[tuple[str, Ref], Finding] = {}
        self.not_checked: list[str] = []
        self._by_rule: defaultdict[str, list[Finding]] = defaultdict(list)
        # By rule, and by finding id for those that rank otherwise as a root.
        self.layers: dict[str, Layer] = {}
        self._roots: defaultdict[Dimension, list[Finding]] = defaultdict(list)
        # Dimensions whose root would open now, but for the time that kubelets get after the API server was away.
        self.postponed: set[tuple[str, Ref]] = set()
        self._earlier: defaultdict[str, dict[tuple[str, str, str], Finding]] = defaultdict(dict)
        for finding in snapshot.open_findings.values():
            self._earlier[finding.rule][finding.kind, finding.namespace, finding.name] = finding
        self._thresholds: dict[tuple[type, str], Any] = {}
        # What `once_per_poll` has worked out.
        self._worked_out: dict[object, Any] = {}

    def thresholds(self, of: type[L], namespace: str = "") -> L:
        key = (of, namespace if self.policy.namespaces and self.policy.entries_for(namespace) else "")
        if key not in self._thresholds:
            self._thresholds[key] = of.configured(self.policy.thresholds(of.rule, namespace))
        thresholds: L = self._thresholds[key]
        return thresholds

    def earlier(self, rule: str, subject: Ref) -> Finding | None:
        """The finding as the poll before left it, if it was open."""
        return self._earlier[rule].get(subject)

    def all_earlier(self, rule: str) -> list[Finding]:
        return list(self._earlier[rule].values())

    def found(self, rule: str, subject: Ref) -> Finding | None:
        """What a rule that stands earlier in the catalogue has just found."""
        return self.findings.get((rule, subject))

    def all_found(self, rule: str) -> Sequence[Finding]:
        return self._by_rule[rule]

    def add(self, rule: "Rule[Any]", finding: Finding) -> None:
        self.findings[rule.id, finding.ref] = finding
        self._index(rule, finding)

    def _index(self, rule: "Rule[Any]", finding: Finding) -> None:
        self._by_rule[rule.id].append(finding)
        self.layers[rule.id] = rule.layer
        if layer := rule.layer_as_root(finding):
            self.layers[finding.id] = layer
        for dimension in rule.explains(finding, self):
            self._roots[dimension].append(finding)

    def roots_for(self, dimension: Dimension) -> list[Finding]:
        """The findings so far that explain it."""
        named, roots = self.findings.get(dimension), self._roots.get(dimension, [])
        return [named, *roots] if named else roots

    def id_of(self, rule: str, subject: Ref) -> str:
        return finding_id(self.snapshot.cluster, rule, subject)

    def cannot_check(self, what: str) -> None:
        if what not in self.not_checked:
            self.not_checked.append(what)

    def kubectl(self, *arguments: str, namespace: str = "") -> Command:
        return Command.of("kubectl", *self._context_option(), *(("-n", namespace) if namespace else ()), *arguments)

    def whatif(self, *arguments: str) -> Command:
        return Command.of("kubevitals", "whatif", *arguments, *self._context_option())

    def _context_option(self) -> tuple[str, ...]:
        return ("--context", self.snapshot.context) if self.snapshot.context else ()


@dataclass(frozen=True, slots=True)
class Cause:
    """How the manual and the API describe one cause."""

    severity: str
    meaning: str
    action: str
    # Each `detail` that it can have, with its meaning.
    details: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Rule(Generic[S]):
    id: str
    # The kinds of object it reports on, and when, for the manual.
    applies_to: str
    when: str
    # In the order in which they are tried.
    causes: Mapping[str, Cause]
    thresholds: type[Thresholds] = Thresholds
    # Without any of these kinds the rule is off, and its open findings stay.
    needs: tuple[str, ...]
    # The objects worth judging. Runs at every poll, so it draws on the snapshot's indexes.
    candidates: Callable[[Context], Iterable[S]]
    judge: Callable[[S, Context], Verdict | Undecided | None]
    # Advice that takes a pass over the whole cluster. Polls refresh it only now and then.
    costly: bool = False
    # Whether it is off when only some namespaces are read.
    needs_every_pod: bool = False
    # What a finding of this rule explains. It may be one from an earlier poll, so go by its cause and `facts`.
    explains: Callable[[Finding, Context], Iterable[Dimension]] = lambda finding, context: ()
    layer: Layer = Layer.POD
    # For a finding that ranks as a root in another layer than its rule's.
    layer_as_root: Callable[[Finding], Layer | None] = lambda finding: None
