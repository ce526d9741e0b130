"""Name the alerts that an incident has in a service that keeps state.

A key says in which cluster what has failed, and since when. All of that is read from the cluster. So a database that
is restored in mid-incident comes to the same key again, and an alert that we have lost track of can't take in the
page for a later outage.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from hashlib import blake2b
from itertools import chain, count

from django.db.models import Q

from alerts.channels.alert_history import is_free, is_routed
from alerts.deciding.state import Alarm, Entry, Incident, Notice
from alerts.messages.onset import onsets_of
from alerts.messages.sources import Sources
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


def keys_of_troubles(entries: Iterable[Entry], sources: Sources) -> dict[tuple[str, str], str]:
    """For `new_key`, by the ids of an incident and of the new trouble in it."""
    by_cluster: defaultdict[str, list[tuple[Incident, Alarm]]] = defaultdict(list)
    for entry in entries:
        if entry.new_trouble:
            by_cluster[entry.cluster].append((entry.incident, entry.new_trouble))
    keys = {}
    for name, troubles in by_cluster.items():
        cluster = sources.cluster(name)
        onsets = onsets_of((lead for _, lead in troubles), cluster)
        for incident, lead in troubles:
            keys[incident.id, lead.id] = f"{_digest(cluster, incident, lead)}-{onsets[lead.id]:%Y%m%dT%H%M%S}"
    return keys


def new_key(entry: Entry, of_its_trouble: str) -> str:
    """A pager would add it to an alert that is still open under the same key, and page nobody."""
    numbered = (f"{of_its_trouble}-{number}" for number in count(2))
    keys = chain(_from_before_a_rename(entry), [of_its_trouble], numbered)
    return next(key for key in keys if is_free(entry.recipient, key))


def _keys_in(notice: Notice) -> list[str]:
    firsts = Message.objects.filter(message_id__in=notice.thread).exclude(alert_key="").order_by("pk")
    return list(dict.fromkeys(firsts.values_list("alert_key", flat=True)))


def _from_before_a_rename(entry: Entry) -> Iterator[str]:
    """A route that was renamed still leads to the same pager."""
    for recipient, notice in entry.incident.notices.items():
        is_alike = notice.namespaces == entry.notice.namespaces and channel_of(recipient) == channel_of(entry.recipient)
        if is_alike and not entry.notice.thread and not is_routed(recipient):
            yield from _keys_in(notice)[-1:] or [entry.incident.id]


def _digest(cluster: Cluster, incident: Incident, lead: Alarm) -> str:
    # Installations often share a cluster's name. And of one incident, a team is paged for its workload and someone
    # else for the node, which are two alerts.
    what = (cluster.identity, incident.group or incident.id, str(lead.workload or lead.ref))
    return blake2b("\0".join(what).encode(errors="replace"), digest_size=10).hexdigest()
