"""Celery tasks. All state is in the database, so a lost or repeated task does no harm."""

import logging
import threading
import time
from collections import defaultdict
from collections.abc import Container
from contextlib import closing
from functools import lru_cache

from celery import shared_task
from django.conf import settings
from django.db import connection
from django.db.models import Q
from django.utils import timezone

from alerts import retention as alert_retention
from alerts.cycle import run_cycle
from health.text.words import some_of
from store.config import Config
from store.config.file import current_config
from store.models import Cluster
from store.polls.claims import is_due, turn_after
from store.polls.cluster_sync import contexts_in_use, remove_clusters, sync_clusters
from store.polls.placement import adopt, note_clusters, place_clusters, unwanted_clusters
from store.upkeep import retention
from workers.open_incidents import has_open_incident
from workers.polling import Poller
from workers.stale_tasks import RepeatedTask, every
from workers.targets import Target, watched_targets

logger = logging.getLogger(__name__)

_pollers: defaultdict[str, Poller] = defaultdict(Poller)
_pollers_lock = threading.Lock()
# This worker's, if it has one; see `workers.duty`.
own_slot: int | None = None


def current_targets() -> dict[str, Target]:
    return {each.name: each for each in watched_targets(current_config(), contexts_in_use(), has_open_incident)}


@lru_cache(maxsize=1)
def _targets_at(_second: int, _config_id: int) -> dict[str, Target]:
    """Making them all for each poll would cost the square of the number of clusters."""
    return current_targets()


@shared_task(base=RepeatedTask)
def queue_polls() -> None:
    if settings.DEMO:
        return
    config, targets = current_config(), current_targets()
    if own_slot:
        # First, or another worker could find a new cluster on no list, and remove it.
        note_clusters(own_slot, targets)
    ids = sync_clusters({name: target.context for name, target in targets.items()})
    remove_clusters(unwanted_clusters() - targets.keys())
    _warn_of_lacking(frozenset(contexts_in_use().keys() - targets.keys()))
    _keep_only(ids)
    slots = place_clusters()
    # If the workers fall behind, this order lets the clusters take turns, with the dead ones last.
    due = Cluster.objects.filter(is_due(timezone.now())).order_by("failures", "attempted_at")
    for cluster_id, name, attempted_at in due.values_list("pk", "name", "attempted_at"):
        route = {"queue": queue_of(slots[cluster_id])} if cluster_id in slots else {}
        # In a header, since the previous release's workers would refuse another argument.
        options = every(config.poll_interval.total_seconds(), turn=turn_after(attempted_at))
        poll_cluster.apply_async((cluster_id, name), **route | options)


@lru_cache(maxsize=1)
def _warn_of_lacking(names: frozenset[str]) -> None:
    """Once, until they change."""
    if names:
        logger.warning("This worker's configuration lacks %s, which is left to other workers", some_of(sorted(names)))


def queue_of(slot: int) -> str:
    return f"polls-{slot}"


def forget_clusters_of_others(slot: int) -> None:
    ours = Cluster.objects.filter(Q(worker=slot) | Q(worker=None), removed_at=None)
    _keep_only(set(ours.values_list("name", flat=True)))


def _keep_only(names: Container[str]) -> None:
    with _pollers_lock:
        for name in [name for name, poller in _pollers.items() if not (name in names or poller.busy.locked())]:
            _pollers.pop(name).session.close()


@shared_task(base=RepeatedTask)
def poll_cluster(cluster_id: int, name: str) -> None:
    config = current_config()
    if target := _targets_at(int(time.monotonic()), id(config)).get(name):
        with _pollers_lock:
            poller = _pollers[name]
        if not poller.poll(cluster_id, target, config, (poll_cluster.request.headers or {}).get("turn")):
            return
        if own_slot:
            adopt(cluster_id, own_slot)
        if (wait := poller.seconds_until_a_lease_is_stale(config)) is not None:
            timer = threading.Timer(wait, _look_again, (poller, cluster_id, target, config))
            timer.daemon = True
            timer.start()


def _look_again(poller: Poller, cluster_id: int, target: Target, config: Config) -> None:
    if _pollers.get(target.name) is poller:
        with closing(connection):
            poller.poll(cluster_id, target, config)


@shared_task(base=RepeatedTask)
def send_alerts() -> None:
    run_cycle()


@shared_task(base=RepeatedTask)
def delete_expired() -> None:
    config, now = current_config(), timezone.now()
    retention.delete_expired(config.retention, now)
    alert_retention.delete_expired(config, now)


@shared_task
def prove_alive() -> None:
    """Receiving it is all that matters; see `kubevitals.runtime.stall_guard` and `workers.duty`."""
