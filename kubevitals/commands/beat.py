"""`kubevitals beat`: queues the polls and the other regular tasks."""

from argparse import ArgumentParser, Namespace

from kubevitals.runtime.redis_check import require_trusted_redis
from kubevitals.runtime.startup import start_django


def add_arguments(parser: ArgumentParser) -> None:
    """It has none."""


def run(arguments: Namespace) -> int:
    start_django()
    require_trusted_redis()
    from kubevitals.celery import app

    # Tasks are queued by name, which spares beat importing them.
    app.conf.include = []
    app.Beat(quiet=True).run()
    return 0
