"""Keep the stored clusters in step with the configured ones."""

from collections.abc import Collection, Mapping

from django.db.models import F, QuerySet
from django.utils import timezone

from health.errors import InputError
from health.rules.cluster.cluster_blind import ANOTHER_CLUSTER
from health.text.words import some_of
from store.models import Cluster


def watched_clusters() -> QuerySet[Cluster]:
    return Cluster.objects.filter(demo=False, removed_at=None)


def contexts_in_use() -> dict[str, str]:
    """By the name of each watched cluster."""
    rows = watched_clusters().values_list("name", "polled_context", "context")
    return {name: polled or configured for name, polled, configured in rows}


def sync_clusters(contexts: Mapping[str, str]) -> dict[str, int]:
    """Takes each cluster's context by its name, and returns its id. Writes only what differs, and removes none."""
    stored = {
        cluster.name: cluster for cluster in Cluster.objects.filter(demo=False).only("name", "context", "removed_at")
    }
    now = timezone.now()
    for name, context in contexts.items():
        if name not in stored:
            stored[name], _ = Cluster.objects.get_or_create(name=name, demo=False, defaults={"context": context})
        elif stored[name].removed_at:
            fresh_start = {
                "removed_at": None,
                "watched_since": now,
                "progress_at": None,
                "overdue_since": None,
                "failures": 0,
            }
            Cluster.objects.filter(pk=stored[name].pk).update(context=context, **fresh_start)
        elif stored[name].context != context:
            Cluster.objects.filter(pk=stored[name].pk).update(context=context)
    return {name: stored[name].pk for name in contexts}


def remove_clusters(names: Collection[str]) -> None:
    watched_clusters().filter(name__in=names).update(removed_at=timezone.now())


def accept_successor(name: str) -> None:
    """Lets the cluster that the last poll met take over the name, and no other."""
    watched = watched_clusters()
    if watched.filter(name=name, error_cause=ANOTHER_CLUSTER).update(accepted=F("stranger"), retry_at=None):
        return
    if name in (names := list(watched.values_list("name", flat=True))):
        raise InputError(f"the last poll of {name} met no other cluster, so there is nothing to accept")
    raise InputError(f"no cluster {name!r} is watched; those that are: {some_of(names) or 'none'}")
