"""Whether the database has this release's tables, and giving it them."""

import logging
import time
import zlib

from django.core.management import call_command
from django.db import OperationalError, connection, transaction
from django.db.migrations.executor import MigrationExecutor

logger = logging.getLogger(__name__)

# While we wait for a table, all who want it wait behind us. So we give way, and let them work in between.
_LOCK_SECONDS, _PAUSE_SECONDS = 5, 5
_LOCK_NOT_AVAILABLE, _DEADLOCK = "55P03", "40P01"


def needs_migration() -> bool:
    executor = MigrationExecutor(connection)
    return bool(executor.migration_plan(executor.loader.graph.leaf_nodes()))


def migrate_postgresql() -> None:
    """In one transaction, so running processes never meet half an upgrade, and a failure leaves them working.

    Any number of processes may call it at once.
    """
    while needs_migration():
        try:
            _migrate_at_once()
        except OperationalError as error:
            if getattr(error.__cause__, "sqlstate", "") not in (_LOCK_NOT_AVAILABLE, _DEADLOCK):
                raise
            logger.warning("The migration waits for tables that are in use, such as by a backup")
            time.sleep(_PAUSE_SECONDS)


@transaction.atomic
def _migrate_at_once() -> None:
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_advisory_xact_lock(%s)", [zlib.crc32(b"kubevitals migrating")])
        if not needs_migration():
            return
        cursor.execute(f"SET LOCAL lock_timeout = '{_LOCK_SECONDS}s'")
        # All first, or we could have to give way when most of the work is done.
        if tables := connection.introspection.django_table_names(only_existing=True):
            cursor.execute(f"LOCK TABLE {', '.join(map(connection.ops.quote_name, sorted(tables)))}")
        # A table can't be altered while checks of its rows are put off.
        cursor.execute("SET CONSTRAINTS ALL IMMEDIATE")
    call_command("migrate", verbosity=0)
