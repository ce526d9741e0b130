"""Conditions on the stints of an outer query's incident. They are stored as JSON, which Django can't look inside."""

from typing import Any, NamedTuple

from django.db.models import BooleanField, F, Func, OuterRef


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


class WasBlamedInAStint(Func):
    """For a `DowntimeSpell`, as `IncidentRecord.its_downtime`."""

    output_field = BooleanField()

    def __init__(self) -> None:
        super().__init__(F("group"), F("blamed_at"), OuterRef("stints"), OuterRef("closed_at"))

    def as_sql(self, compiler: Any, connection: Any, *_: Any, **__: Any) -> tuple[str, tuple[()]]:
        group, blamed_at, stints, closed_at = (compiler.compile(each)[0] for each in self.get_source_expressions())
        dialect = _DIALECTS[connection.vendor]
        its_group, since, until = (_field(connection.vendor, name) for name in ("group", "since", "until"))
        at, since, until, closed_at = map(dialect.time.format, (blamed_at, since, until, closed_at))
        holds = f"{its_group} = {group} AND {since} <= {at} AND COALESCE({at} < {until}, {at} < {closed_at}, TRUE)"
        return f"EXISTS (SELECT 1 FROM {dialect.each_stint.format(stints)} AS stint WHERE {holds})", ()
