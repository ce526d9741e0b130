"""`kubevitals token`: API tokens."""

from argparse import ArgumentParser, Namespace

from kubevitals.startup import start_django


def add_arguments(parser: ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True)
    actions.add_parser("create", help="make a token and print it, once").add_argument("name")


def run(arguments: Namespace) -> int:
    start_django()
    from store.access import create_token

    print(create_token(arguments.name, actor="command line"))
    return 0
