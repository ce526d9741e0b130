"""Write many rows. Building a model for each of 150,000 pods would cost more than reading them did."""

import re
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, compress, islice
from typing import Any, TypeVar

import msgspec
from django.db import connection, models

from health.util.quantity import LARGEST

T = TypeVar("T")
Row = dict[str, Any]

# SQLite takes at most 999 parameters in older builds.
BATCH_SIZE = 900
ROWS_PER_WRITE = 5000
# After an odd number of backslashes. After an even number, `u0000` is plain text.
_ESCAPED_NUL = re.compile(r"(?<!\\)((?:\\\\)*)\\u0000")


def batches(items: Iterable[T], size: int = BATCH_SIZE) -> Iterator[list[T]]:
    remaining = iter(items)
    while batch := list(islice(remaining, size)):
        yield batch


def insert_rows(model: type[models.Model], rows: Iterable[Row], **common: object) -> None:
    """All rows have the same keys in the same order. `common` gives the columns that are the same in each.

    A text column may be given as the bytes of JSON, which PostgreSQL takes as they are.
    `rows` is read during the write, so it must not query this database.
    """
    remaining = iter(rows)
    first = next(remaining, None)
    if first is None:
        return
    fields = {field.attname: field for field in model._meta.concrete_fields}
    texts = {name for name in first if isinstance(fields[name], models.TextField | models.CharField)}
    encoded = {name for name in texts if isinstance(first[name], bytes)}
    adapters = [(place, each) for place, name in enumerate(first) if (each := _adapter(fields[name], name in encoded))]
    is_text = [name in texts - encoded for name in first]
    types = ["bytea" if name in encoded else _binary_type(fields[name]) for name in (*first, *common)]
    constants = [fields[name].get_db_prep_save(value, connection) for name, value in common.items()]

    def values_of(row: Row) -> list[Any]:
        values = [*row.values(), *constants]
        # PostgreSQL refuses a NUL, and one odd status must not stop a whole cluster's polls.
        if "\0" in "".join(filter(None, compress(values, is_text))):
            values = [value.replace("\0", "") if isinstance(value, str) else value for value in values]
        for place, adapt in adapters:
            if values[place] is not None:
                values[place] = adapt(values[place])
        return values

    quote = connection.ops.quote_name
    columns = ", ".join(quote(fields[name].db_column or name) for name in (*first, *common))
    target = f"{quote(model._meta.db_table)} ({columns})"
    with connection.cursor() as cursor, connection.wrap_database_errors:
        # In batches on PostgreSQL too: its client buffers without limit whatever the server is slow to take.
        for head in chain([first], remaining):
            # Rows are made while the server stores those before.
            batch = chain([head], islice(remaining, ROWS_PER_WRITE - 1))
            if connection.vendor == "postgresql":
                with cursor.copy(f"COPY {target} FROM STDIN (FORMAT BINARY)") as copy:
                    copy.set_types(types)
                    for row in batch:
                        copy.write_row(values_of(row))
            else:
                statement = f"INSERT INTO {target} VALUES ({', '.join(['%s'] * (len(first) + len(common)))})"
                cursor.executemany(statement, [values_of(row) for row in batch])


def _binary_type(field: "models.Field[Any, Any]") -> str:
    return "text" if isinstance(field, models.JSONField | models.CharField) else str(field.db_type(connection))


def _adapter(field: "models.Field[Any, Any]", is_encoded: bool) -> Callable[[Any], object] | None:
    if is_encoded:
        return None if connection.vendor == "postgresql" else bytes.decode
    if isinstance(field, models.JSONField):
        # The binary form of `jsonb` is its text after a version byte.
        version = "\x01" if connection.vendor == "postgresql" else ""
        return lambda value: version + _json_without_nul(value)
    if isinstance(field, models.GenericIPAddressField):
        return connection.ops.adapt_ipaddressfield_value
    if isinstance(field, models.BigIntegerField):
        return lambda value: value if value < LARGEST else LARGEST
    if isinstance(field, models.DateTimeField) and connection.vendor == "sqlite":
        return connection.ops.adapt_datetimefield_value
    return None


def _json_without_nul(value: object) -> str:
    text = msgspec.json.encode(value).decode()
    return _ESCAPED_NUL.sub(r"\1 ", text) if "\\u0000" in text else text
