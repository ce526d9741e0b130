"""`kubevitals wait`: follow a release until it is healthy or has failed."""

import argparse
import time
from datetime import timedelta
from itertools import count

from health.releases.release import Standing, Verdict
from health.util.durations import parse_duration
from kubevitals.commands.source import add_cluster_options, namespace_name
from kubevitals.commands.wait_output import ProgressReport, print_verdict
from kubevitals.commands.wait_selection import selection_in
from store.config.file import load_config
from workers.client.errors import ClusterError
from workers.reading.live import chosen_target
from workers.reading.release_watch import ReleaseWatch

INTERMIXED = True
USAGE = """%(prog)s (KIND/NAME... | [KIND] -l SELECTOR | -f PATH) [-n NAMESPACE] [options]"""
EXIT_CODES = {Verdict.HEALTHY: 0, Verdict.FAILED: 1, Verdict.UNDECIDED: 3}
_LOOK_FOR_NEWS_SECONDS = 0.05
# With no news, only time can change the verdict.
_JUDGE_AGAIN_SECONDS = 0.5
_RETRY_SECONDS = 2
# A broken watch is silent too, so lists check a long silence, and a verdict that rests on one.
_TRUST_SILENCE_SECONDS = 60


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = USAGE
    parser.epilog = "Exit code: 0 healthy, 1 failed, 2 error, 3 still undecided."
    parser.add_argument("names", nargs="*", default=[], metavar="KIND/NAME", help="such as deploy/web, or job/migrate")
    parser.add_argument("-l", "--selector", help="all workloads that have these labels")
    parser.add_argument(
        "-f",
        "--filename",
        action="append",
        metavar="PATH",
        help="the workloads in these manifests: a file, a folder, or - for standard input; repeat for more",
    )
    parser.add_argument("-n", "--namespace", type=namespace_name, help="default: that of the kubeconfig context")
    parser.add_argument("--timeout", type=_duration, default="10m", help="default: 10m; 0 looks once")
    parser.add_argument(
        "--stable-for",
        type=_duration,
        default="0",
        metavar="DURATION",
        help="go on watching for so long once it is ready; this adds to the timeout",
    )
    parser.add_argument("-o", "--output", choices=("text", "json"), default="text")
    add_cluster_options(parser)


def run(arguments: argparse.Namespace) -> int:
    began = time.monotonic()
    target = chosen_target(arguments.kubeconfig, arguments.context, load_config())
    selection, notes = selection_in(arguments, arguments.namespace or target.endpoint().namespace)
    progress = ProgressReport(began)
    try:
        watch = ReleaseWatch(target, selection, arguments.stable_for)
        try:
            deadline = began + (arguments.timeout + arguments.stable_for).total_seconds()
            standings = _follow(watch, deadline, progress, is_timed=bool(arguments.stable_for))
        finally:
            progress.clear()
            watch.cluster.close()
    except ClusterError as error:
        raise error.for_a_command(target.name) from error
    verdict = _verdict_on(standings)
    notes += watch.not_checked(is_healthy=verdict is Verdict.HEALTHY)
    print_verdict(verdict, standings, notes, watch.cluster.now, time.monotonic() - began, arguments.output)
    return EXIT_CODES[verdict]


def _follow(watch: ReleaseWatch, deadline: float, progress: ProgressReport, *, is_timed: bool) -> list[Standing]:
    """It rides out an API server that is away. Only one that still is at the deadline is an error."""
    due, heard_at = 0.0, time.monotonic()
    for turn in count():
        is_late = time.monotonic() >= deadline
        try:
            # The lists are fresh at first, and may be all that it takes.
            has_news = turn > 0 and watch.cluster.catch_up()
            if has_news or time.monotonic() - heard_at > _TRUST_SILENCE_SECONDS:
                if not has_news:
                    watch.list_again()
                heard_at = time.monotonic()
            if has_news or is_late or time.monotonic() >= due:
                started, standings = time.monotonic(), watch.look()
                if (is_late or _is_settled(standings)) and turn > 0 and (is_timed or not has_news):
                    watch.list_again()
                    standings = watch.look()
                if is_late or _is_settled(standings):
                    break
                progress.show(standings)
                due = time.monotonic() + _JUDGE_AGAIN_SECONDS
                # A busy namespace gets about half of a core.
                time.sleep(min(time.monotonic() - started, _JUDGE_AGAIN_SECONDS))
        except ClusterError as error:
            if is_late:
                raise
            progress.show_outage(error)
            watch.cluster.close()
            time.sleep(_RETRY_SECONDS)
        time.sleep(_LOOK_FOR_NEWS_SECONDS)
    return standings


def _verdict_on(standings: list[Standing]) -> Verdict:
    verdicts = {each.verdict for each in standings}
    return next(each for each in (Verdict.FAILED, Verdict.UNDECIDED, Verdict.HEALTHY) if each in verdicts)


def _is_settled(standings: list[Standing]) -> bool:
    return _verdict_on(standings) is not Verdict.UNDECIDED or any(each.is_over for each in standings)


def _duration(text: str) -> timedelta:
    try:
        return timedelta() if text == "0" else parse_duration(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
