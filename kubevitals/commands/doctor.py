"""`kubevitals doctor`: check an installation, and say how to mend what is wrong."""

import os
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections import Counter
from functools import partial

from health.text.words import count_of
from kubevitals.commands.output import Screen
from kubevitals.commands.service_options import add_cluster_options, apply_cluster_options
from kubevitals.doctor.results import Check, Result, failed, side_by_side
from kubevitals.doctor.setup import Setup

INTERMIXED = True
CHECKS = ("configuration", "folder", "database", "broker", "polls", "alerts", "mail", "clusters")
STYLES = {"failed": "critical", "warning": "warning", "skipped": "quiet", "ok": ""}


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("checks", nargs="*", type=_check, metavar="CHECK", help=f"{', '.join(CHECKS)} (default: all)")
    add_cluster_options(parser)
    parser.add_argument("--timeout", type=int, default=40, help="seconds for all checks (default: %(default)s)")


def run(arguments: Namespace) -> int:
    apply_cluster_options(arguments)
    os.umask(0o077)
    setup, wanted = Setup(), arguments.checks or CHECKS
    every = {"configuration": setup.check_configuration, "folder": lambda: setup.folder_results}
    checks = {name: check for name, check in (every | _service_checks(setup)).items() if name in wanted}
    if "clusters" in wanted:
        # The Kubernetes client is slow to import, which a container's health check can do without.
        from kubevitals.doctor.clusters import cluster_checks

        checks |= cluster_checks(setup.config)
    results = side_by_side(checks, min(arguments.timeout, 3600))
    outcomes = Counter(result.outcome for each in results.values() for result in each)
    _show(results, f"{count_of(outcomes['failed'], 'failure')}, {count_of(outcomes['warning'], 'warning')}.")
    return 1 if outcomes["failed"] else 0


def _service_checks(setup: Setup) -> dict[str, Check]:
    database = "DATABASE_URL" if "DATABASE_URL" in {*os.environ, *setup.wrong_variables} else "KUBEVITALS_DATA_DIR"
    rests_on = {"database": database, "broker": "REDIS_URL", "polls": database, "alerts": database, "mail": "EMAIL_URL"}
    if not setup.has_django:
        return dict.fromkeys(rests_on, partial(_blocked_by, "a variable"))
    # These define models, which needs Django to be set up.
    from kubevitals.doctor import servers, stored

    checks: dict[str, Check] = {
        "database": stored.check_database,
        "broker": servers.check_broker,
        "polls": partial(stored.with_database, stored.check_polls, setup.config),
        "alerts": partial(stored.with_database, stored.check_alerts, setup.config),
        "mail": partial(servers.check_mail, setup.config),
    }
    return checks | {name: partial(_blocked_by, v) for name, v in rests_on.items() if v in setup.wrong_variables}


def _blocked_by(variable: str) -> list[Result]:
    return [failed(f"This can't be told while {variable} is wrong.", "See `kubevitals doctor configuration folder`.")]


def _show(results: dict[str, list[Result]], summary: str) -> None:
    screen = Screen()
    for name, each in results.items():
        screen.text(name, style="heading")
        for result in each:
            screen.text(result.text, indent=2, lead=f"{result.outcome:9}", style=STYLES[result.outcome])
            if result.mend:
                screen.text(result.mend, indent=11, lead="To mend: ")
    screen.blank()
    screen.text(summary)


def _check(name: str) -> str:
    if name not in CHECKS:
        raise ArgumentTypeError(f"{name!r} is not one of {', '.join(CHECKS)}")
    return name
