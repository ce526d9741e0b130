"""`kubevitals whatif`: predict a scale-down, an eviction, a drain, a node loss or an upgrade."""

import argparse
import os
from collections.abc import Sequence

from msgspec.structs import asdict, replace

from health.dumps.reader import DUMP_SUFFIXES, STANDARD_INPUT
from health.engine.diagnosis import diagnose
from health.engine.finding_index import FindingIndex
from health.errors import InputError
from health.whatif.common import ScaleDown, nodes_in_zone
from health.whatif.disruption import VERDICTS, Disruption, drain, node_loss
from health.whatif.eviction_order import EvictionOrder, eviction_order
from health.whatif.scale_down import scale_down
from health.whatif.upgrade import DEFAULT_BATCH, UpgradePlan, check_sizes, nodes_to_upgrade, plan_upgrade
from kubevitals.commands.output import print_json
from kubevitals.commands.source import PATHS_HELP, Source, add_source_options, read_source
from kubevitals.commands.whatif_plan import print_plan
from kubevitals.commands.whatif_table import print_prediction

INTERMIXED = True
USAGE = """%(prog)s scale-down NAMESPACE/[KIND/]NAME --replicas N [PATH...]
       %(prog)s eviction-order NODE [PATH...]
       %(prog)s drain (NODE... | --zone ZONE) [--fail-on VERDICT] [PATH...]
       %(prog)s node-loss (NODE... | --zone ZONE) [--fail-on VERDICT] [PATH...]
       %(prog)s upgrade (NODE... | --pool POOL | -l SELECTOR) [--batch N] [--surge N] [--fail-on VERDICT] [PATH...]"""
NODE_PREFIX = "node/"
_PATH_ENDINGS = (*DUMP_SUFFIXES, ".txt", ".gz", ".xz", ".bz2", ".tar", ".tgz", ".zip")
_KINDS = {"deployment": "Deployment", "deploy": "Deployment", "statefulset": "StatefulSet", "sts": "StatefulSet"}
DISRUPTIONS = {"drain": drain, "node-loss": node_loss}
# The questions that take each option.
_OPTIONS = {
    "zone": tuple(DISRUPTIONS),
    "fail_on": (*DISRUPTIONS, "upgrade"),
    **dict.fromkeys(("pool", "selector", "batch", "surge"), ("upgrade",)),
}
# The verdicts that each value of --fail-on lets pass. What is not known to be safe never does.
_PASSING = {"not-safe": VERDICTS[:2], "unknown": VERDICTS[:2], "safe-with-losses": VERDICTS[:1]}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = USAGE
    parser.add_argument("question", choices=("scale-down", "eviction-order", *DISRUPTIONS, "upgrade"))
    parser.add_argument(
        "words", nargs="*", default=[], metavar="NAME, PATH", help=f"what to ask about; then {PATHS_HELP}"
    )
    parser.add_argument("--replicas", type=int, metavar="N", help="for scale-down: the new number of replicas")
    parser.add_argument("--zone", action="append", help="for drain and node-loss: all nodes of this zone")
    parser.add_argument("--pool", help="for upgrade: the nodes of this pool")
    parser.add_argument("-l", "--selector", help="for upgrade: the nodes with these labels")
    parser.add_argument(
        "--batch", type=int, metavar="N", help="for upgrade: the most nodes drained at once (default: 1)"
    )
    parser.add_argument(
        "--surge",
        type=int,
        metavar="N",
        help="for upgrade: the nodes added ahead of the drains; 0 is in place (default: as --batch in a managed pool, "
        "else 0)",
    )
    parser.add_argument(
        "--fail-on",
        choices=tuple(_PASSING),
        help="for drain, node-loss and upgrade: exit 1 on this verdict or a worse one, and on unknown",
    )
    add_source_options(parser)


def run(arguments: argparse.Namespace) -> int:
    question = arguments.question
    if (arguments.replicas is None) == (question == "scale-down"):
        raise InputError("scale-down needs --replicas N, and the other questions don't take it")
    for option, questions in _OPTIONS.items():
        if getattr(arguments, option) is not None and question not in questions:
            takers = " and ".join(filter(None, (", ".join(questions[:-1]), questions[-1])))
            raise InputError(f"--{option.replace('_', '-')} is only for {takers}")
    answers = {"scale-down": _scale_down, "eviction-order": _eviction_order, "upgrade": _upgrade}
    source, prediction = answers.get(question, _disruption)(arguments)
    unreadable = [f"{kind} objects that could not be read: {n:,}" for kind, n in source.snapshot.unreadable.items()]
    prediction = replace(prediction, notes=[*prediction.notes, *unreadable, *source.notes])
    if arguments.output == "json":
        print_json({"as_of": source.now, **asdict(prediction)})
    elif isinstance(prediction, UpgradePlan):
        print_plan(prediction, source.now, source.snapshot.context)
    else:
        print_prediction(question, prediction, source.now)
    if arguments.fail_on and isinstance(prediction, Disruption | UpgradePlan):
        return 0 if prediction.verdict in _PASSING[arguments.fail_on] else 1
    return 0


Answer = tuple[Source, ScaleDown | EvictionOrder | Disruption | UpgradePlan]


def _scale_down(arguments: argparse.Namespace) -> Answer:
    parts = arguments.words[0].split("/") if arguments.words else []
    if len(parts) not in (2, 3) or not all(parts):
        raise InputError("name the Deployment or the StatefulSet first, as NAMESPACE/NAME")
    kind = _KINDS.get(parts.pop(1).lower()) if len(parts) == 3 else ""
    if kind is None:
        raise InputError("in NAMESPACE/KIND/NAME, the kind is deployment or statefulset")
    source = read_source(arguments, arguments.words[1:])
    return source, scale_down(source.snapshot, parts[0], parts[1], arguments.replicas, source.now, kind)


def _eviction_order(arguments: argparse.Namespace) -> Answer:
    nodes, paths = _nodes_and_paths(arguments.words, starts_with_node=True)
    if len(nodes) != 1:
        raise InputError(f"name one node, before any dump files (got: {', '.join(nodes) or 'none'})")
    source = read_source(arguments, paths, nodes[0])
    return source, eviction_order(source.snapshot, nodes[0])


def _disruption(arguments: argparse.Namespace) -> Answer:
    nodes, paths = _nodes_and_paths(arguments.words, starts_with_node=not arguments.zone)
    if not nodes and not arguments.zone:
        raise InputError("name at least one node before any dump files, or give --zone")
    source = _diagnosed_source(arguments, paths)
    nodes += [name for zone in arguments.zone or () for name in nodes_in_zone(source.snapshot, zone)]
    return source, DISRUPTIONS[arguments.question](source.snapshot, nodes)


def _upgrade(arguments: argparse.Namespace) -> Answer:
    pool, selector = arguments.pool or "", arguments.selector or ""
    batch = DEFAULT_BATCH if arguments.batch is None else arguments.batch
    check_sizes(batch, arguments.surge)
    nodes, paths = _nodes_and_paths(arguments.words, starts_with_node=not (pool or selector))
    source = _diagnosed_source(arguments, paths)
    going = nodes_to_upgrade(source.snapshot, nodes, pool, selector)
    return source, plan_upgrade(source.snapshot, going, batch, arguments.surge)


def _diagnosed_source(arguments: argparse.Namespace, paths: Sequence[str]) -> Source:
    source = read_source(arguments, paths)
    for path in paths:
        if path in source.snapshot.nodes:
            raise InputError(f"{path!r} is both a node and a path: write {NODE_PREFIX}{path} or ./{path}")
    # What is broken now, such as a registry or a sick node, may keep the moved pods from starting.
    findings = diagnose(source.snapshot, source.now, source.policy, skip_costly=True).findings
    source.snapshot.findings = FindingIndex(findings)
    return source


def _nodes_and_paths(words: Sequence[str], *, starts_with_node: bool) -> tuple[list[str], list[str]]:
    """A word is a path if it looks like one, or if there is such a file. Where a node must come first, it does."""
    nodes: list[str] = []
    paths: list[str] = []
    for word in words:
        exists = os.path.lexists(word)
        if word.startswith(NODE_PREFIX) and not exists:
            nodes.append(word.removeprefix(NODE_PREFIX))
        elif word == STANDARD_INPUT or "/" in word or word.lower().endswith(_PATH_ENDINGS):
            paths.append(word)
        else:
            (paths if exists and (nodes or not starts_with_node) else nodes).append(word)
    return nodes, paths
