import re
from datetime import timedelta

import pytest
from django.contrib.auth.models import User
from django.test import Client
from django.utils import timezone

from api.access import CallerThrottle
from api.urls import version_1
from store.models import Profile, Role, Token

ROUTES = [f"/api/v1/{re.sub('<[^>]+>', 'x', str(route.pattern))}" for route in version_1]


def test_a_stranger_gets_401_everywhere(client, db):
    for path in (*ROUTES, "/metrics", "/api/", "/api/v2/nodes", "/api/v1/docs/?script=", "/api/v1/pods/?format=csv"):
        for response in (client.get(path, headers={"Accept": "text/html"}), client.post(path), client.options(path)):
            assert (path, response.status_code, response.json()["code"]) == (path, 401, "not_authenticated")
            assert response["WWW-Authenticate"].startswith("Bearer")


@pytest.mark.parametrize("header", ["Bearer", "Bearer kv_wrong", "Bearer a b", "Bearer \xff", "Basic YTpi"])
def test_a_wrong_credential_gets_401(client, db, header):
    assert client.get("/api/v1/nodes/", headers={"Authorization": header}).status_code == 401


@pytest.mark.parametrize("field", ["expires_at", "revoked_at"])
def test_a_token_stops_working(api, field):
    assert api.get("/api/v1/nodes/").status_code == 200
    Token.objects.update(**{field: timezone.now() - timedelta(seconds=1)})

    assert api.get("/api/v1/nodes/").status_code == 401


def test_a_signed_in_user_reads_their_clusters_and_needs_csrf_to_write(first_poll):
    user = User.objects.create_user("ada")
    Profile.objects.create(user=user, role=Role.OPERATOR, clusters=["prod"])
    browser = Client(enforce_csrf_checks=True)
    browser.force_login(user)

    assert [row["name"] for row in browser.get("/api/v1/clusters/").json()["results"]] == ["prod"]
    assert browser.post("/api/v1/clusters/").json()["detail"].startswith("CSRF Failed")


@pytest.mark.parametrize(("role", "write_status"), [(Role.VIEWER, 403), (Role.OPERATOR, 405)])
def test_any_role_reads_but_a_viewer_is_stopped_before_any_write(with_token, role, write_status):
    caller = with_token(role=role)

    assert (caller.get("/api/v1/nodes/").status_code, caller.post("/api/v1/nodes/").status_code) == (200, write_status)


def test_each_token_has_its_own_rate_limit(with_token, monkeypatch):
    monkeypatch.setattr(CallerThrottle, "rate", "2/min")
    busy, namesake = with_token(), with_token()

    responses = [busy.get("/api/v1/nodes/") for _ in range(3)]

    assert [response.status_code for response in responses] == [200, 200, 429]
    assert responses[-1].json()["code"] == "rate_limited"
    assert 1 <= int(responses[-1]["Retry-After"]) <= 60
    assert namesake.get("/api/v1/nodes/").status_code == 200
