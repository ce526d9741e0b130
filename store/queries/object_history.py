"""The past of one object, up to the viewpoint's time. Narrow the viewpoint to its cluster first."""

from datetime import datetime
from typing import NamedTuple

from django.db.models import F, Value, Window
from django.db.models.functions import Lag

from health.objects.event import Event
from health.objects.meta import Ref
from store.models import EventVersion
from store.polls.rows import TABLES
from store.queries.viewpoint import Viewpoint

MOST_EVENT_VERSIONS = 150
MOST_CHANGES = 200
STATE_COLUMNS = {"Node": "state", "Pod": "status"}


class StateChange(NamedTuple):
    at: datetime
    state: str


def events_about(viewpoint: Viewpoint, about: Ref) -> list[Event]:
    """The last state of each recent event, also after Kubernetes has let it expire. Oldest first."""
    versions = viewpoint.past_versions(EventVersion).filter(about=str(about)).reverse()[:MOST_EVENT_VERSIONS]
    return [version.object for version in {version.key: version for version in list(versions)[::-1]}.values()]


def state_changes(viewpoint: Viewpoint, ref: Ref) -> list[StateChange]:
    """When a node's or a pod's state changed, oldest first. The query skips the many versions with the same state."""
    column = STATE_COLUMNS[ref.kind]
    before = Window(Lag(column, default=Value("")), order_by=["valid_from", "pk"])
    versions = viewpoint.past_versions(TABLES[ref.kind]).filter(key=str(ref)).annotate(before=before)
    changes = versions.exclude(before=F(column)).reverse().values_list("valid_from", column)[:MOST_CHANGES]
    return [StateChange(*change) for change in changes][::-1]
