"""Conditions on the stints of an outer query's incident. They are stored as JSON, which Django can't look inside."""

from typing import Any, NamedTuple

from django.db.models import BooleanField, Exists, F, Func, OuterRef


class _Dialect(NamedTuple):
    each_stint: str
    is_among: str
    time: str


_DIALECTS = {
    "sqlite": _Dialect("json_each({})", "{} IN ({})", "julianday({})"),
    # Unlike IN, this can use the index on the group.
    "postgresql": _Dialect("jsonb_array_elements({})", "{} = ANY(ARRAY({}))", "({})::timestamptz"),
}


def _field(vendor: str, name: str) -> str:
    return f"json_extract(stint.value, '$.{name}')" if vendor == "sqlite" else f"stint.value ->> '{name}'"


class IsOfItsGroups(Func):
    """The row's `group` has been the incident's at some time."""

    output_field = BooleanField()

    def __init__(self) -> None:
        super().__init__(F("group"), OuterRef("stints"))

    def as_sql(self, compiler: Any, connection: Any, *_: Any, **__: Any) -> tuple[str, tuple[()]]:
        group, stints = (compiler.compile(column)[0] for column in self.get_source_expressions())
        dialect = _DIALECTS[connection.vendor]
        groups = f"SELECT {_field(connection.vendor, 'group')} FROM {dialect.each_stint.format(stints)} AS stint"
        return dialect.is_among.format(group, groups), ()


class InSomeStint(Func):
    """A subquery that tests `WasBlamedInTheStint` finds a row for one of the incident's stints."""

    output_field = BooleanField()

    def __init__(self, found: Exists) -> None:
        super().__init__(F("stints"), found)

    def as_sql(self, compiler: Any, connection: Any, *_: Any, **__: Any) -> tuple[str, tuple[Any, ...]]:
        (stints, _none), (found, parameters) = map(compiler.compile, self.get_source_expressions())
        each_stint = _DIALECTS[connection.vendor].each_stint.format(stints)
        # Without IS TRUE, PostgreSQL may make a join of it, and read every spell for each incident.
        return f"EXISTS (SELECT 1 FROM {each_stint} AS stint WHERE {found} IS TRUE)", tuple(parameters)


class WasBlamedInTheStint(Func):
    """For a `DowntimeSpell` within `InSomeStint`, as `IncidentRecord.its_downtime`."""

    output_field = BooleanField()

    def __init__(self) -> None:
        super().__init__(F("group"), F("blamed_at"), OuterRef("closed_at"))

    def as_sql(self, compiler: Any, connection: Any, *_: Any, **__: Any) -> tuple[str, tuple[()]]:
        group, blamed_at, closed_at = (compiler.compile(each)[0] for each in self.get_source_expressions())
        its_group, since, until = (_field(connection.vendor, name) for name in ("group", "since", "until"))
        at, since, until, closed_at = map(
            _DIALECTS[connection.vendor].time.format, (blamed_at, since, until, closed_at)
        )
        return f"{group} = {its_group} AND {since} <= {at} AND COALESCE({at} < {until}, {at} < {closed_at}, TRUE)", ()
