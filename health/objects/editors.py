"""Who last wrote each field of an object's spec, from its `managedFields`."""

from functools import lru_cache
from sys import intern

from msgspec import field
from msgspec.structs import force_setattr

from health.objects.meta import Fields, Metadata, Time


class _Unread(Fields, frozen=True):
    pass


class _OwnedFields(Fields, frozen=True):
    spec: dict[str, _Unread] = field(default={}, name="f:spec")
    # A ConfigMap has these in place of a spec.
    data: _Unread | None = field(default=None, name="f:data")
    binary_data: _Unread | None = field(default=None, name="f:binaryData")


_NOTHING_OWNED = _OwnedFields()


class _ManagedFields(Fields, frozen=True):
    manager: str = ""
    time: Time | None = None
    owned: _OwnedFields = field(default=_NOTHING_OWNED, name="fieldsV1")


class Editor(Fields, frozen=True):
    """A field manager, such as `helm` or `kubectl-edit`."""

    name: str = ""
    # Of its latest write. The API server leaves it out for a write through `scale`.
    at: Time | None = None
    # The fields of the spec that it has a part in, by their JSON names.
    fields: tuple[str, ...] = ()


@lru_cache(maxsize=1024)
def _field_names(*keys: str) -> tuple[str, ...]:
    return tuple([key[2:] for key in keys if key.startswith("f:")])


class EditedMetadata(Metadata, frozen=True):
    """For the kinds whose changes matter."""

    # Read only to make `editors`, which is a small part of it.
    managed_fields: tuple[_ManagedFields, ...] = ()
    editors: tuple[Editor, ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.managed_fields:
            editors = tuple(
                Editor(intern(entry.manager), entry.time, _field_names(*entry.owned.spec))
                for entry in self.managed_fields
                if entry.owned != _NOTHING_OWNED
            )
            force_setattr(self, "editors", editors)
            force_setattr(self, "managed_fields", ())
