"""What `kubevitals token` and `kubevitals user` share."""

import sys
from argparse import ArgumentParser
from collections.abc import Sequence
from datetime import datetime
from typing import TYPE_CHECKING, get_args

from health.text.words import format_time, one_line
from store.accounts.groups import RoleName

if TYPE_CHECKING:
    from store.accounts.viewer import Viewer


def add_grant_options(parser: ArgumentParser, default_role: str | None) -> None:
    help_text = "default: %(default)s" if default_role else None
    parser.add_argument("--role", choices=get_args(RoleName), default=default_role, help=help_text)
    parser.add_argument("--cluster", action="append", help="limit it to this cluster; repeat for more")
    parser.add_argument("--team", action="append", help="limit it to this team's Namespaces; repeat for more")
    parser.add_argument(
        "--namespace", action="append", help="limit it to this namespace, or a glob such as 'shop-*'; repeat for more"
    )


def warn_of_unknown_names(granted: "Viewer") -> None:
    from store.accounts.unknown_names import KnownNames
    from store.accounts.viewer import COMMAND_LINE

    for unknown in KnownNames(COMMAND_LINE).unknown_in(granted):
        print(f"kubevitals: note: {unknown.words}", file=sys.stderr)


def time_or_never(moment: datetime | None) -> str:
    return format_time(moment) if moment else "never"


def print_columns(*rows: Sequence[str]) -> None:
    cells = [[one_line(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print("  ".join(map(str.ljust, row, widths)).rstrip())
