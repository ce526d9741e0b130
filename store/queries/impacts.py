"""How much harm a row's trouble does: a number below `MOST_IMPACT` that orders the rows of one severity."""

from typing import Any

from django.db import connection
from django.db.models import (
    Case,
    Expression,
    F,
    Func,
    IntegerField,
    OuterRef,
    Q,
    QuerySet,
    Subquery,
    TextField,
    Value,
    When,
)
from django.db.models.functions import Cast, Coalesce, Concat, Least

from store.models import NodeState
from store.queries.dialects import number_among

MOST_IMPACT = 10**7
_STEPS = 1000


def workload_impact() -> Expression:
    """The smallest share of its replicas comes first, and then the most that are missing."""
    missing = F("desired") - F("available")
    impact = missing * _STEPS / F("desired") * _STEPS + Least(missing, _STEPS - 1)
    return Cast(Case(When(available__lt=F("desired"), available__gte=0, then=impact), default=0), IntegerField())


def owners_impact(workloads: QuerySet[Any]) -> Expression:
    """For a row that names a workload: that workload's."""
    parts = (OuterRef("workload_kind"), Value("/"), OuterRef("namespace"), Value("/"), OuterRef("workload_name"))
    owner = workloads.filter(home=OuterRef("cluster"), key=Concat(*parts, output_field=TextField()))
    return Coalesce(Subquery(owner.values_list(workload_impact())[:1]), 0)


def owners_impact_for_many(workloads: QuerySet[Any]) -> Expression:
    """As `owners_impact`, for when most rows need it."""
    if connection.vendor != "postgresql":
        return owners_impact(workloads)
    short = workloads.filter(available__lt=F("desired")).values_list(_joined("cluster", "key"), workload_impact())
    return Coalesce(number_among(short, _joined("cluster", "workload_kind", "namespace", "workload_name")), 0)


def _joined(*columns: str) -> Expression:
    return Func(Value("/"), *columns, function="CONCAT_WS", output_field=TextField())


def node_impact() -> Expression:
    """One that is not ready comes first, and then the one with the most pods."""
    is_lost = Case(When(~Q(state=NodeState.READY), then=_STEPS**2), default=0)
    return Cast(is_lost + Least(Coalesce("pod_count", 0), _STEPS**2 - 1), IntegerField())


def finding_impact(workloads: QuerySet[Any]) -> Expression:
    """A root that has taken workloads down comes before their own findings. What is over does no harm."""
    return Case(
        When(resolved_at__isnull=False, then=0),
        When(caused_by="", facts__has_key="down", then=MOST_IMPACT - 1),
        When(~Q(workload_name=""), then=owners_impact(workloads)),
        When(facts__has_key="has_impact", then=1),
        default=0,
    )
