"""Nodes that carry a shutdown taint, and the findings that say what they still hold."""

from django.db.models import QuerySet

from store.models import FindingVersion, NodeVersion
from store.queries.viewpoint import Viewpoint

RULE = "shutdown-taint"


def tainted_nodes(viewpoint: Viewpoint) -> QuerySet[NodeVersion]:
    return viewpoint.nodes().exclude(shutdown_taint="")


def shutdown_findings(viewpoint: Viewpoint) -> QuerySet[FindingVersion]:
    return viewpoint.open_findings().filter(rule=RULE)
