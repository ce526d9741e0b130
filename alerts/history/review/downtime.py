"""How long workloads, nodes and pools were down."""

from collections import defaultdict

from alerts.history.review.figures import Section
from alerts.history.review.period import Key, Review, Totals
from store.queries.downtime import DowntimeFilter, seconds_by, spells_in

_COLUMNS = ("cluster", "namespace", "kind", "name", "pool")


def downtime_sections(review: Review) -> list[Section]:
    """Of workloads, of nodes and of pools. They share one pass over each period."""
    filters = {"state": "down", "namespace": ",".join(review.namespaces)}
    periods = [
        seconds_by(DowntimeFilter(filters, spells_in(review.viewpoint, span)).filtered(), *_COLUMNS)
        for span in review.periods
    ]

    def longest(title: str, of: str, *columns: str) -> Section:
        totals = [_added_up(each, of, columns) for each in periods]
        return review.worst(title, totals, columns, "seconds", "downtime", {"of": of, "state": "down"})

    return [
        longest("Workloads by downtime", "workloads", "namespace", "kind", "name"),
        longest("Nodes by time down", "nodes", "name"),
        longest("Pools by their nodes' time down", "nodes", "pool"),
    ]


def _added_up(seconds: Totals, of: str, columns: tuple[str, ...]) -> Totals:
    totals: defaultdict[Key, float] = defaultdict(float)
    for key, amount in seconds.items():
        row = dict(zip(_COLUMNS, key, strict=True))
        is_node = (row["kind"], row["namespace"]) == ("Node", "")
        if is_node == (of == "nodes") and row[columns[-1]]:
            totals[row["cluster"], *(row[column] for column in columns)] += amount
    return totals
