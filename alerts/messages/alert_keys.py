"""Name the alerts that an incident has in a service that keeps state.

A key is made of what the cluster shows. So a database that is restored in mid-incident comes to the same key again,
pages nobody twice, and can still end the alert.
"""

from collections.abc import Iterator
from itertools import chain, count

from alerts.channels.alert_history import is_free
from alerts.deciding.state import Entry, Notice
from alerts.models import Message
from store.config import channel_of


def keys_of(entry: Entry) -> list[str]:
    """Its own alert comes last, after those of the incidents that were folded into it."""
    # An earlier release may have let the messages expire. Its key was the incident's id.
    return _keys_in(entry.notice) or [entry.incident.id]


def new_key(entry: Entry) -> str:
    """A pager would add it to an alert that is still open under the same key, and page nobody."""
    return next(
        key for key in chain(_of_other_routes(entry), _from_the_cluster(entry)) if is_free(entry.recipient, key)
    )


def _keys_in(notice: Notice) -> list[str]:
    firsts = Message.objects.filter(message_id__in=notice.thread).order_by("pk")
    return list(dict.fromkeys(firsts.values_list("alert_key", flat=True)))


def _of_other_routes(entry: Entry) -> Iterator[str]:
    """A route that was renamed still leads to the same pager."""
    for recipient, notice in entry.incident.notices.items():
        if not entry.notice.thread and channel_of(recipient) == channel_of(entry.recipient):
            yield from _keys_in(notice)[-1:]


def _from_the_cluster(entry: Entry) -> Iterator[str]:
    # The start of a lasting trouble is left out if possible, as the cluster may show another after a restore: that
    # of a pod's latest crash, or of the pod that replaced it.
    group = entry.incident.group or entry.incident.id
    if entry.notice.lasting:
        yield group
    dated = f"{group}-{entry.since:%Y%m%dT%H%M%S}"
    yield dated
    yield from (f"{dated}-{number}" for number in count(2))
