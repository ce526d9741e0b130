"""The Review's tables, in the order in which they are shown."""

from alerts.history.review.downtime import node_downtime, workload_downtime
from alerts.history.review.figures import Section
from alerts.history.review.headroom import pool_headroom
from alerts.history.review.incidents import incident_sections
from alerts.history.review.period import Review
from alerts.history.review.records import node_records, workload_records

_MAKERS = (incident_sections, workload_downtime, workload_records, node_records, node_downtime, pool_headroom)


def sections_of(review: Review) -> list[Section]:
    """With all their rows. Cut them to show them."""
    return [section for make in _MAKERS for section in make(review)]
