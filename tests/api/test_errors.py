import pytest
from django.db import OperationalError

from api.resources.nodes import NodeList
from store.models import Role

WRONG_PARAMETERS = {
    "pods/?namespce=shop": "namespce",
    "pods/?phase=running": "phase",
    "pods/?search=%00": "search",
    "pods/?cluster=%00": "cluster",
    "pods/?cluster=nowhere": "cluster",
    "pods/?at=9999-12-31T23:59:59-14:00": "at",
    "pods/?page_size=0": "page_size",
    "pods/?page_size=501": "page_size",
    "pods/?page_size=" + "9" * 5000: "page_size",
    "pods/?cursor=abc": "cursor",
    "pods/?format=xml": "format",
    "pods/?format=csv&ready=perhaps": "ready",
    "pods/?" + "&".join(["name=a"] * 1001): None,
    "clusters/prod/?state=open": "state",
    "series/?figure=secrets": "figure",
    "series/?points=1": "points",
    "series/?range=forever": "range",
    "series/?range=24": "range",
    "whatif/drain/?node=worker-1": "cluster",
    "whatif/drain/?cluster=prod": "node",
    "whatif/drain/?cluster=prod&node=worker-9": "node",
    "whatif/node-loss/?cluster=prod&zone=z": "zone",
    "whatif/eviction-order/?cluster=prod&node=worker-9": "node",
    "whatif/scale-down/?cluster=prod&deployment=web&replicas=1": "deployment",
    "whatif/scale-down/?cluster=prod&deployment=shop/none&replicas=1": "deployment",
    "whatif/scale-down/?cluster=prod&deployment=shop/web": "replicas",
}
ABSENT = [
    "nothing/",
    "nothing",
    "clusters/none/",
    "nodes/prod/none/",
    "findings/%00/",
    "workloads/prod/Pod/shop/web-1/",
]


def test_a_wrong_parameter_is_a_400_that_names_it(api, first_poll):
    for path, parameter in WRONG_PARAMETERS.items():
        response = api.get(f"/api/v1/{path}")

        error = response.json()
        assert (path, response.status_code, error["code"], error["parameter"]) == (path, 400, "invalid", parameter)
        assert error["detail"].startswith(parameter or "The request")


def test_what_is_absent_is_a_404_of_the_same_shape(api, first_poll):
    for path in ABSENT:
        response = api.get(f"/api/v1/{path}")

        assert (path, response.status_code, list(response.json())) == (path, 404, ["code", "detail", "parameter"])


def test_a_missing_slash_is_redirected(api):
    assert api.get("/api/v1/nodes?ready=true")["Location"] == "/api/v1/nodes/?ready=true"


@pytest.mark.parametrize(("fault", "status"), [(OperationalError, 503), (KeyError, 500)])
def test_our_own_failure_has_the_same_shape_and_is_logged_not_shown(api, monkeypatch, caplog, fault, status):
    def fail(view):
        raise fault("private detail")

    monkeypatch.setattr(NodeList, "rows", fail)

    response = api.get("/api/v1/nodes/")

    assert (response.status_code, list(response.json())) == (status, ["code", "detail", "parameter"])
    assert "private detail" in caplog.text
    assert "private detail" not in response.text


@pytest.mark.parametrize("depth", [50, 400, 900, 100_000])
@pytest.mark.parametrize("around", ["%s", '{"labels": {"a": %s}, "cluster": "prod", "duration": "1h", "reason": "a"}'])
def test_deeply_nested_json_is_a_400(with_token, first_poll, around, depth):
    body = around % ("[" * depth + "]" * depth)

    response = with_token(role=Role.OPERATOR).post("/api/v1/silences/", body, content_type="application/json")

    assert (response.status_code, response.json()["code"]) == (400, "invalid")


@pytest.mark.parametrize("duration", ["2", 2, 7200])
def test_a_silence_needs_a_unit(with_token, first_poll, duration):
    body = {"cluster": "prod", "duration": duration, "reason": "New disks"}

    response = with_token(role=Role.OPERATOR).post("/api/v1/silences/", body, content_type="application/json")

    assert (response.status_code, response.json()["parameter"]) == (400, "duration")
    assert f"{duration} has no unit" in response.json()["detail"]
