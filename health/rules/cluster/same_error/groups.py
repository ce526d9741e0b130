"""What each cause of `same-error` gives the rule: groups of failures, and the words for one."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from health.engine.context import Context
from health.engine.rule import Cause
from health.engine.troubles import POD_TROUBLES, Suspect, Trouble
from health.findings import Certainty
from health.objects.meta import Ref
from health.pods.explanation import Explanation
from health.pods.shared_failures import Failure


class Group(NamedTuple):
    """Failures with one error about one thing. The rule drops those with another root, and sees if enough are left."""

    # The thing. Only an object of the cluster has a namespace.
    shared: Ref
    failures: list[Failure]
    # What else they have in common, where one thing can fail in several ways.
    error: str = ""
    # Whether every reader may know the thing's name. An image's or an address can give a team's secrets away.
    is_public: bool = False
    # If not, it may pass by itself, and is an alarm only once a symptom is.
    is_lasting: bool = True
    suspects: Sequence[Suspect] = ()
    # That is behind the thing.
    workload: Ref | None = None
    certainty: Certainty = Certainty.SHOWN


class Source(NamedTuple):
    cause: Cause
    groups: Callable[[Context], Iterable[Group]]
    # Its `why` follows "3 workloads ". The oldest failure comes first in the group.
    explain: Callable[[Group, Context], Explanation]
    # What it explains of each failure's `pod`, which is a workload if no pod could be made.
    troubles: Sequence[Trouble] = POD_TROUBLES
