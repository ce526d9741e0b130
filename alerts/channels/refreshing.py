"""Send an alert again and again to a service that would forget it."""

from datetime import datetime, timedelta

from django.db.models import Q

from alerts.channels.catalogue import CHANNELS
from alerts.deciding.state import Standing
from alerts.models import IncidentRecord, Message
from health.rules.cluster.cluster_blind import CLUSTER_BLIND
from store.config import AlertSettings
from store.models import Cluster

# A service that forgets an alert also forgets its end if it restarts before it has passed that on.
# So its channel is offered the end again, and sends it if that may have happened.
_ENDING_REFRESHED_FOR = timedelta(minutes=5)
_JUST_POLLED = timedelta(minutes=1)


def queue_refreshes(settings: AlertSettings, now: datetime) -> None:
    for name, channel in CHANNELS.items():
        if channel.refresh_every and any(getattr(route, name) for route in settings.routes):
            sent = Message.objects.filter(is_refreshed=True, channel=name, state=Message.State.SENT)
            if (due := sent.exclude(attempted_at__range=(now - channel.refresh_every, now))).exists():
                is_ending = Q(kind__in=Message.ENDINGS)
                old = due.filter(is_ending).exclude(created_at__range=(now - _ENDING_REFRESHED_FOR, now))
                old.update(is_refreshed=False)
                due.filter(is_ending | _still_true(now)).update(state=Message.State.PENDING, due_at=now, attempts=0)


def _still_true(now: datetime) -> Q:
    """A restored database holds alarms that have ended since. Sent again, they would fire anew.

    So an alarm waits for a poll that still finds it, unless the cluster has been reported as unreadable.
    """
    incidents = IncidentRecord.objects.filter(cluster__in=Cluster.objects.all(), ended_at=None)
    blind = incidents.filter(rule=CLUSTER_BLIND.id, quiet_since=None).exclude(standing=Standing.WAITING)
    is_polled = Q(progress_at__range=(now - _JUST_POLLED, now + _JUST_POLLED))
    known = Cluster.objects.filter(is_polled | Q(pk__in=blind.values("cluster")), demo=False)
    quiet = incidents.exclude(quiet_since=None).values_list("notices", flat=True)
    threads = [first for notices in quiet for notice in notices.values() for first in notice["thread"]]
    recovering = Message.objects.filter(message_id__in=threads).values("alert_key")
    return Q(cluster__in=known.values("name")) & ~Q(alert_key__in=recovering)
