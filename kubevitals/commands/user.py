"""`kubevitals user`: accounts. Models are imported late, since they need Django to be set up."""

import getpass
import sys
from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from typing import TYPE_CHECKING

from health.errors import InputError
from kubevitals.commands.grant_options import add_grant_options, print_columns, time_or_never, warn_of_unknown_names
from kubevitals.runtime.startup import start_django

if TYPE_CHECKING:
    from django.contrib.auth.models import User

FIRST_ADMIN = "admin"


def add_arguments(parser: ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True)
    create = actions.add_parser("create", help="add a user, and print a one-time sign-in link")
    create.add_argument("name")
    add_grant_options(create, default_role="viewer")
    create.add_argument("--ask-password", action="store_true", help="prompt, or read standard input; print no link")
    actions.add_parser("list", help="list the users")
    change = actions.add_parser("set", help="change a user's role, clusters, teams or namespaces, or disable them")
    change.add_argument("name")
    add_grant_options(change, default_role=None)
    change.add_argument("--all-clusters", action="store_true", help="lift the limit on clusters")
    change.add_argument("--all-namespaces", action="store_true", help="lift the limit on teams and namespaces")
    change.add_argument("--active", action=BooleanOptionalAction, help="whether they may sign in")
    actions.add_parser("password", help="set a password, by prompt or from standard input").add_argument("name")
    link = actions.add_parser("link", help="print a one-time sign-in link")
    link.add_argument("name", nargs="?", default=FIRST_ADMIN, help="default: %(default)s, who is made if missing")


def run(arguments: Namespace) -> int:
    start_django(joining=True)
    {"create": _create, "list": _list, "set": _set, "password": _password, "link": _link}[arguments.action](arguments)
    return 0


def _create(arguments: Namespace) -> None:
    from store.accounts.users import create_user, sign_in_link
    from store.accounts.viewer import COMMAND_LINE, viewer_with

    wanted = viewer_with(arguments.name, arguments.role, arguments.cluster, arguments.namespace, arguments.team)
    user = create_user(wanted, COMMAND_LINE, _read_password() if arguments.ask_password else None)
    print(f"{user.username} is {wanted.rights}." if arguments.ask_password else sign_in_link(user, COMMAND_LINE))
    warn_of_unknown_names(wanted)


def _list(_: Namespace) -> None:
    from store.accounts.users import users_managed_by
    from store.accounts.viewer import COMMAND_LINE, viewer_of_user

    rows = [
        (
            user.username,
            "active" if user.is_active else "disabled",
            viewer_of_user(user).rights,
            time_or_never(user.last_login),
        )
        for user in users_managed_by(COMMAND_LINE)
    ]
    print_columns(("NAME", "STATE", "RIGHTS", "LAST SIGN-IN"), *rows)


def _set(arguments: Namespace) -> None:
    from store.accounts.users import change_user
    from store.accounts.viewer import COMMAND_LINE, viewer_of_user, viewer_with

    if arguments.all_clusters and arguments.cluster:
        raise InputError("give --cluster or --all-clusters, not both")
    if arguments.all_namespaces and (arguments.namespace or arguments.team):
        raise InputError(f"give --{'team' if arguments.team else 'namespace'} or --all-namespaces, not both")
    user = _user(arguments.name)
    current = viewer_of_user(user)
    clusters = None if arguments.all_clusters else arguments.cluster or current.clusters
    # Teams and namespaces are one limit, which either option replaces.
    limit = (arguments.namespace, arguments.team)
    limit = limit if any(limit) or arguments.all_namespaces else (current.namespaces, current.teams)
    wanted = viewer_with(user.username, arguments.role or current.role, clusters, *limit)
    change_user(user, wanted, COMMAND_LINE, is_active=user.is_active if arguments.active is None else arguments.active)
    print(f"{user.username} is {wanted.rights}{'' if user.is_active else ', and disabled'}.")
    warn_of_unknown_names(wanted)


def _password(arguments: Namespace) -> None:
    from store.accounts.users import set_password
    from store.accounts.viewer import COMMAND_LINE

    user = _user(arguments.name)
    set_password(user, _read_password(), COMMAND_LINE.name)
    print(f"The password of {user.username} is set.")


def _link(arguments: Namespace) -> None:
    from store.accounts.new_user import user_named_like
    from store.accounts.users import create_user, sign_in_link
    from store.accounts.viewer import COMMAND_LINE, viewer_with

    if arguments.name == FIRST_ADMIN and not user_named_like(FIRST_ADMIN):
        create_user(viewer_with(FIRST_ADMIN, "admin", None), COMMAND_LINE)
    print(sign_in_link(_user(arguments.name), COMMAND_LINE))


def _user(name: str) -> "User":
    from store.accounts.new_user import user_named_like

    user = user_named_like(name)
    if user is None:
        raise InputError(f"no user is named {name!r} (see 'kubevitals user list')")
    return user


def _read_password() -> str:
    """Never from an argument, which other users of the machine can read."""
    if not sys.stdin.isatty():
        return sys.stdin.readline().rstrip("\r\n")
    try:
        password, again = getpass.getpass("Password: "), getpass.getpass("Again: ")
    except EOFError as error:
        raise InputError("no password was given") from error
    if password != again:
        raise InputError("the two passwords differ")
    return password
