"""Options that several of the long-running commands take."""

import os
import socket
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path

from health.errors import InputError
from workers.targets import CONTEXTS_VARIABLE


def add_cluster_options(parser: ArgumentParser) -> None:
    parser.add_argument("--kubeconfig", metavar="FILE", help="default: KUBECONFIG, then ~/.kube/config")
    parser.add_argument(
        "--context",
        action="append",
        help="watch this context; repeat for more (default: the clusters in kubevitals.yaml, else the current context)",
    )


def apply_cluster_options(arguments: Namespace) -> None:
    if arguments.kubeconfig:
        os.environ["KUBECONFIG"] = str(Path(arguments.kubeconfig).expanduser().absolute())
    if arguments.context:
        os.environ[CONTEXTS_VARIABLE] = "\n".join(arguments.context)


def add_port_option(parser: ArgumentParser) -> None:
    parser.add_argument("--port", type=_port, default=8000, help="default: %(default)s")


def listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise InputError(f"can't listen on {host} port {port}: {reason}. Choose another with --port") from error


def _port(text: str) -> int:
    if not text.isdecimal() or int(text) > 65535:
        raise ArgumentTypeError(f"{text!r} is not a port from 0 to 65535")
    return int(text)
