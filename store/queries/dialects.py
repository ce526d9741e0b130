"""Queries that SQLite and PostgreSQL need written differently."""

from datetime import datetime
from typing import Any

from django.db import connection
from django.db.models import BooleanField, F, Func, Q, QuerySet, Value
from django.db.models.functions import StrIndex
from django.db.models.lookups import GreaterThan

from store.models.versions import CURRENT, Versioned


def valid_at(moment: datetime) -> Q:
    """PostgreSQL has an index of the intervals. One of either end would leave half the history to be read."""
    if connection.vendor == "postgresql":
        interval = Func(F("valid_from"), F("valid_to"), function="tstzrange")
        return Q(Func(interval, Value(moment), function="", arg_joiner=" @> ", output_field=BooleanField()))
    return Q(valid_from__lte=moment) & (CURRENT | Q(valid_to__gt=moment))


def sorted_after_filtering(rows: QuerySet[Any]) -> QuerySet[Any]:
    """The same order, written so that no index has it.

    Hoping for early matches, PostgreSQL would walk the order's index through every version that there ever was.
    """
    if connection.vendor == "postgresql" and issubclass(rows.model, Versioned):
        rows = rows.alias(never=Q(valid_from__isnull=True)).order_by("never", *rows.query.order_by)
    return rows


def holds_text(column: str, text: str) -> Q:
    """LIKE ignores case on SQLite. On PostgreSQL it is the one form of which the planner can guess the matches."""
    if connection.vendor == "postgresql":
        return Q((f"{column}__contains", text))
    return Q(GreaterThan(StrIndex(column, Value(text)), 0))
