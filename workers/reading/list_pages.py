"""Decode the API's lists, one page at a time."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from typing import Generic, NamedTuple, TypeVar

import msgspec

from health.objects.decode import DECODE_ERRORS, UnreadableObjectError, decoder_for
from health.objects.meta import Fields, KubeObject, object_key
from health.objects.spec import KindSpec
from workers.client.connection import Connection
from workers.client.errors import ClusterError

T = TypeVar("T")

PAGE_SIZE = 500


class AnyMetadata(Fields, frozen=True):
    uid: str = ""
    resource_version: str = ""


class AnyObject(Fields, frozen=True):
    metadata: AnyMetadata = AnyMetadata()


class _Stamp(Fields, frozen=True):
    name: str | None = None
    namespace: str | None = None
    resource_version: str | None = None


class _Stamped(Fields, frozen=True):
    metadata: _Stamp | None = None


class ListMetadata(Fields, frozen=True):
    resource_version: str
    continue_token: str = msgspec.field(default="", name="continue")


class ListBody(msgspec.Struct, Generic[T]):
    metadata: ListMetadata
    items: list[T] | None = None


class Page(NamedTuple):
    objects: list[KubeObject]
    unreadable: int
    version: str
    date: datetime


def decode_answer(body: bytes | msgspec.Raw, shape: type[T]) -> T:
    try:
        return msgspec.json.decode(body, type=shape)
    except ValueError as error:
        raise ClusterError("unreachable", f"The answer is not from a Kubernetes API, or is damaged: {error}") from error


def current_version(connection: Connection, spec: KindSpec, namespace: str = "") -> str:
    answer = connection.get(spec.path(namespace), limit=1)
    return decode_answer(answer.body, ListBody[msgspec.Raw]).metadata.resource_version


def list_pages(connection: Connection, spec: KindSpec, size: int = PAGE_SIZE, namespace: str = "") -> Iterator[Page]:
    query: dict[str, str] = {}
    while True:
        body, date = connection.get(spec.path(namespace), patience=None, limit=size, **query)
        metadata, objects, unreadable = _decode_page(body, spec)
        # So that the next page can have its memory.
        del body
        yield Page(objects, unreadable, metadata.resource_version, date)
        if not metadata.continue_token:
            return
        query = {"continue": metadata.continue_token}


def list_versions(connection: Connection, spec: KindSpec, namespace: str) -> tuple[str, dict[str, str]]:
    """The list's version, and that of each object by its key."""
    query: dict[str, str] = {}
    versions: dict[str, str] = {}
    while True:
        body = connection.list_metadata(spec.path(namespace), limit=PAGE_SIZE, **query)
        page = decode_answer(body, ListBody[_Stamped | None])
        stamps = ((item and item.metadata) or _Stamp() for item in page.items or ())
        versions |= {object_key(each.namespace, each.name or ""): each.resource_version or "" for each in stamps}
        if not page.metadata.continue_token:
            return page.metadata.resource_version, versions
        query = {"continue": page.metadata.continue_token}


def _decode_page(body: bytes, spec: KindSpec) -> tuple[ListMetadata, list[KubeObject], int]:
    """Item by item takes two passes over the text, so that is only for a page with an odd one."""
    if spec.reader is None:
        with suppress(*DECODE_ERRORS):
            whole = decoder_for(ListBody[spec.type]).decode(body)  # type: ignore[name-defined]
            return whole.metadata, whole.items or [], 0
    page, objects = decode_answer(body, ListBody[msgspec.Raw]), []
    for item in page.items or ():
        with suppress(UnreadableObjectError):
            objects.append(spec.read(item))
    return page.metadata, objects, len(page.items or ()) - len(objects)
