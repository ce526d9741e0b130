"""The order in which rules run."""

from collections.abc import Iterator, Sequence
from graphlib import TopologicalSorter
from typing import Any

from health.engine.rule import Rule


def in_running_order(rules: Sequence[Rule[Any]]) -> Iterator[Rule[Any]]:
    """Each after those that report what it asks for, and otherwise as given: that settles ties between roots."""
    reporters = {rule.reports: place for place, rule in enumerate(rules)}
    sorter = TopologicalSorter({place: [reporters[each] for each in rule.after] for place, rule in enumerate(rules)})
    sorter.prepare()
    ready: set[int] = set()
    while sorter.is_active():
        ready.update(sorter.get_ready())
        ready.remove(place := min(ready))
        sorter.done(place)
        yield rules[place]
