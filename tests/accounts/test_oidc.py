import json
from datetime import timedelta

import pytest
from django.contrib.auth.models import User
from django.contrib.sessions.models import Session
from django.db.models import F
from django.test import Client
from django.utils import timezone

from health.errors import InputError
from kubevitals.conf.oidc import oidc_settings
from store.accounts.tokens import create_token, viewer_of_token
from store.accounts.viewer import viewer_of_user
from store.models import Role
from tests.accounts.people import PASSWORD, audited, browser_of, is_let_in, person
from tests.accounts.test_team_grants import listed, store_teams
from tests.support.oidc import Provider, new_key

pytestmark = pytest.mark.django_db

HOST = "127.0.0.1:8000"


@pytest.fixture
def provider(settings, monkeypatch):
    provider = Provider(f"http://{HOST}")
    for name, value in provider.environment.items():
        monkeypatch.setenv(name, value)
    settings.OIDC = oidc_settings()
    yield provider
    provider.close()


def begin(**query):
    return Client(headers={"Host": HOST}).get("/oidc/start/", query)


def approve(provider, started, subject="u1", **claims):
    provider.person = {"sub": subject, "preferred_username": "ada", "groups": ["sre"]} | claims
    return provider.authorize(started.url)


def sign_in(provider, subject="u1", started=None, **claims):
    started = started or begin()
    return started.client.get(approve(provider, started, subject, **claims))


def signed_in_as(response):
    return viewer_of_user(User.objects.get(pk=response.client.session["_auth_user_id"]))


@pytest.mark.parametrize(
    ("groups", "rights"),
    [
        pytest.param(["staff", "unmapped"], "viewer on all clusters", id="one-group"),
        pytest.param("sre", "admin on all clusters", id="a-claim-that-is-no-list"),
        pytest.param(["shop", "data"], "operator on lake, prod", id="equal-roles-add-their-clusters"),
        pytest.param(["shop", "staff"], "operator on prod", id="a-lower-role-does-not-widen-a-higher"),
        pytest.param(["shop", "sre"], "admin on all clusters", id="the-highest-role-wins"),
    ],
)
def test_groups_give_the_role_and_clusters(provider, groups, rights):
    assert signed_in_as(sign_in(provider, groups=groups)).rights == rights


TEAM_GROUPS = {
    "team-{team}": {"role": "operator", "team": "{team}"},
    "team-{team}-readers": {"role": "viewer", "team": "{team}"},
    "team-interns": {"role": "viewer", "team": ["shop", "pay"]},
    "dba": {"role": "operator", "namespaces": ["db-*"]},
    "sre": "operator",
}


def use_groups(settings, monkeypatch, groups):
    monkeypatch.setenv("KUBEVITALS_OIDC_GROUPS", json.dumps(groups))
    settings.OIDC = oidc_settings()


@pytest.mark.parametrize(
    ("groups", "rights"),
    [
        pytest.param(["team-shop"], "operator on all clusters, in team shop", id="the-group-names-the-team"),
        pytest.param(["team-b", "team-a", "dba"], "operator on all clusters, in team a, team b, db-*", id="adding-up"),
        pytest.param(["team-shop-readers"], "viewer on all clusters, in team shop", id="the-longer-pattern-wins"),
        pytest.param(["team-interns"], "viewer on all clusters, in team pay, team shop", id="a-name-beats-a-pattern"),
        pytest.param(["team-shop", "sre"], "operator on all clusters", id="a-group-without-a-limit"),
    ],
)
def test_groups_give_teams(provider, settings, monkeypatch, groups, rights):
    use_groups(settings, monkeypatch, TEAM_GROUPS)

    assert signed_in_as(sign_in(provider, groups=groups)).rights == rights


@pytest.mark.parametrize("group", ["team-", "team-*", "team-{team}", "team-a,b", "my-team-shop", "team-" + "a" * 64])
def test_a_group_that_names_no_possible_team_gives_no_entry(provider, settings, monkeypatch, group):
    use_groups(settings, monkeypatch, TEAM_GROUPS)

    assert sign_in(provider, groups=[group]).status_code == 403


def test_a_new_team_needs_only_its_label_and_its_group(provider, settings, monkeypatch):
    use_groups(settings, monkeypatch, TEAM_GROUPS)
    store_teams("prod", web="shop", ledger="pay")

    assert listed(sign_in(provider, groups=["team-pay"]).client) == ["prod-ledger"]
    assert listed(sign_in(provider, groups=["team-shop"]).client) == ["prod-web"]


@pytest.mark.parametrize(
    "groups",
    [
        {"team-{team}": "operator"},
        {"shop": {"role": "viewer", "team": "{team}"}},
        {"{team}-{team}": {"role": "viewer", "team": "{team}"}},
        *({"shop": {"role": "viewer", "team": team}} for team in ("", [], "sh*")),
    ],
)
def test_a_group_whose_team_is_unclear_is_refused(provider, settings, monkeypatch, groups):
    with pytest.raises(InputError, match="KUBEVITALS_OIDC_GROUPS"):
        use_groups(settings, monkeypatch, groups)


@pytest.mark.parametrize("groups", [[], ["SRE", "sre-interns"], "sre staff", {"sre": True}, None])
def test_no_matching_group_means_no_entry_and_no_account(provider, groups):
    response = sign_in(provider, groups=groups)

    assert (response.status_code, is_let_in(response.client), User.objects.count()) == (403, False, 0)


@pytest.mark.parametrize(
    ("name", "claims"),
    [("realm.roles", {"realm": {"roles": ["shop"]}}), ("example.com/teams", {"example.com/teams": ["shop"]})],
)
def test_groups_may_be_in_another_claim(provider, settings, name, claims):
    settings.OIDC = settings.OIDC | {"groups_claim": name}

    assert signed_in_as(sign_in(provider, **claims)).rights == "operator on prod"


def test_groups_missing_from_the_id_token_are_asked_for(provider):
    provider.userinfo = {"groups": ["shop"]}

    assert signed_in_as(sign_in(provider, groups=[])).rights == "operator on prod"


def test_groups_given_for_someone_else_do_not_count(provider):
    provider.userinfo = {"sub": "u2", "groups": ["sre"]}

    assert (sign_in(provider, groups=[]).status_code, User.objects.count()) == (400, 0)


def test_the_session_lasts_half_a_day_however_it_is_used(provider):
    before = timezone.now()
    client = sign_in(provider).client
    ends_at = Session.objects.get().expire_date
    assert before <= ends_at - timedelta(hours=12) <= timezone.now()

    client.get("/oidc/start/")

    assert Session.objects.get().expire_date == ends_at


@pytest.mark.parametrize(
    ("wanted", "reached"), [("/pods/?a=1", "/pods/?a=1"), ("//elsewhere.example", "/"), ("/\\elsewhere.example", "/")]
)
def test_it_leads_on_only_within_the_site(provider, wanted, reached):
    assert sign_in(provider, started=begin(next=wanted)).url == reached


def test_identity_is_the_subject_and_never_a_name_or_address(provider):
    local = person("ada", "admin", password=PASSWORD)
    User.objects.update(email="ada@example.com")

    first = signed_in_as(sign_in(provider, groups=["staff"], email="ada@example.com"))
    namesake = signed_in_as(sign_in(provider, "u2", groups=["shop"]))
    renamed = signed_in_as(sign_in(provider, groups=["staff"], preferred_username="lovelace"))

    assert first == renamed
    assert len({local.username, first.name, namesake.name}) == User.objects.count() == 3


def test_each_sign_in_renews_the_rights_and_leaving_all_groups_ends_everything(provider):
    session = sign_in(provider).client
    token = create_token("ci", "ada", Role.ADMIN, owner=User.objects.get())

    sign_in(provider, groups=["shop"])
    assert viewer_of_token(token).rights == "operator on prod"
    assert audited("user.role") == [("OIDC provider", "oidc:ada", "from admin on all clusters to operator on prod")]
    assert is_let_in(session)

    sign_in(provider, groups=[])
    assert (viewer_of_token(token), is_let_in(session)) == (None, False)


def test_tokens_pause_when_their_owner_has_not_been_seen_for_a_month(provider):
    sign_in(provider)
    token = create_token("ci", "ada", owner=User.objects.get())

    User.objects.update(last_login=F("last_login") - timedelta(days=31))
    assert viewer_of_token(token) is None
    sign_in(provider)
    assert viewer_of_token(token)


def test_there_is_no_way_around_the_provider_but_an_admin_can_disable(provider):
    session = sign_in(provider, groups=["staff"]).client
    ada, admin = User.objects.get(), browser_of(person("root", "admin"))

    session.post("/password/", {"new_password1": PASSWORD, "new_password2": PASSWORD})
    assert "signs in through the provider" in admin.post(f"/users/{ada.pk}/link/", follow=True).text
    admin.post(f"/users/{ada.pk}/", {"role": "admin"})

    ada.refresh_from_db()
    assert (ada.has_usable_password(), ada.profile.role) == (False, "viewer")
    assert "disabled" in sign_in(provider).text


@pytest.mark.parametrize(
    "claims",
    [{"iss": "https://id.example.com"}, {"aud": "another-client"}, {"nonce": "another"}, {"exp": 1}, {"sub": ""}],
    ids=["issuer", "audience", "nonce", "expiry", "subject"],
)
def test_an_id_token_with_a_wrong_claim_lets_nobody_in(provider, claims):
    assert (sign_in(provider, **claims).status_code, User.objects.count()) == (400, 0)


def test_an_id_token_signed_with_another_key_lets_nobody_in(provider):
    provider.signing_key = new_key()

    assert (sign_in(provider).status_code, User.objects.count()) == (400, 0)


@pytest.mark.parametrize(
    "answer",
    [
        pytest.param({"access_token": "x", "id_token": "nonsense"}, id="not-a-token"),
        pytest.param({"access_token": "x", "userinfo": {"sub": "u1", "groups": ["sre"]}}, id="no-id-token"),
        pytest.param({"error": "invalid_client"}, id="refused"),
    ],
)
def test_an_answer_that_proves_nothing_lets_nobody_in(provider, answer):
    provider.token_answer = answer

    assert (sign_in(provider).status_code, User.objects.count()) == (400, 0)


def test_a_callback_works_only_once_and_only_in_the_browser_that_began(provider):
    started = begin()
    callback = approve(provider, started)

    answers = [client.get(callback).status_code for client in (begin().client, started.client, started.client)]

    assert answers == [400, 302, 400]


def test_a_provider_that_is_down_gives_a_clear_page_and_passwords_still_work(provider, client):
    started = begin()
    callback = approve(provider, started)
    person("root", "admin", password=PASSWORD)

    provider.close()

    for response in (begin(), started.client.get(callback)):
        assert (response.status_code, "provider does not answer" in response.text) == (502, True)
    assert client.post("/sign-in/", {"username": "root", "password": PASSWORD}).status_code == 302
