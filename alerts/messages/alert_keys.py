"""Name the alerts that an incident has in a service that keeps state.

A key says in which cluster what has failed, and since when. All of that is read from the cluster. So a database that
is restored in mid-incident comes to the same key again, and an alert that we have lost track of can't take in the
page for a later outage.
"""

from collections.abc import Iterator
from hashlib import blake2b
from itertools import chain, count

from django.db.models import Q

from alerts.channels.alert_history import is_free, is_routed
from alerts.deciding.state import Alarm, Entry, Notice
from alerts.messages.onset import onset_of
from alerts.models import IncidentEvent, Message
from store.config.routes import channel_of
from store.models import Cluster


def keys_of(entry: Entry) -> list[str]:
    """Its own alert comes last, after those of the incidents that were folded into it."""
    # An earlier release's key was the incident's id. It may have let the messages expire, or written one with no key
    # while it ran on after the migration.
    keys = _keys_in(entry.notice) or [entry.incident.id]
    told = IncidentEvent.objects.filter(incident=entry.incident.id, kind=IncidentEvent.Kind.MESSAGE).values("text")
    ours = Q(message_id__in=told) | Q(message_id__in=entry.notice.thread)
    Message.objects.filter(ours, recipient=entry.recipient, alert_key="").update(alert_key=keys[-1])
    return keys


def new_key(entry: Entry, lead: Alarm) -> str:
    """A pager would add it to an alert that is still open under the same key, and page nobody."""
    keys = chain(_from_before_a_rename(entry), _from_the_cluster(entry, lead))
    return next(key for key in keys if is_free(entry.recipient, key))


def _keys_in(notice: Notice) -> list[str]:
    firsts = Message.objects.filter(message_id__in=notice.thread).exclude(alert_key="").order_by("pk")
    return list(dict.fromkeys(firsts.values_list("alert_key", flat=True)))


def _from_before_a_rename(entry: Entry) -> Iterator[str]:
    """A route that was renamed still leads to the same pager."""
    for recipient, notice in entry.incident.notices.items():
        is_alike = channel_of(recipient) == channel_of(entry.recipient) and notice.namespaces == entry.notice.namespaces
        if is_alike and not entry.notice.thread and not is_routed(recipient):
            yield from _keys_in(notice)[-1:] or [entry.incident.id]


def _from_the_cluster(entry: Entry, lead: Alarm) -> Iterator[str]:
    cluster = Cluster.objects.get(name=entry.cluster, demo=False)
    # Installations often share a cluster's name. And of one incident, a team is paged for its workload and someone
    # else for the node, which are two alerts.
    what = (cluster.identity, entry.incident.group or entry.incident.id, str(lead.workload or lead.ref))
    digest = blake2b("\0".join(what).encode(errors="replace"), digest_size=10).hexdigest()
    dated = f"{digest}-{onset_of(lead, cluster):%Y%m%dT%H%M%S}"
    yield dated
    yield from (f"{dated}-{number}" for number in count(2))
