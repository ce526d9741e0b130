"""How long workloads, nodes and pools were down."""

from alerts.history.review.figures import Section
from alerts.history.review.period import Review
from store.queries.downtime import DowntimeFilter, seconds_by, spells_in


def workload_downtime(review: Review) -> list[Section]:
    return [_longest(review, "Workloads by downtime", "workloads", ("namespace", "kind", "name"))]


def node_downtime(review: Review) -> list[Section]:
    return [
        _longest(review, "Nodes by time down", "nodes", ("name",)),
        _longest(review, "Pools by their nodes' time down", "nodes", ("pool",)),
    ]


def _longest(review: Review, title: str, of: str, columns: tuple[str, ...]) -> Section:
    which = {"of": of, "state": "down"}
    filters = which | {"namespace": ",".join(review.namespaces)}
    periods = (DowntimeFilter(filters, spells_in(review.viewpoint, span)) for span in (review.span, review.earlier))
    totals = [seconds_by(each.filtered().exclude(**{columns[-1]: ""}), "cluster", *columns) for each in periods]
    return review.worst(title, [*totals], columns, "seconds", "downtime", which)
