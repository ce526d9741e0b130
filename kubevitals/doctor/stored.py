"""Check the database, and by what it holds, whether the workers are at work."""

from collections.abc import Callable
from datetime import timedelta
from pathlib import Path

from django.db import Error, connection
from django.db.models import Max
from django.utils import timezone

from alerts.liveness.last_cycle import last_cycle, stalled_since
from alerts.models import Message
from alerts.queries import is_given_up
from health.text.words import count_of, format_duration, some_of
from kubevitals.doctor.results import Result, failed, ok, skipped, warning
from store.config import Config
from store.models import Cluster
from store.our_clock import CLOCK_LEEWAY, age_of
from store.polls.cluster_sync import watched_clusters
from store.polls.placement import AWAITED_FOR, unlisted_clusters, workers_lacking
from store.upkeep.schema import needs_migration
from store.upkeep.writing import folder_fault, write_fault

# Longer than any backoff, so that a failing cluster is not mistaken for a stopped worker.
POLL_SLACK = timedelta(seconds=60)
_MOST_FAILURES = 20
START_THEM = "Start `kubevitals run`, or `kubevitals beat` and `kubevitals worker{}`. If they run, read their logs."


def check_database() -> list[Result]:
    return [_database()]


def with_database(check: Callable[[Config], list[Result]], config: Config) -> list[Result]:
    database = _database()
    if database.outcome == "ok":
        return check(config)
    # This check may be the only one that runs, as a container's health check.
    if database.outcome == "failed":
        return [failed("This can't be told without the database.", "Mend what `kubevitals doctor database` shows.")]
    return [skipped("The database is not ready.")]


def check_polls(config: Config) -> list[Result]:
    clusters = list(watched_clusters())
    mend = START_THEM.format("")
    if not clusters:
        is_demo = Cluster.objects.filter(demo=True).exists()
        return [skipped("Only the demo has run.") if is_demo else failed("No cluster has been polled.", mend)]
    now, allowed = timezone.now(), config.poll_interval + POLL_SLACK
    names = [c.name for c in clusters]
    if orphans := unlisted_clusters(names):
        text = f"No running worker has {some_of(orphans)} in its configuration."
        wait = format_duration(AWAITED_FOR)
        return [failed(text, f"Start the worker that had it. Otherwise it is removed after {wait}.")]
    # A long first list shows as progress.
    idle_for = {
        c.name: min(age_of(at, now, CLOCK_LEEWAY) for at in (c.watched_since, c.attempted_at, c.progress_at))
        for c in clusters
    }
    if idle := {name: age for name, age in idle_for.items() if age > allowed}:
        least = min(idle.values())
        how_long = "since our clock was set back" if least == timedelta.max else f"for {format_duration(least)}"
        return [_stalled(f"Nothing has polled {some_of(idle)} {how_long}.", mend)]
    troubles = [
        warning(
            f"The last poll of {c.name} failed: {c.error}", "Run `kubevitals doctor clusters` where the worker runs."
        )
        for c in clusters
        if c.failures
    ]
    lacking, _ = workers_lacking(names)
    if uneven := [name for name, slots in lacking.items() if slots]:
        text = f"Some workers lack {some_of(uneven)} in their configuration, so they can't take over."
        troubles.append(warning(text, "Give every worker the same kubevitals.yaml and --context."))
    age = format_duration(max(timedelta(), *idle_for.values()))
    return [ok(f"Workers have tried {count_of(len(clusters), 'cluster')} in the last {age}."), *troubles]


def check_alerts(config: Config) -> list[Result]:
    now, cycled_at, mend = timezone.now(), last_cycle(), START_THEM.format(" --queue mail")
    if cycled_at is None:
        is_demo = Cluster.objects.filter(demo=True).exists()
        return [skipped("Only the demo has run.") if is_demo else failed("No worker has looked for alarms.", mend)]
    age = format_duration(now - cycled_at)
    if stalled_since(config.alerts, now):
        return [_stalled(f"No worker has looked for alarms for {age}.", mend)]
    results = [ok(f"A worker looked for alarms in the last {age}.")]
    waiting = Message.objects.filter(state=Message.State.PENDING).exclude(error="")
    if oldest := waiting.order_by("pk").first():
        text = f"{count_of(waiting.count(), 'message')} could not be delivered yet: {oldest.error}"
        results.append(warning(text, "Mend the mail server or the webhook. Delivery is then tried again."))
    latest = Message.objects.filter(is_given_up(now)).values("recipient").annotate(last=Max("pk")).values("last")
    for lost in Message.objects.filter(pk__in=latest).defer("text", "html").order_by("recipient")[:_MOST_FAILURES]:
        text = f"A message to {lost.recipient} has failed: {lost.error}"
        results.append(warning(text, "Mend the cause. Open incidents are then sent again; see Messages for the rest."))
    return results


def _stalled(text: str, mend: str) -> Result:
    fault = write_fault(is_stalled=True)
    return failed(f"{text} {fault.what}.", fault.mend) if fault else failed(text, mend)


def _database() -> Result:
    is_sqlite = connection.vendor == "sqlite"
    name = str(connection.settings_dict["NAME"]) if is_sqlite else "PostgreSQL"
    if is_sqlite and Path(name).parent.is_dir() and not Path(name).exists():
        return skipped(f"{name} is not there yet. The first start creates it.")
    try:
        is_behind = needs_migration()
    except Error as error:
        if is_sqlite and (fault := folder_fault()):
            return failed(f"{fault.what}.", fault.mend)
        mend = (
            "Check the file's path and owner. If it is damaged, move it aside and restore a backup."
            if is_sqlite
            else "Start PostgreSQL, or correct the host, user, password or database in DATABASE_URL."
        )
        return failed(f"{name} can't be used: {str(error).strip().splitlines()[0]}", mend)
    if is_behind:
        return failed(f"{name} is not migrated to this release.", "Back it up, then run `kubevitals migrate`.")
    if fault := write_fault():
        return failed(f"{fault.what}.", fault.mend)
    return ok(f"{name} answers and is migrated.")
