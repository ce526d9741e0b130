"""`kubevitals whatif`: predict a scale-down, an eviction, a drain or a node loss."""

import argparse
import os
from collections.abc import Sequence

from msgspec.structs import asdict, replace

from health.dumps.reader import DUMP_SUFFIXES, STANDARD_INPUT
from health.engine.diagnosis import diagnose
from health.errors import InputError
from health.whatif.common import ScaleDown, nodes_in_zone
from health.whatif.disruption import Disruption, drain, node_loss
from health.whatif.eviction_order import EvictionOrder, eviction_order
from health.whatif.scale_down import scale_down
from kubevitals.commands.output import print_json
from kubevitals.commands.source import PATHS_HELP, Source, add_source_options, read_source
from kubevitals.commands.whatif_table import print_prediction

INTERMIXED = True
USAGE = """%(prog)s scale-down NAMESPACE/[KIND/]NAME --replicas N [PATH...]
       %(prog)s eviction-order NODE [PATH...]
       %(prog)s drain (NODE... | --zone ZONE) [PATH...]
       %(prog)s node-loss (NODE... | --zone ZONE) [PATH...]"""
NODE_PREFIX = "node/"
_PATH_ENDINGS = (*DUMP_SUFFIXES, ".txt", ".gz", ".xz", ".bz2", ".tar", ".tgz", ".zip")
_KINDS = {"deployment": "Deployment", "deploy": "Deployment", "statefulset": "StatefulSet", "sts": "StatefulSet"}
DISRUPTIONS = {"drain": drain, "node-loss": node_loss}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = USAGE
    parser.add_argument("question", choices=("scale-down", "eviction-order", *DISRUPTIONS))
    parser.add_argument(
        "words", nargs="*", default=[], metavar="NAME, PATH", help=f"what to ask about; then {PATHS_HELP}"
    )
    parser.add_argument("--replicas", type=int, metavar="N", help="for scale-down: the new number of replicas")
    parser.add_argument("--zone", action="append", default=[], help="for drain and node-loss: all nodes of this zone")
    add_source_options(parser)


def run(arguments: argparse.Namespace) -> int:
    question = arguments.question
    if (arguments.replicas is None) == (question == "scale-down"):
        raise InputError("scale-down needs --replicas N, and the other questions don't take it")
    if arguments.zone and question not in DISRUPTIONS:
        raise InputError("--zone is only for drain and node-loss")
    answer = {"scale-down": _scale_down, "eviction-order": _eviction_order}.get(question, _disruption)
    source, prediction = answer(arguments)
    unreadable = [f"{kind} objects that could not be read: {n:,}" for kind, n in source.snapshot.unreadable.items()]
    prediction = replace(prediction, notes=[*prediction.notes, *unreadable, *source.notes])
    if arguments.output == "json":
        print_json({"as_of": source.now, **asdict(prediction)})
    else:
        print_prediction(question, prediction, source.now)
    return 0


Answer = tuple[Source, ScaleDown | EvictionOrder | Disruption]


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
    source = read_source(arguments, paths)
    for path in paths:
        if path in source.snapshot.nodes:
            raise InputError(f"{path!r} is both a node and a path: write {NODE_PREFIX}{path} or ./{path}")
    nodes += [name for zone in arguments.zone for name in nodes_in_zone(source.snapshot, zone)]
    # What is broken now, such as a registry or a sick node, may keep the moved pods from starting.
    findings = diagnose(source.snapshot, source.now, source.policy, skip_costly=True).findings
    source.snapshot.open_findings = {finding.id: finding for finding in findings}
    return source, DISRUPTIONS[arguments.question](source.snapshot, nodes)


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
