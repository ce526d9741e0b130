"""Conditions that SQLite and PostgreSQL need written differently."""

from datetime import datetime

from django.db import connection
from django.db.models import BooleanField, F, Func, Q, Value
from django.db.models.functions import StrIndex
from django.db.models.lookups import GreaterThan

from store.models.versions import CURRENT


def valid_at(moment: datetime) -> Q:
    """PostgreSQL has an index of the intervals. One of either end would leave half the history to be read."""
    if connection.vendor == "postgresql":
        interval = Func(F("valid_from"), F("valid_to"), function="tstzrange")
        return Q(Func(interval, Value(moment), function="", arg_joiner=" @> ", output_field=BooleanField()))
    return Q(valid_from__lte=moment) & (CURRENT | Q(valid_to__gt=moment))


def holds_text(column: str, text: str) -> Q:
    """LIKE ignores case on SQLite. On PostgreSQL it is the one form of which the planner can guess the matches."""
    if connection.vendor == "postgresql":
        return Q((f"{column}__contains", text))
    return Q(GreaterThan(StrIndex(column, Value(text)), 0))
