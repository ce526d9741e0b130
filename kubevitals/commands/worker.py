"""`kubevitals worker`: polls clusters and sends mail."""

import os
import resource
from argparse import ArgumentParser, Namespace
from contextlib import ExitStack, suppress

from django.conf import settings

from kubevitals.commands.service_options import add_cluster_options, apply_cluster_options
from kubevitals.runtime.redis_check import require_trusted_redis
from kubevitals.runtime.stall_guard import guard_against_stalls
from kubevitals.runtime.startup import SUPERVISED_VARIABLE, start_django
from store.config.file import current_config
from workers.targets import check_targets

OPEN_FILES = 65536


def add_arguments(parser: ArgumentParser) -> None:
    add_cluster_options(parser)
    parser.add_argument("--queue", choices=["polls", "mail"], help="serve only this queue (default: both)")
    parser.add_argument("--threads", type=int, default=32, help="tasks at once (default: %(default)s)")


def run(arguments: Namespace) -> int:
    apply_cluster_options(arguments)
    is_of_run = SUPERVISED_VARIABLE in os.environ
    start_django()
    require_trusted_redis()
    from kubevitals.celery import MAIL_QUEUE, POLL_QUEUE, app
    from store.polls.cluster_sync import contexts_in_use
    from workers.duty import own_queue
    from workers.open_incidents import has_open_incident

    queues = [arguments.queue] if arguments.queue else [MAIL_QUEUE, POLL_QUEUE]
    # `run` has checked at its start. After a restart the polls report what has gone wrong since.
    if POLL_QUEUE in queues and not (is_of_run or settings.DEMO):
        check_targets(current_config(), contexts_in_use(), has_open_incident)
    _allow_many_connections()
    guard_against_stalls(lambda: app.send_task("workers.tasks.prove_alive", queue=queues[0]))
    with ExitStack() as stack:
        if POLL_QUEUE in queues and not settings.DEMO:
            queues.append(stack.enter_context(own_queue(is_of_run=is_of_run)))
        worker = app.Worker(
            queues=queues,
            concurrency=max(1, arguments.threads),
            quiet=True,
            without_gossip=True,
            without_mingle=True,
            without_heartbeat=True,
        )
        worker.start()
    return int(worker.exitcode or 0)


def _allow_many_connections() -> None:
    """Each cluster keeps two dozen open, and the usual limit is 1,024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, OPEN_FILES)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
