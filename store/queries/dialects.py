"""Queries that SQLite and PostgreSQL need written differently."""

import json
from collections.abc import Collection
from datetime import datetime
from typing import Any

from django.db import connection
from django.db.models import (
    BigIntegerField,
    BooleanField,
    DateTimeField,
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
)
from django.db.models.functions import Cast, StrIndex
from django.db.models.lookups import Exact, GreaterThan, LessThanOrEqual, Lookup

from store.models.versions import CURRENT, Versioned

# The alias that `sorted_after_filtering` puts first. It is the same for every row.
UNINDEXED = "never"
_MOST_LOOKED_UP = 50


class EpochSeconds(Func):
    output_field = BigIntegerField()
    template = "FLOOR(DATE_PART('epoch', %(expressions)s))::bigint"

    def as_sqlite(self, compiler: Any, connection: Any, **context: Any) -> Any:
        # Without the fraction, which it would round.
        template = "CAST(STRFTIME('%%%%s', SUBSTR(%(expressions)s, 1, 19)) AS INTEGER)"
        return self.as_sql(compiler, connection, template=template)


def valid_at(moment: datetime) -> Q:
    """The versions that were valid at `moment`.

    This uses the index on the whole period. An index on its start or its end alone would still leave half the history
    to be read.
    """
    if connection.vendor == "postgresql":
        interval = Func(F("valid_from"), F("valid_to"), function="tstzrange")
        return Q(Func(interval, Value(moment), function="", arg_joiner=" @> ", output_field=BooleanField()))
    return valid_at_by_columns(moment)


def valid_at_by_columns(moment: datetime) -> Q:
    """As `valid_at`, for the indexes that end in a version's two times."""
    if connection.vendor == "postgresql":
        return Q(valid_from__lte=moment) & (CURRENT | Q(valid_to__gt=moment))
    # Word for word as in SQLite's index on the period. The plus keeps it from using the one on the start alone.
    end = Func("valid_to", template="COALESCE(%(expressions)s, '9999')", output_field=DateTimeField())
    start = Func("valid_from", template="+%(expressions)s", output_field=DateTimeField())
    return Q(GreaterThan(end, moment), LessThanOrEqual(start, moment))


def sorted_after_filtering(rows: QuerySet[Any]) -> QuerySet[Any]:
    """The same order, written so that PostgreSQL can't use an index for it, and so filters before it sorts.

    Otherwise it reads rows in index order and expects to find matches early, which can mean reading every version ever
    stored.
    """
    if connection.vendor == "postgresql" and issubclass(rows.model, Versioned):
        rows = rows.alias(**{UNINDEXED: Q(valid_from__isnull=True)}).order_by(UNINDEXED, *rows.query.order_by)
    return rows


def cluster_for_lookups() -> Expression | F:
    """The cluster column, for a subquery that looks a row up by its name for each row of a list.

    SQLite has no statistics, and would use an index that starts with the cluster, which has all that cluster's rows.
    """
    return F("cluster") if connection.vendor == "postgresql" else Cast("cluster", BigIntegerField())


def in_outer_cluster() -> Q:
    """For such a subquery."""
    return Q(Exact(cluster_for_lookups(), OuterRef("cluster")))


def in_clusters(ids: list[int]) -> Q:
    """SQLite is told that this holds of most rows, or it would take a cluster to be as rare as a name."""
    if connection.vendor == "postgresql" or not ids:
        return Q(cluster__in=ids)
    return Q(Func(Q(cluster__in=ids), template="likelihood(%(expressions)s, 0.9)", output_field=BooleanField()))


def holds_text(column: str, text: str) -> Q:
    """A case-sensitive substring test.

    SQLite's LIKE ignores case, so it can't be used there. PostgreSQL needs LIKE, because its planner can estimate the
    number of matches for no other form.
    """
    if connection.vendor == "postgresql":
        return Q((f"{column}__contains", text))
    return has_in_long_text(column, text)


def has_in_long_text(column: str, text: str) -> Q:
    """As `holds_text`, for a body. PostgreSQL finds a position several times faster than it matches a pattern."""
    return Q(GreaterThan(StrIndex(column, Value(text)), 0))


def is_one_of(column: str, values: Collection[str]) -> Q:
    """With all the values as one parameter. SQLite limits their number, and Django is slow to prepare each of many."""
    return Q(_IsOneOf(F(column), _as_one_text(values))) if values else Q(pk__in=[])


def is_one_of_many(column: str, values: Collection[str]) -> Q:
    """As `is_one_of`, but a long list is hidden from the planner, which would read each value's whole history."""
    return (
        is_one_of(column, values)
        if len(values) <= _MOST_LOOKED_UP
        else Q(_IsOneOfMany(F(column), _as_one_text(values)))
    )


def _as_one_text(values: Collection[str]) -> str:
    """A list would be hashed by Django and encoded by the driver, value by value, each time the condition is used."""
    if connection.vendor != "postgresql":
        return json.dumps(sorted(values))
    escaped = (value.replace("\\", "\\\\").replace('"', '\\"') for value in sorted(values))
    return '{"' + '","'.join(escaped) + '"}'


class _IsOneOf(Lookup[Any]):
    prepare_rhs = False
    tested = "{}"

    def as_sql(self, compiler: Any, connection: Any) -> tuple[str, tuple[Any, ...]]:
        column, parameters = self.process_lhs(compiler, connection)
        column = self.tested.format(column)
        if connection.vendor == "postgresql":
            return f"{column} = ANY(%s::text[])", (*parameters, self.rhs)
        return f"{column} IN (SELECT value FROM json_each(%s))", (*parameters, self.rhs)


class _IsOneOfMany(_IsOneOf):
    tested = "COALESCE({}, '')"


def without_an_index(condition: Q) -> Q:
    """For a subquery that looks a few rows up. PostgreSQL might else read a partial index whole each time it runs."""
    if connection.vendor == "postgresql":
        return Q(Func(condition, template="COALESCE(%(expressions)s, FALSE)", output_field=BooleanField()))
    return condition


def is_among(column: str, values: QuerySet[Any]) -> Q:
    """Only for looking rows up: PostgreSQL would test any one row against each value in turn.

    The subquery is run first. Within a join, the period at the end of the column's index would go unused.
    """
    if connection.vendor == "postgresql":
        listed = Subquery(values, template="ANY(ARRAY(%(subquery)s))")
        return Q(Func(F(column), listed, function="", arg_joiner=" = ", output_field=BooleanField()))
    return Q((f"{column}__in", values))


def number_among(pairs: QuerySet[Any], key: Expression) -> Expression:
    """The number that `pairs` has for the key, or null. They are read once, where a subquery would run for each row.

    Only PostgreSQL can do this.
    """
    numbers = Subquery(pairs, template="(SELECT jsonb_object_agg(k, v) FROM (%(subquery)s) AS pairs (k, v))")
    return Cast(
        Func(numbers, key, template="(%(expressions)s)", arg_joiner=" -> ", output_field=TextField()), IntegerField()
    )


def nullable_columns(rows: QuerySet[Any]) -> set[str]:
    """The databases disagree on where nulls sort, so an order by one of these has to say."""
    fields = {field.name: field for field in rows.model._meta.fields}
    fields |= {name: alias.output_field for name, alias in rows.query.annotations.items() if isinstance(alias, Cast)}
    return {name for name, field in fields.items() if field.null}
