"""Someone who is limited to some namespaces finds no name from any other, wherever they look."""

import re
from urllib.parse import quote

import pytest
from django.urls import reverse
from django.utils import timezone

from alerts.models import Acknowledgement, IncidentRecord, Message, Silence
from dashboard.accounts.oidc import rights_of
from health.errors import InputError
from store.accounts.groups import GroupGrant
from store.accounts.tokens import create_token
from store.accounts.viewer import viewer_with
from store.models import FindingVersion, Role, Token
from store.queries.viewpoint import Viewpoint
from store.scope.grants import Scope
from store.scope.names import checked_namespaces
from store.scope.rows import restricted
from tests.accounts.people import bearer_of, browser_of, person
from tests.accounts.routes import addresses_in, store_everything
from tests.accounts.test_hidden_cluster import read, readable, with_queries
from tests.support.alerting import failing_pod
from tests.support.builders import event, manifest, owned_by, pod
from tests.support.fleet import DOWN_NODE, requesting, web_pod

TRACE = re.compile("secret-(space|pod|app)")
OUTAGE = 'failed to pull image "registry.example.com/app:1": dial tcp 10.0.0.9:443: connect: connection refused'


def another_team():
    """It shares nodes, a dead node and a registry with the namespace `shop`, and is in every kind of trouble."""
    owner = {"labels": {"app": "secret-app"}, **owned_by("StatefulSet", "secret-app")}
    image = {"containers": [{"name": "app", "image": "registry.example.com/app:1"}]}
    evicted = pod("secret-pod-4", "secret-space", status={"phase": "Failed", "reason": "Evicted", "conditions": []})
    return [
        manifest("StatefulSet", "secret-app", "secret-space", spec={"replicas": 3}),
        pod("secret-pod-1", "secret-space", metadata=owner, spec={"containers": requesting("3", "7Gi")}),
        pod("secret-pod-2", "secret-space", DOWN_NODE, metadata=owner),
        *(failing_pod(f"secret-pod-pull-{n}", OUTAGE, namespace="secret-space", spec=image) for n in range(3)),
        failing_pod("shop-pull", OUTAGE, spec=image),
        web_pod("web-2", DOWN_NODE),
        evicted,
        event(evicted, "Evicted", "The node was low on resource: memory."),
    ]


@pytest.fixture
def fleet(db, settings):
    store_everything(settings, *another_team())
    Message.objects.filter(cluster="prod").update(text="secret-space/secret-pod-1")


def every_address(way):
    """With the page of every finding and incident, as anyone can guess their addresses."""
    own = readable(addresses_in("prod"), way)
    prefixes = ("api-",) if way == "token" else ("", "api-")
    findings = set(FindingVersion.objects.values_list("finding_id", flat=True))
    incidents = IncidentRecord.objects.values_list("pk", flat=True)
    return [
        *own,
        *with_queries([each for each in own if each.startswith("/api/")], "format=csv"),
        *with_queries(own, f"at={quote(timezone.now().isoformat())}", "search=secret", "state=all"),
        *(reverse(f"{prefix}finding", args=[each]) for each in findings for prefix in prefixes),
        *(reverse(f"{prefix}incident", args=[each]) for each in incidents for prefix in prefixes),
        *(reverse("api-incident-report", args=[each]) for each in incidents),
        *(
            f"/nodes/prod/{name}/?what_if={question}"
            for name in ("worker-1", DOWN_NODE)
            for question in ("", "drain", "node-loss")
            if way == "session"
        ),
    ]


@pytest.mark.parametrize("way", ["session", "token"])
@pytest.mark.slow
def test_no_answer_names_anything_of_another_namespace(fleet, way):
    if way == "session":
        client = browser_of(person("ada", "operator", namespaces=["sh*"]))
    else:
        client = bearer_of(create_token("walk", "tests", Role.OPERATOR, namespaces=["shop"]))

    answers = read(client, every_address(way))

    assert [address for address, text in answers.items() if TRACE.search(text)] == []
    assert [address for address, text in answers.items() if text.startswith("5")] == []
    assert "shop-pull" in answers["/api/v1/findings/"]


def test_the_same_walk_finds_the_namespace_for_someone_who_may_see_it(fleet):
    addresses = addresses_in("prod")
    names = "fleet findings pods workloads evictions node api-pods api-findings api-drain"

    answers = read(browser_of(person("ada")), [addresses[name] for name in names.split()])

    assert [address for address, text in answers.items() if not TRACE.search(text)] == []


def test_the_root_of_ones_trouble_is_shown(fleet):
    seen = Viewpoint(viewer_with("ada", "viewer", ["prod"], ["shop"])).open_findings()

    assert {("node-down", DOWN_NODE), ("registry-failing", "registry.example.com")} <= {(f.rule, f.name) for f in seen}
    assert {each.namespace for each in seen} == {"", "shop"}


def test_another_teams_objects_look_like_objects_that_do_not_exist(fleet):
    client = browser_of(person("ada", namespaces=["shop"]))
    paths = ("/pods/prod/secret-space/secret-pod-1/", "/workloads/prod/secret-space/StatefulSet/secret-app/")

    assert {client.get(prefix + path).status_code for path in paths for prefix in ("", "/api/v1")} == {404}


def test_only_ones_own_can_be_silenced_or_acknowledged(fleet):
    client = bearer_of(create_token("ci", "tests", Role.OPERATOR, namespaces=["shop"]))

    def silence(**matchers):
        body = {"cluster": "prod", "duration": "1h", "reason": "work", **matchers}
        return client.post("/api/v1/silences/", body, content_type="application/json").status_code

    def acknowledge(**which):
        incident = IncidentRecord.objects.filter(cluster__name="prod", **which).earliest("pk")
        return client.post(
            reverse("api-acknowledgement", args=[incident.pk]), {}, content_type="application/json"
        ).status_code

    refused = [silence(namespace="secret-space"), silence(namespace="s*"), silence(node="worker-1")]
    assert (refused, silence(namespace="shop")) == ([400] * 3, 201)
    assert acknowledge(rule="node-down") == 200
    assert not Acknowledgement.objects.exists()
    assert acknowledge(rule="container-failing", title__contains="shop/cache") in (200, 201)
    assert client.delete(reverse("api-silence", args=[Silence.objects.get(reason="shown").pk])).status_code in (
        403,
        404,
    )


def test_a_table_that_does_not_say_how_it_belongs_to_namespaces_is_refused(db):
    with pytest.raises(TypeError, match="Token must declare NAMESPACE_COLUMN"):
        restricted(Token.objects.all(), Scope())


@pytest.mark.parametrize(
    ("wanted", "limit", "left"),
    [
        (["shop-a", "db"], ["shop-*"], {"shop-a"}),
        (["*"], ["shop-*"], {"shop-*"}),
        (None, ["shop"], {"shop"}),
        (["*-a"], ["shop-*"], set()),
    ],
)
def test_a_scope_is_never_wider_than_its_limit(wanted, limit, left):
    assert Scope(None, checked_namespaces(wanted)).within(Scope(None, frozenset(limit))).namespaces == left


@pytest.mark.parametrize("pattern", ["shop, cart", "Shop", "", "sh?p", ".*"])
def test_a_pattern_that_is_no_name_is_refused(pattern):
    with pytest.raises(InputError, match="not a namespace's name"):
        checked_namespaces([pattern])


def test_the_namespaces_of_several_groups_add_up(settings):
    limits = {"shop": ["shop-*"], "cart": ["cart"], "all": None}
    settings.OIDC = {"groups": {name: GroupGrant("viewer", namespaces=limit) for name, limit in limits.items()}}

    assert rights_of("ada", ["shop", "cart"]).namespaces == {"shop-*", "cart"}
    assert rights_of("ada", ["shop", "all"]).namespaces is None
