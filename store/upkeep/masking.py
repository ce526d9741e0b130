"""Mask the credentials in text that an earlier release stored. For migrations.

It uses today's patterns, not a copy: the later an installation upgrades, the more is masked.
"""

import html
import json
import re
from collections.abc import Callable
from typing import Any

from django.db import connection
from django.db.models import QuerySet

from health.text.redaction import redacted
from store.bulk import BATCH_SIZE

Mask = Callable[[Any], Any]

_JSON_TEXT = r'"(?:[^"\\]|\\.)*+"'


def mask_rows(rows: QuerySet[Any], **masks: Mask) -> None:
    """`masks` has a function for each column. Only the rows that it changes are written."""
    if connection.vendor == "sqlite":
        # Or the old text would stay in the file's free pages.
        connection.cursor().execute("PRAGMA secure_delete = ON")
    listed = rows.order_by("pk").values_list("pk", *masks)
    batch = list(listed[:BATCH_SIZE])
    while batch:
        for pk, *values in batch:
            masked = [mask(value) for mask, value in zip(masks.values(), values, strict=True)]
            if masked != values:
                rows.model._default_manager.filter(pk=pk).update(**dict(zip(masks, masked, strict=True)))
        batch = list(listed.filter(pk__gt=batch[-1][0])[:BATCH_SIZE])


def in_values(value: Any) -> Any:
    """For a text, or for the lists and mappings of a JSON column."""
    if isinstance(value, dict):
        return {key: in_values(item) for key, item in value.items()}
    if isinstance(value, list):
        return [in_values(item) for item in value]
    return redacted(value) if isinstance(value, str) else value


def in_json(*keys: str) -> Mask:
    """For JSON that is stored as text: in the values of these keys, or in all of them. All else stays as it is."""
    before = "|".join(re.escape(f'"{key}":') for key in keys)
    texts = re.compile(f"({before})({_JSON_TEXT})")

    def masked(found: re.Match[str]) -> str:
        text = json.loads(found[2])
        return found[0] if redacted(text) == text else found[1] + json.dumps(redacted(text))

    return lambda stored: texts.sub(masked, stored)


def in_html(page: str) -> str:
    def masked(found: re.Match[str]) -> str:
        text = html.unescape(found[0])
        return found[0] if redacted(text) == text else html.escape(redacted(text))

    return re.sub(r"(?<=>)[^<]+", masked, page)
