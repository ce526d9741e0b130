from datetime import timedelta
from unittest.mock import patch

import pytest
from django.contrib.auth.models import User
from django.utils import timezone

from store.accounts.tokens import viewer_of_token
from store.models import Token
from tests.accounts.people import PASSWORD, audited, is_let_in, person
from tests.accounts.test_team_grants import store_teams
from tests.support.command_line import kubevitals

pytestmark = pytest.mark.django_db


@pytest.fixture(autouse=True)
def _django_is_started():
    """Starting it again would close the connection that holds the test's transaction."""
    with patch("kubevitals.commands.token.start_django"), patch("kubevitals.commands.user.start_django"):
        yield


def test_token_create_prints_only_a_viewers_token():
    run = kubevitals("token", "create", "ci")

    assert (run.code, run.errors, run.output.count("\n")) == (0, "", 1)
    assert viewer_of_token(run.output.strip()).rights == "viewer on all clusters"


def test_a_token_is_limited_listed_and_revoked():
    made = kubevitals("token", "create", "ci", "--role=viewer", "--cluster=a", "--cluster=b", "--expires=30d")
    secret = made.output.strip()

    assert "no cluster is named 'a' yet" in made.errors
    assert Token.objects.get().expires_at.date() == (timezone.now() + timedelta(days=30)).date()
    assert "ci    active  viewer on a, b" in kubevitals("token", "list").output
    assert kubevitals("token", "revoke", "ci").code == 0
    assert viewer_of_token(secret) is None
    assert "revoked" in kubevitals("token", "list").output
    assert audited("token.revoke") == [("command line", "ci", "made by command line")]


def test_tokens_that_share_a_name_are_revoked_by_id():
    first, second = (kubevitals("token", "create", "ci").output.strip() for _ in range(2))

    assert "several tokens" in kubevitals("token", "revoke", "ci").errors
    kubevitals("token", "revoke", Token.objects.earliest("pk").pk)

    assert (viewer_of_token(first), viewer_of_token(second).name) == (None, "token ci")


@pytest.mark.parametrize("arguments", [["create", "ada"], ["link"]], ids=["a-new-user", "the-first-admin"])
def test_a_printed_link_signs_in(client, arguments):
    client.get(kubevitals("user", *arguments).output.strip())

    assert is_let_in(client)


def test_passwords_come_from_standard_input():
    kubevitals("user", "create", "ada", "--ask-password", piped=f"{PASSWORD}\n".encode())
    assert User.objects.get().check_password(PASSWORD)

    kubevitals("user", "password", "ada", piped=b" with outer spaces \r\n")
    assert User.objects.get().check_password(" with outer spaces ")


@pytest.mark.parametrize(
    ("options", "listed"),
    [
        (["--role=admin"], "active admin on a"),
        (["--cluster=b"], "active operator on b"),
        (["--all-clusters"], "active operator on all clusters"),
        (["--no-active"], "disabled operator on a"),
    ],
)
def test_user_set_changes_only_what_is_given(options, listed):
    person("ada", "operator", ["a"])

    kubevitals("user", "set", "ada", *options)

    assert " ".join(kubevitals("user", "list").output.splitlines()[1].split()) == f"ada {listed} never"


@pytest.mark.parametrize(
    ("command", "reason"),
    [
        ("token create ci --role=root", "invalid choice"),
        ("token create ci --expires=soon", "not a duration"),
        ("token create ci --expires=0d", "at once"),
        ("token revoke ci", "no token"),
        ("user create root", "is taken"),
        ("user create ada --ask-password", "too short"),
        ("user link ada", "no user is named 'ada'"),
        ("user set root --role=viewer", "last admin"),
        ("user set root --cluster=a --all-clusters", "not both"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(command, reason):
    person("root", "admin")

    run = kubevitals(*command.split())

    assert (run.code, run.output) == (2, "")
    assert reason in run.errors
    assert (User.objects.get().profile.role, Token.objects.count()) == ("admin", 0)


def test_teams_are_granted_and_a_mistyped_one_is_noted():
    store_teams("prod", web="shop")
    person("ada", namespaces=["web"])

    token = kubevitals("token", "create", "ci", "--team=shop", "--team=Shop", "--namespace=wbe")
    changes = [
        kubevitals("user", "set", "ada", option) for option in ("--team=shop", "--role=operator", "--all-namespaces")
    ]

    assert viewer_of_token(token.output.strip()).rights == "viewer on all clusters, in team Shop, team shop, wbe"
    assert "no team is named 'Shop' yet; did you mean 'shop'?" in token.errors
    assert "no namespace is named 'wbe' yet; did you mean 'web'?" in token.errors
    assert [(each.output, each.errors) for each in changes] == [
        ("ada is viewer on all clusters, in team shop.\n", ""),
        ("ada is operator on all clusters, in team shop.\n", ""),
        ("ada is operator on all clusters.\n", ""),
    ]
