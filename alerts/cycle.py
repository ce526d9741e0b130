"""One round of alerting: look, decide, send. Any number of processes may run it at any time."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import datetime
from functools import partial

from django.conf import settings
from django.db import connection, transaction
from django.forms import model_to_dict
from django.utils import timezone

from alerts.channels.catalogue import CHANNELS
from alerts.channels.owed import undelivered_alarms
from alerts.channels.sender import send_due
from alerts.deciding.decision import decide
from alerts.deciding.ending import last_words
from alerts.deciding.matching import Recipients, all_routes
from alerts.deciding.timing import Terms
from alerts.left_open import has_mended_incidents, resolve_mended_incidents
from alerts.liveness.cycle_failures import Failures, recoverable, stored_failures
from alerts.liveness.last_cycle import note_cycle
from alerts.locks import exclusive
from alerts.messages.config_notice import is_config_notice_due, post_config_notice
from alerts.messages.digest import is_digest_due, post_digests
from alerts.messages.outbox import overflow_due, post, summarize_overflow
from alerts.messages.weekly_review import is_review_due, post_reviews
from alerts.models import Bookmark
from alerts.models.silences import silences_in_force
from alerts.state.due_clusters import Look, clusters_to_decide
from alerts.state.load_and_save import StoredBoard, abandon, namespace_labels_of
from store.config import AlertSettings, Config
from store.config.file import current_config
from store.config.routes import channel_of
from store.models import Cluster
from store.polls.blindness import review_blindness

Clock = Callable[[], datetime]


def run_cycle(clock: Clock = timezone.now) -> None:
    """For workers. The watchdog takes over when they stop calling it."""
    if not settings.DEMO:
        config = current_config()
        decide_and_send(config, clock)
        note_cycle(config.alerts, clock())


def decide_and_send(config: Config, clock: Clock) -> None:
    failures = Failures()
    try:
        _review_blindness(config, clock(), failures)
        with exclusive("deciding") as is_ours:
            if is_ours:
                _decide(_terms(config, clock()), failures)
    finally:
        # What is already in the outbox must go even if deciding fails.
        send_due(config.alerts, clock)


def follow_without_sending(cluster: Cluster, now: datetime) -> None:
    """For the demo, whose incidents have pages like any others."""
    look = Look(cluster.pk, cluster.name, False, cluster.polled_at, None, "", None)
    stored = StoredBoard(look, now)
    decide([stored.board], Terms(now, AlertSettings(), (), (), Config().poll_interval))
    stored.save(now)


def _terms(config: Config, now: datetime) -> Terms:
    silences = [silence.matchers for silence in silences_in_force(now)]
    routes = all_routes(config.alerts, settings.ALERT_TO)
    return Terms(
        now,
        config.alerts,
        routes,
        silences,
        config.poll_interval,
        keeping_state=Recipients(routes, lambda each: CHANNELS[channel_of(each)].keeps_state),
        acknowledging=Recipients(routes, lambda each: CHANNELS[channel_of(each)].takes_acknowledgements),
        programs=Recipients(routes, lambda each: not CHANNELS[channel_of(each)].is_capped),
        undelivered=undelivered_alarms() if any(route.knows_of_teams for route in routes) else {},
    )


def _review_blindness(config: Config, now: datetime, failures: Failures) -> None:
    # All at once takes the fewest queries. If that fails, the error is met again below, under its cluster's name.
    with suppress(Exception), recoverable():
        review_blindness(config, now)
        return
    for cluster_id, name in Cluster.objects.values_list("pk", "name"):
        with failures.caught(name):
            review_blindness(config, now, cluster_id)


def _decide(terms: Terms, failures: Failures) -> None:
    failed_before = stored_failures()
    if overflow_due(terms.now).exists():
        with failures.caught(), transaction.atomic():
            summarize_overflow(terms.now)
    # A cluster that is known to fail is tried apart first, so that it doesn't cost the others a second attempt.
    due = clusters_to_decide(terms)
    looks = [look for look in due if look.name not in failed_before or _works_alone(look, terms, failures)]
    _decide_all_that_work(looks, terms, failures)
    for is_due, send in (
        (is_digest_due, partial(post_digests, failures=failures)),
        (is_review_due, post_reviews),
        (has_mended_incidents, resolve_mended_incidents),
        (is_config_notice_due, post_config_notice),
    ):
        if is_due(terms):
            with failures.caught(), transaction.atomic():
                # Asked again now that we can write, in case this process was frozen in between.
                if is_due(terms):
                    send(terms)
    failures.store(failed_before, terms.now)


def _decide_all_that_work(looks: Sequence[Look], terms: Terms, failures: Failures) -> None:
    """Clusters are decided together so that they share messages. An error then doesn't say whose it is."""
    if _decided_together(looks, terms):
        return
    working = [look for look in looks if _works_alone(look, terms, failures)]
    if not _decided_together(working, terms):
        # They fail only in company, and a message for each is better than none.
        for look in working:
            with failures.caught(look.name):
                _decide_and_save([look], terms)


def _decided_together(looks: Sequence[Look], terms: Terms) -> bool:
    if not looks:
        return True
    with suppress(Exception), recoverable():
        _decide_and_save(looks, terms)
        return True
    return False


def _works_alone(look: Look, terms: Terms, failures: Failures) -> bool:
    with failures.caught(look.name):
        _decide_and_save([look], terms, is_trial=True)
        return True
    return False


def _decide_and_save(looks: Sequence[Look], terms: Terms, *, is_trial: bool = False) -> None:
    """Stores all of it or, after an error or in a trial, nothing."""
    stored = [StoredBoard(look, terms.now) for look in looks if not look.is_removed]
    for each in stored if any(route.reads_namespace_labels for route in terms.routes) else ():
        each.board.namespace_labels = namespace_labels_of(each.look.cluster_id)
    entries = decide([each.board for each in stored], terms)
    for look in looks:
        entries += last_words(StoredBoard(look, terms.now).board, terms) if look.is_removed else ()
    with transaction.atomic():
        if _was_decided_meanwhile(looks):
            return
        post(entries, terms.settings.hourly_cap, terms.now, Recipients(r for r in terms.routes if r.logs))
        for each in stored:
            each.save(terms.now)
        for look in looks:
            if look.is_removed:
                abandon(look.cluster_id, terms.now)
        if connection.vendor == "postgresql":
            # It would check foreign keys only when the whole cycle commits, and then undo every cluster's work.
            connection.check_constraints()
        transaction.set_rollback(is_trial)


def _was_decided_meanwhile(looks: Sequence[Look]) -> bool:
    """By another process, while this one was frozen and lost its lock."""
    marks = Bookmark.objects.in_bulk([look.cluster_id for look in looks])
    seen = {look.cluster_id: model_to_dict(look.bookmark) for look in looks if look.bookmark}
    return seen != {cluster_id: model_to_dict(mark) for cluster_id, mark in marks.items()}
