"""The Review's tables, in the order in which they are shown."""

from alerts.history.review.downtime import downtime_sections
from alerts.history.review.figures import Section
from alerts.history.review.headroom import pool_headroom
from alerts.history.review.incidents import incident_sections
from alerts.history.review.period import Review
from alerts.history.review.records import node_records, workload_records


def sections_of(review: Review) -> list[Section]:
    """With all their rows. Cut them to show them."""
    workloads_down, *nodes_down = downtime_sections(review)
    records = [*workload_records(review), *node_records(review)]
    return [*incident_sections(review), workloads_down, *records, *nodes_down, *pool_headroom(review)]
