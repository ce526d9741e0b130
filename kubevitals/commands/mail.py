"""`kubevitals mail test`: send a message the way that alerts go."""

from argparse import ArgumentParser, Namespace

from health.errors import InputError
from kubevitals.runtime.startup import start_django
from store.config.route_checks import check_address


def add_arguments(parser: ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True)
    test = actions.add_parser("test", help="send a test message, and exit with 1 if any is not accepted")
    test.add_argument(
        "addresses", nargs="*", metavar="ADDRESS", help="default: every route's recipients, on all channels"
    )
    test.add_argument("--team", default="", help="only to this team's own destinations")


def run(arguments: Namespace) -> int:
    try:
        for address in arguments.addresses:
            check_address(address)
    except ValueError as error:
        raise InputError(str(error)) from error
    start_django(joining=True)
    from alerts.messages.test_message import outcome_of, send_test
    from alerts.models import Message

    messages = send_test("the command line", arguments.addresses, arguments.team)
    for message in messages:
        print(outcome_of(message))
    return int(any(message.state != Message.State.SENT for message in messages))
