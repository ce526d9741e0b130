"""The `kubevitals` command."""

import argparse
import atexit
import gc
import os
import sys
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import NoReturn

from health.errors import InputError
from health.text.words import one_line

# Only the chosen command's module is imported: an offline check must not pay for Django.
COMMANDS = {
    "run": "start the web server, a worker and beat together",
    "check": "diagnose a cluster or a dump once, with no database",
    "wait": "follow a release until it is healthy or has failed, and say why",
    "explain": "tell everything about one object, as a page to paste",
    "whatif": "predict a scale-down, an eviction, a drain, a node loss or an upgrade",
    "mcp": "answer an assistant's questions, over the Model Context Protocol",
    "web": "start the web server",
    "worker": "start a Celery worker",
    "beat": "start the Celery scheduler",
    "cluster": "accept a rebuilt cluster under its old name",
    "migrate": "create or upgrade the database",
    "database": "back up, restore or move the database",
    "doctor": "check the installation, and say how to mend it",
    "mail": "send a test mail",
    "token": "manage API tokens",
    "user": "manage users, and print sign-in links",
    "completion": "print the script that completes these commands in your shell",
}
# Nearly all that these make is in use until they end.
_ANSWER_ONCE = ("check", "explain", "whatif", "wait")


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see '{self.prog} --help')")


def _collect_garbage_rarely(command: str = "") -> None:
    """A cluster is millions of objects with no cycles among them, which the default goes through again and again."""
    gc.set_threshold(1_000_000 if command in _ANSWER_ONCE else 20_000, 10, 200)


def main() -> NoReturn:
    code = exit_code()
    if sys.argv[1:2] and sys.argv[1] in _ANSWER_ONCE:
        atexit.register(_leave, code)
    # Or Python would look through everything once more as it ends.
    gc.freeze()
    sys.exit(code)


def _leave(code: int) -> NoReturn:
    """Python would go on to free every module and object, one by one."""
    for stream in (sys.stdout, sys.stderr):
        with suppress(AttributeError, OSError):
            stream.flush()
    os._exit(code)


def exit_code() -> int:
    """Runs the command."""
    _collect_garbage_rarely(*sys.argv[1:2])
    try:
        code = dispatch(sys.argv[1:])
        sys.stdout.flush()
    except InputError as error:
        print(f"kubevitals: {one_line(str(error))}", file=sys.stderr)
        code = 2
    except KeyboardInterrupt:
        code = 130
    except BrokenPipeError:
        # The reader, such as `head`, has left. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        code = 141
    except MemoryError:
        # Written without building any text, for which there may be no room.
        sys.stderr.write("kubevitals: out of memory. Give it more memory, or a smaller input.\n")
        code = 2
    except Exception:
        # Python's own exit code would be 1, which means a finding.
        sys.excepthook(*sys.exc_info())
        code = 2
    return code


def dispatch(argv: list[str]) -> int:
    if argv[:1] == ["--version"]:
        from importlib.metadata import version

        print(f"kubevitals {version('kubevitals')}")
        return 0
    if "_ARGCOMPLETE" in os.environ:
        from kubevitals.commands.completion import answer_the_shell

        answer_the_shell()
    parser, chosen = parser_for(argv[:1])
    if chosen is None:
        # It prints the help, or says what is wrong.
        parser.parse_args(argv[:1] or ["--help"])
        return 2
    command = import_module(f"kubevitals.commands.{argv[0]}")
    # A command with no subcommands takes options between its paths, as kubectl does.
    parse = chosen.parse_intermixed_args if getattr(command, "INTERMIXED", False) else chosen.parse_args
    code: int = command.run(parse(argv[1:]))
    return code


def parser_for(words: list[str]) -> tuple[Parser, Parser | None]:
    """The whole parser, and that of the command which is the first of `words`. Only that one gets its arguments."""
    # kubectl runs any program called `kubectl-NAME` as `kubectl NAME`.
    name = "kubectl vitals" if Path(sys.argv[0]).name == "kubectl-vitals" else "kubevitals"
    parser = Parser(prog=name, description="Why Kubernetes nodes and pods are in trouble, and what to do.")
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    parsers = {name: subparsers.add_parser(name, help=text, description=text) for name, text in COMMANDS.items()}
    chosen = parsers.get(words[0]) if words else None
    if chosen:
        import_module(f"kubevitals.commands.{words[0]}").add_arguments(chosen)
    return parser, chosen
