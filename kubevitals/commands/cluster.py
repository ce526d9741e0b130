"""`kubevitals cluster accept`: let the cluster that a name now leads to take over that name."""

from argparse import ArgumentParser, Namespace

from kubevitals.runtime.startup import start_django


def add_arguments(parser: ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True)
    accept = actions.add_parser("accept", help="watch the rebuilt or other cluster that this name now leads to")
    accept.add_argument("name", metavar="NAME")


def run(arguments: Namespace) -> int:
    start_django(joining=True)
    from store.polls.cluster_sync import accept_successor

    accept_successor(arguments.name)
    print(f"From its next poll, {arguments.name} is the new cluster. The earlier one's findings will be closed.")
    print("Its alerts in pagers stay open, since nobody saw it recover. Close them once they are dealt with.")
    return 0
