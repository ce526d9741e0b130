"""A try at a message is committed before it begins, and holds that message for a limited time.

So nothing is sent while the database can't be written, and a frozen sender keeps only its own message, briefly.
"""

import os
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta
from pathlib import Path

from django.db import Error, connection
from django.db.models import QuerySet

from alerts.models import Message

CLAIM_LENGTH = timedelta(seconds=30)
RENEW_EVERY_SECONDS = 5.0


def claim(message: Message, now: datetime) -> bool:
    """False if another sender was first."""
    taken = {
        "attempts": message.attempts + 1,
        "attempted_at": now,
        "due_at": now + CLAIM_LENGTH,
        "sender": f"{_machine()} {os.getpid()}",
    }
    if not unchanged(message).update(**taken):
        return False
    message.refresh_from_db(fields=[*taken, "text", "html"])
    return message.attempts == taken["attempts"]


def unchanged(message: Message) -> QuerySet[Message]:
    """Its row, unless another sender has begun or ended a try since it was read."""
    same = {"attempts": message.attempts, "sender": message.sender}
    return Message.objects.filter(pk=message.pk, state=Message.State.PENDING, **same)


@contextmanager
def kept(message: Message, clock: Callable[[], datetime]) -> Iterator[None]:
    """Renews the claim for as long as the block takes and this process runs."""
    done = threading.Event()

    def renew() -> None:
        while not done.wait(RENEW_EVERY_SECONDS):
            with suppress(Error):
                unchanged(message).update(due_at=clock() + CLAIM_LENGTH)
            connection.close()

    threading.Thread(target=renew, name="claim", daemon=True).start()
    try:
        yield
    finally:
        done.set()


def release_those_of_the_dead(pending: QuerySet[Message], now: datetime) -> None:
    """A process on this machine is known to have ended without waiting for its claim to run out."""
    for sender in pending.filter(sender__startswith=f"{_machine()} ").values_list("sender", flat=True):
        try:
            os.kill(int(sender.rpartition(" ")[2]), 0)
        except ProcessLookupError:
            pending.filter(sender=sender).update(sender="", due_at=now)
        except PermissionError:
            continue


def _machine() -> str:
    """Equal only for processes that see each other's ids. Containers can share a host name, and yet don't."""
    try:
        return f"{Path('/proc/sys/kernel/random/boot_id').read_text().strip()}/{Path('/proc/self/ns/pid').readlink()}"
    except OSError:
        return socket.gethostname()
