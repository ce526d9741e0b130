"""`kubevitals token`: API tokens. Models are imported late, since they need Django to be set up."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from datetime import timedelta

from django.utils import timezone

from health.errors import InputError
from health.util.durations import parse_duration
from kubevitals.commands.grant_options import add_grant_options, print_columns, time_or_never, warn_of_unknown_names
from kubevitals.runtime.startup import start_django


def add_arguments(parser: ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True)
    create = actions.add_parser("create", help="make a token and print it, once")
    create.add_argument("name")
    add_grant_options(create, default_role="viewer")
    create.add_argument("--expires", type=_lifetime, metavar="DURATION", help="such as 30d (default: never)")
    actions.add_parser("list", help="list the tokens")
    actions.add_parser("revoke", help="end a token").add_argument("token", help="its name, or its id in the list")


def run(arguments: Namespace) -> int:
    start_django(joining=True)
    {"create": _create, "list": _list, "revoke": _revoke}[arguments.action](arguments)
    return 0


def _create(arguments: Namespace) -> None:
    from store.accounts.tokens import create_token
    from store.accounts.viewer import COMMAND_LINE, viewer_with

    expires_at = timezone.now() + arguments.expires if arguments.expires else None
    rights = (arguments.role, arguments.cluster, expires_at)
    print(
        create_token(arguments.name, COMMAND_LINE.name, *rights, namespaces=arguments.namespace, teams=arguments.team)
    )
    wanted = viewer_with(arguments.name, arguments.role, arguments.cluster, arguments.namespace, arguments.team)
    warn_of_unknown_names(wanted)


def _list(_: Namespace) -> None:
    from store.accounts.tokens import token_rights, token_state, tokens_managed_by
    from store.accounts.viewer import COMMAND_LINE

    rows = [
        (
            str(token.pk),
            token.name,
            token_state(token, timezone.now()),
            token_rights(token).rights,
            token.created_by,
            time_or_never(token.used_at),
            time_or_never(token.expires_at),
        )
        for token in tokens_managed_by(COMMAND_LINE)
    ]
    print_columns(("ID", "NAME", "STATE", "RIGHTS", "MADE BY", "LAST USED", "EXPIRES"), *rows)


def _revoke(arguments: Namespace) -> None:
    from store.accounts.tokens import revoke_token, tokens_managed_by
    from store.accounts.viewer import COMMAND_LINE

    unrevoked = [token for token in tokens_managed_by(COMMAND_LINE) if not token.revoked_at]
    by_id = [token for token in unrevoked if str(token.pk) == arguments.token]
    found = by_id or [token for token in unrevoked if token.name == arguments.token]
    if not found:
        # What was given is not repeated: it may be the token itself.
        raise InputError("no token that is still in force has that name or id (see 'kubevitals token list')")
    if len(found) > 1:
        raise InputError(f"several tokens have that name; give one id of {', '.join(str(t.pk) for t in found)}")
    revoke_token(found[0], COMMAND_LINE.name)
    print(f"Revoked {found[0].name}.")


def _lifetime(text: str) -> timedelta:
    try:
        lifetime = parse_duration(text)
    except ValueError as error:
        raise ArgumentTypeError(str(error)) from error
    if not lifetime:
        raise ArgumentTypeError("the token would expire at once")
    return lifetime
