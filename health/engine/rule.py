"""What a rule is made of, and what it gives back."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from enum import Enum
from functools import cached_property
from typing import Generic, NamedTuple, Protocol, TypeVar

from msgspec import Struct

from health.engine.context import Context
from health.engine.thresholds import Thresholds
from health.engine.troubles import Layer, Suspect, Trouble, TroubleOf
from health.facts import Facts
from health.findings import Certainty, F, Finding, Severity
from health.objects.meta import Ref
from health.text.parts import Text
from health.text.saying import our_words


class Subject(Protocol):
    @property
    def ref(self) -> Ref: ...


S = TypeVar("S", bound=Subject)


class Undecided(Enum):
    """The data can't tell. An open finding stays as it is, and none opens."""

    UNDECIDED = "undecided"


UNDECIDED = Undecided.UNDECIDED
# In a rule's `kinds`: every custom kind, and every owner of pods that is not built in.
CUSTOM_KINDS, OTHER_OWNERS = "any custom kind", "any other owner"


class Verdict(Struct, frozen=True, kw_only=True, gc=False):
    """Its texts give times, never ages: a text that changes is stored again as a new version."""

    cause: str
    severity: Severity
    # None if the cluster doesn't say: then it is when the finding was first seen.
    since: datetime | None = None
    summary: Text
    # Empty texts in these two are dropped.
    evidence: Sequence[Text]
    remedy: Sequence[Text]
    node: str = ""
    detail: str | None = None
    # Only if it is not that of its detail, its cause, or the finding that it is `owing_to`.
    certainty: Certainty | None = None
    # The likeliest first. The first that some finding reports or explains gives its root.
    explained_by: Sequence[Suspect] = ()
    # For a workload: the most telling finding on its pods. Its title is added to this one's, to say why.
    owing_to: Finding | None = None
    # For a forecast: the trouble that its object is heading for.
    becomes: Trouble | None = None
    # For a cluster-wide object, the namespace that runs it.
    backed_by: str = ""
    # Only needed if the object is not in the snapshot.
    workload: Ref | None = None
    labels: dict[str, str] | None = None
    # Of the type that its rule declares.
    facts: Facts | None = None


class Detail(NamedTuple):
    """A finer code under a cause. Its title takes the place of the cause's."""

    title: str
    meaning: str
    certainty: Certainty = Certainty.SHOWN


@dataclass(frozen=True)
class Cause:
    """What is known of one cause, for the engine, the manual and the API."""

    meaning: str
    action: str
    details: Mapping[str, Detail] = field(default_factory=dict)
    # A few words with no tense, to follow an object's name: "crash loop".
    title: str = field(kw_only=True)
    # Only if it is not its rule's.
    severity: str = ""
    # While it has no detail.
    certainty: Certainty = Certainty.SHOWN
    # For an object of this kind, it has happened and is over, so it can't recover.
    past_event_of: str = ""
    # Its workload serves nothing.
    is_outage: bool = False

    @cached_property
    def step(self) -> Text:
        """Its action, for a remedy."""
        return our_words(self.action)


def explains_nothing(finding: Finding, context: Context) -> Iterable[TroubleOf]:
    return ()


@dataclass(frozen=True, kw_only=True)
class Rule(Generic[S]):
    id: str
    # The kinds of object that it reports on. A user's check has its kind as `plural.group`.
    kinds: tuple[str, ...]
    # For the manual: those kinds if a list doesn't say it, when it reports, and how severe its causes are.
    kinds_in_words: str = ""
    when: str
    severity: str
    # In the order in which they are tried.
    causes: Mapping[str, Cause]
    thresholds: type[Thresholds] = Thresholds
    facts: type[Facts] = Facts
    # Without any of these kinds the rule is off, and its open findings stay.
    needs: tuple[str, ...] = ()
    # The objects worth judging. Runs at every poll, so it draws on the snapshot's indexes.
    candidates: Callable[[Context], Iterable[S]]
    judge: Callable[[S, Context], Verdict | Undecided | None]
    # Advice that takes a pass over the whole cluster. Polls refresh it only now and then.
    costly: bool = False
    # Whether it is off when only some namespaces are read.
    needs_every_pod: bool = False
    # Most of what it finds takes the history that polls gather.
    needs_history: bool = False
    # What its findings say of their object. Only needed if another rule asks for them, or explains them.
    reports: Trouble | None = None
    # The troubles that it asks `context.found` for. The rules that report them run first.
    after: tuple[Trouble, ...] = ()
    # What a finding of this rule explains. It may be one from an earlier poll, so go by its cause and `facts`.
    explains: Callable[[Finding, Context], Iterable[TroubleOf]] = explains_nothing
    layer: Layer = Layer.POD
    # For a trouble that a Ready object can have: whether it is seen to be over. None leaves it to the object's state.
    is_mended: Callable[[Finding, Context], bool | None] = lambda finding, context: None

    @property
    def applies_to(self) -> str:
        return self.kinds_in_words or ", ".join(self.kinds)

    def title_of(self, cause: str, detail: str | None) -> str:
        """Without its subject."""
        known = self.causes[cause]
        return known.details.get(detail or "", known).title


def facts_of(earlier: Finding | None, declared: type[F]) -> F:
    """What a finding remembers. With no finding, each field has its default."""
    return earlier.facts_as(declared) if earlier else declared()
