"""A whole list as CSV, streamed, with no cell that a spreadsheet would run."""

import csv
import io
import json
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from django.db.models import QuerySet
from django.http import StreamingHttpResponse
from rest_framework.serializers import Serializer

from store.bulk import batches
from store.queries.parameters import ParameterError

MOST_ROWS = 200_000
FORMULA_STARTS = ("=", "+", "-", "@")
# A terminal would act on these when the file is printed. Tabs and line breaks are safe inside quotes.
_CONTROLS = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def csv_response(rows: QuerySet[Any] | Sequence[Any], serializer: Serializer[Any], name: str) -> StreamingHttpResponse:
    # Refused at once: a file that was cut short would pass for the whole list.
    if isinstance(rows, QuerySet) and rows.order_by()[MOST_ROWS:].exists():
        raise ParameterError("format", f"an export holds at most {MOST_ROWS:,} rows; narrow the list with filters")
    records = map(serializer.to_representation, rows.iterator(2000) if isinstance(rows, QuerySet) else rows)
    return StreamingHttpResponse(
        _chunks(list(_columns(serializer)), records),
        content_type="text/csv; charset=utf-8",
        headers={"Content-Disposition": f'attachment; filename="{name}.csv"'},
    )


def _columns(serializer: Serializer[Any]) -> Iterator[tuple[str, ...]]:
    for name, field in serializer.fields.items():
        if isinstance(field, Serializer):
            yield from ((name, *path) for path in _columns(field))
        elif not field.write_only:
            yield (name,)


def _chunks(columns: list[tuple[str, ...]], records: Iterable[Mapping[str, Any]]) -> Iterator[str]:
    yield ",".join(".".join(path) for path in columns) + "\r\n"
    for batch in batches(records):
        text = io.StringIO()
        # All text is quoted, so that a spreadsheet which splits at `;` can't start a cell inside it.
        writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerows([_cell(record, path) for path in columns] for record in batch)
        yield text.getvalue()


def _cell(record: Mapping[str, Any], path: tuple[str, ...]) -> object:
    value: Any = record
    for name in path:
        value = value and value[name]
    if isinstance(value, dict | list | bool):
        value = json.dumps(value, ensure_ascii=False)
    if not isinstance(value, str):
        return value
    text = _CONTROLS.sub(lambda control: f"\\u{ord(control[0]):04x}", value)
    return f"'{text}" if unicodedata.normalize("NFKC", text.lstrip()[:1]) in FORMULA_STARTS else text
