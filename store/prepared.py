"""Queries whose SQL is made once. Django takes longer to build a small query than the database takes to run it."""

from collections.abc import Callable, Sequence
from datetime import datetime
from functools import cache
from typing import Any, Generic, TypeVar, TypeVarTuple

from django.db import connections
from django.db.models import DateTimeField, Expression, Field, IntegerField, Model, QuerySet, TextField
from django.db.models.sql import UpdateQuery

M = TypeVar("M", bound=Model)
Arguments = TypeVarTuple("Arguments")

_FIELDS: "dict[type, Field[Any, Any]]" = {int: IntegerField(), str: TextField(), datetime: DateTimeField()}


class _Blank(Expression):
    """Stands in the SQL's parameters for the value at that place in a call."""

    def __init__(self, place: int, output_field: "Field[Any, Any]") -> None:
        super().__init__(output_field)
        self.place = place

    def as_sql(self, compiler: object, connection: object) -> tuple[str, tuple[Any, ...]]:
        return "%s", (self,)


class Prepared(Generic[M, *Arguments]):
    """Decorates a function that returns a queryset, and only hands its arguments on to filters. None can't be one."""

    def __init__(self, build: Callable[[*Arguments], QuerySet[M]]) -> None:
        self._build: Callable[..., QuerySet[M]] = build
        self._compiled = cache(self._compile)

    def first(self, *arguments: *Arguments) -> M | None:
        """In the queryset's own order."""
        model, sql, parameters = self._statement(arguments, {})
        return next(iter(model._default_manager.raw(sql, parameters)), None)

    def update(self, *arguments: *Arguments, **fields: object) -> int:
        """Takes plain values, not expressions. Returns the number of rows."""
        _, sql, parameters = self._statement(arguments, fields)
        with connections["default"].cursor() as cursor:
            cursor.execute(sql, parameters)
            return int(cursor.rowcount)

    def _statement(self, arguments: Sequence[object], fields: dict[str, object]) -> tuple[type[M], str, list[Any]]:
        database, values = connections["default"], [*arguments, *fields.values()]
        model, sql, parameters = self._compiled(database.vendor, tuple(map(type, arguments)), tuple(fields))
        filled = [
            each.output_field.get_db_prep_save(values[each.place], database) if isinstance(each, _Blank) else each
            for each in parameters
        ]
        return model, sql, filled

    def _compile(
        self, _vendor: str, types: tuple[type, ...], names: tuple[str, ...]
    ) -> tuple[type[M], str, Sequence[object]]:
        rows = self._build(*(_Blank(place, _FIELDS[kind]) for place, kind in enumerate(types)))
        if names:
            query: Any = rows.query.chain(UpdateQuery)
            columns: dict[str, Any] = {name: rows.model._meta.get_field(name) for name in names}
            query.add_update_values({name: _Blank(at, columns[name]) for at, name in enumerate(names, len(types))})
        else:
            query = rows[:1].query
        return rows.model, *query.get_compiler("default").as_sql()
