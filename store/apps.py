from django.apps import AppConfig
from django.conf import settings
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.backends.signals import connection_created

from health.objects.digests import use_key

# A process that has held a lock for this long, and done nothing, loses it.
FROZEN_AFTER_SECONDS = 60
_POSTGRESQL_SETTINGS = (
    # On large tables it would spend longer compiling a page's query than running it.
    "SET jit = off;"
    # Times can be read in no other style.
    "SET DateStyle = ISO;"
    f"SET idle_in_transaction_session_timeout = '{FROZEN_AFTER_SECONDS}s'"
)


class StoreConfig(AppConfig):
    name = "store"

    def ready(self) -> None:
        use_key(settings.SECRET_KEY)
        connection_created.connect(_set_up_postgresql)


def _set_up_postgresql(connection: BaseDatabaseWrapper, **_: object) -> None:
    if connection.vendor == "postgresql":
        from store.timestamps import TimestampLoader

        connection.connection.adapters.register_loader("timestamptz", TimestampLoader)
        connection.connection.execute(_POSTGRESQL_SETTINGS)
