"""`kubevitals explain`: everything about one object, as a page to paste."""

import argparse
from contextlib import closing
from typing import Any

from health.explain.markdown import as_markdown
from health.explain.naming import Question
from health.explain.page import Page, page_fields
from health.objects.typed_names import typed_names
from health.text.words import printable
from kubevitals.asking.options import add_server_options, check_server_options
from kubevitals.commands.output import print_json, print_text
from kubevitals.commands.source import AT_HELP, PATHS_HELP, add_source_options, namespace_name

INTERMIXED = True
USAGE = """%(prog)s KIND/NAME [-n NAMESPACE] [PATH...]
       %(prog)s KIND/NAME [-n NAMESPACE] --server URL [--cluster NAME] [--at TIME]"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = USAGE
    parser.add_argument("words", nargs="+", metavar="KIND/NAME, PATH", help=f"such as deploy/web; then {PATHS_HELP}")
    parser.add_argument("-n", "--namespace", type=namespace_name, help="default: the context's, or else `default`")
    add_source_options(parser, formats=("markdown", "json"), at_help=f"{AT_HELP}, or with --server")
    add_server_options(parser)


def run(arguments: argparse.Namespace) -> int:
    length = 1 if "/" in arguments.words[0] else 2
    (kind, name), paths = _kind_and_name("/".join(arguments.words[:length])), arguments.words[length:]
    check_server_options(arguments, paths)
    question = Question(kind, arguments.namespace or "default", name).checked()
    if arguments.server is not None:
        fields = _from_server(question, arguments)
        markdown = str(fields.pop("markdown"))
    else:
        page = _from_dumps(question, paths, arguments) if paths else _from_cluster(question, arguments)
        fields, markdown = page_fields(page), as_markdown(page)
    if arguments.output == "json":
        print_json(fields)
    else:
        print_text("\n".join(map(printable, markdown.splitlines())))
    return 0


def _kind_and_name(typed: str) -> tuple[str, str]:
    """Only an image has slashes in its name."""
    kind, _, name = typed.partition("/")
    return (kind, name) if name and Question(kind, "", name).takes("Image") else typed_names([typed])[0]


def _from_server(question: Question, arguments: argparse.Namespace) -> dict[str, Any]:
    from kubevitals.asking.server import Server

    where = {"cluster": arguments.cluster, "at": arguments.at and arguments.at.isoformat()}
    return Server(arguments.server).get("explain", ("health", "markdown"), **question._asdict(), **where)


def _from_dumps(question: Question, paths: list[str], arguments: argparse.Namespace) -> Page:
    from health.explain.builder import page_about
    from kubevitals.asking.dumps import records_in

    return page_about(question, records_in(paths, arguments))


def _from_cluster(question: Question, arguments: argparse.Namespace) -> Page:
    from kubevitals.asking.live import LiveCluster

    with closing(LiveCluster(arguments.kubeconfig, arguments.context)) as cluster:
        return cluster.page(question._replace(namespace=arguments.namespace or cluster.default_namespace))
