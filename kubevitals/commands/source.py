"""Where a command gets its cluster from: dumps, or the live cluster."""

import argparse
import sys
import time
from collections.abc import Sequence
from datetime import UTC, datetime

from msgspec import Struct, ValidationError, convert

from health.errors import InputError
from health.policy import Policy
from health.state.snapshot import Snapshot
from health.text.words import one_line, some_of
from health.util.times import PLAUSIBLE_YEARS, parse_written_time
from store.config import NamespaceName
from store.config.file import load_config

AT_HELP = "for dumps (default: their newest observation)"
PATHS_HELP = "dump files or folders, or - for standard input (default: the live cluster)"


class Source(Struct, frozen=True):
    snapshot: Snapshot
    now: datetime
    policy: Policy
    notes: list[str]


def add_cluster_options(parser: argparse.ArgumentParser, context_help: str = "the kubeconfig context") -> None:
    parser.add_argument("--kubeconfig", metavar="FILE", help="default: as kubectl finds it")
    parser.add_argument("--context", help=context_help)


def add_source_options(
    parser: argparse.ArgumentParser, formats: Sequence[str] = ("table", "json"), at_help: str = AT_HELP
) -> None:
    add_cluster_options(parser, "the kubeconfig context; with dumps, the name to use in remedies")
    parser.add_argument("--at", type=_parse_time, metavar="TIME", help=at_help)
    parser.add_argument("-o", "--output", choices=formats, default=formats[0])


def namespace_name(text: str) -> str:
    try:
        return str(convert(text, NamespaceName))
    except ValidationError:
        raise argparse.ArgumentTypeError(f"{text!r} is not the name of one namespace") from None


def context_namespace(arguments: argparse.Namespace) -> str:
    """Where kubectl would look without `-n`."""
    from workers.reading.live import chosen_target

    return chosen_target(arguments.kubeconfig, arguments.context, load_config()).endpoint().namespace


def read_source(
    arguments: argparse.Namespace,
    paths: Sequence[str],
    node: str = "",
    *,
    logs: bool = False,
    namespaces: Sequence[str] = (),
) -> Source:
    """`node` is the one whose kubelet figures matter most."""
    config = load_config()
    if not paths:
        if arguments.at:
            raise InputError("--at needs a dump: the live cluster can only be read as it is now")
        from workers.reading.live import read_cluster

        snapshot, now = read_cluster(
            arguments.kubeconfig, arguments.context, config, node, logs=logs, namespaces=namespaces
        )
        return Source(snapshot, now, config.policy_for(snapshot.cluster, namespaces), snapshot.notes)
    if arguments.kubeconfig:
        raise InputError("give either dump files or --kubeconfig, not both")
    from health.dumps.reader import read_dump

    progress = ProgressLine()
    context = arguments.context or ""
    policy = config.policy_for(context)
    try:
        dump = read_dump(
            paths,
            now=datetime.now(UTC),
            at=arguments.at,
            context=context,
            progress=progress.show,
            logs=logs,
            policy=policy,
        )
    finally:
        progress.clear()
    for name in namespaces:
        if not dump.snapshot.shows_namespace(name):
            raise InputError(f"there is no namespace {name} in {some_of(paths)}")
    return Source(dump.snapshot, dump.at, policy, dump.notes)


class ProgressLine:
    """On standard error, once a read has taken a while. A terminal gets one line that is redrawn, a log few lines."""

    def __init__(self) -> None:
        self.is_terminal = sys.stderr.isatty()
        self.is_drawn = False
        self.due = time.monotonic() + (1 if self.is_terminal else 10)

    def show(self, name: str, done: str) -> None:
        if time.monotonic() < self.due:
            return
        self.due = time.monotonic() + (0.2 if self.is_terminal else 10)
        text = f"Reading {one_line(name)[-55:]}: {done}"
        sys.stderr.write(f"\r{text}\x1b[K" if self.is_terminal else f"{text}\n")
        sys.stderr.flush()
        self.is_drawn = self.is_terminal

    def clear(self) -> None:
        if self.is_drawn:
            sys.stderr.write("\r\x1b[K")
            sys.stderr.flush()


def _parse_time(text: str) -> datetime:
    try:
        moment = parse_written_time(text)
    except ValueError:
        moment = None
    if moment is None or moment.year not in PLAUSIBLE_YEARS:
        raise argparse.ArgumentTypeError(f"{text!r} is not a time such as 2030-01-31T03:15:00Z")
    return moment.astimezone(UTC)
