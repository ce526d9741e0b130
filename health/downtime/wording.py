"""Which workloads are down or short, in one line."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from health.objects.meta import Ref
from health.text.parts import NOTHING, Name, Text
from health.text.saying import joined, say

_MOST_NAMED = 5


class Lack(NamedTuple):
    workload: Ref
    available: int
    desired: int

    @property
    def share(self) -> float:
        return self.available / self.desired

    @property
    def words(self) -> str:
        return f"{self.workload.key}: {self.available} of {self.desired}"


def _down_and_short(lacks: Sequence[Lack]) -> tuple[list[Lack], list[Lack]]:
    """Those that are down keep their order."""
    down = [each for each in lacks if not each.available]
    return down, sorted((each for each in lacks if each.available), key=lambda each: each.share)


def left_unnamed(lacks: Sequence[Lack]) -> list[tuple[Ref, int, int]]:
    """By `losses_line`."""
    return [(ref, has, wants) for some in _down_and_short(lacks) for ref, has, wants in some[_MOST_NAMED:]]


def in_brief(lacks: Sequence[Lack]) -> Text:
    """Such as "shop/cart: 1 of 2". The worst come first."""
    return _first_few(sorted(lacks, key=lambda each: each.share), lambda each: each.words)


def losses_line(lacks: Sequence[Lack]) -> Text:
    down, short = _down_and_short(lacks)
    sentences = [
        say("Down: {workloads}.", workloads=with_counts(down)) if down else NOTHING,
        say("Short of replicas: {workloads}.", workloads=with_counts(short)) if short else NOTHING,
    ]
    return joined(sentences, " ")


def with_counts(lacks: Sequence[Lack]) -> Text:
    # The count is part of the name, so that a limited reader gets "3 Deployments in other namespaces".
    return _first_few(
        lacks, lambda each: f"{each.workload.kind} {each.workload.key} ({each.available} of {each.desired})"
    )


def _first_few(lacks: Sequence[Lack], words_for: Callable[[Lack], str]) -> Text:
    named = joined(Text((Name(words_for(each), each.workload),)) for each in lacks[:_MOST_NAMED])
    more = len(lacks) - _MOST_NAMED
    return say("{named} and {more:,} more", named=named, more=more) if more > 0 else named


def impact_order(lacks: Sequence[Lack]) -> tuple[int, float, int]:
    """The most workloads down come first, then the smallest share of replicas left, then the most that are short."""
    down = sum(not each.available for each in lacks)
    return -down, min((each.share for each in lacks), default=1), -len(lacks)
