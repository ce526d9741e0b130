"""A grant by team is the Namespaces that carry its label now, cluster by cluster."""

import re

import pytest
from django.contrib.auth.models import User
from django.urls import reverse

from alerts.cycle import run_cycle
from alerts.models import IncidentRecord, Message
from health.errors import InputError
from store.accounts.tokens import create_token, tokens_managed_by
from store.accounts.users import change_user, create_user
from store.accounts.viewer import COMMAND_LINE, viewer_of_user, viewer_with
from store.config.file import current_config
from store.models import Role
from tests.accounts.people import bearer_of, browser_of, person
from tests.accounts.routes import store_everything
from tests.accounts.test_hidden_cluster import read
from tests.accounts.test_hidden_namespace import another_team, every_address
from tests.dashboard.reading import text_of
from tests.support.alerting import World, failing_pod
from tests.support.builders import lease, manifest, node
from tests.support.outages import Served
from tests.support.stored import store_poll


def namespace(name, **labels):
    return manifest("Namespace", name, "", metadata={"labels": labels})


def store_teams(cluster, **teams):
    """Each namespace has one failing pod, which is named after its cluster and itself."""
    items = [namespace(name, team=team) for name, team in teams.items()]
    items += [failing_pod(f"{cluster}-{name}", namespace=name) for name in teams]
    store_poll(node(), lease(), *items, cluster=cluster, policy=current_config().policy_for(cluster))


@pytest.fixture
def config_file(db, tmp_path, monkeypatch):
    """Messages are read from the outbox, and never sent."""
    monkeypatch.setattr("alerts.cycle.send_due", lambda *_: None)
    monkeypatch.setenv("KUBEVITALS_CONFIG", str(tmp_path / "kubevitals.yaml"))
    (tmp_path / "kubevitals.yaml").write_text("alerts: {wait: 0s}")
    return tmp_path / "kubevitals.yaml"


@pytest.fixture
def clusters(config_file):
    store_teams("prod", web="shop", cart="shop", db="data")
    store_teams("lab", web="data", cart="shop")
    store_teams("edge", web="data")


def listed(client, what="pods", field="name", **query):
    return sorted(each[field] for each in client.get(f"/api/v1/{what}/", query).json()["results"])


def token_of(owner=None, role=Role.VIEWER, **limits):
    return bearer_of(create_token("ci", "tests", role, owner=owner, **limits))


def test_a_namespace_of_one_name_is_a_teams_only_where_it_has_its_label(clusters):
    shop = browser_of(person("ada", teams=["shop"]))

    assert listed(shop) == ["lab-cart", "prod-cart", "prod-web"]
    assert listed(shop, "clusters") == ["lab", "prod"]
    assert shop.get("/pods/lab/web/lab-web/").status_code == 404
    assert "lab-web" not in text_of(shop, "/search/", search="web")
    assert listed(token_of(teams=["shop"], clusters=["lab"])) == ["lab-cart"]
    assert listed(token_of(teams=["shop"], namespaces=["d*"])) == ["lab-cart", "prod-cart", "prod-db", "prod-web"]


def test_a_new_label_counts_from_the_next_request(clusters):
    shop = browser_of(person("ada", teams=["shop"]))
    assert listed(shop, cluster="prod") == ["prod-cart", "prod-web"]

    store_teams("prod", web="data", cart="shop", new="shop")

    assert listed(shop, cluster="prod") == ["prod-cart", "prod-new"]


def test_only_the_configured_label_counts(config_file):
    config_file.write_text("team_label: owner")
    pods = [failing_pod(name, namespace=name) for name in ("a", "b")]
    store_poll(namespace("a", owner="shop"), namespace("b", team="shop"), *pods)

    assert listed(token_of(teams=["shop"])) == ["a"]


def test_a_team_with_no_namespace_sees_nothing_and_is_told_why(clusters):
    nobody = browser_of(person("ada", teams=["shpo"]))

    assert [listed(nobody, what) for what in ("pods", "nodes", "findings", "clusters")] == [[]] * 4
    assert "No Namespace that you may see is labelled for team shpo" in text_of(nobody, "/")


@pytest.mark.parametrize("way", ["session", "token"])
@pytest.mark.slow
def test_no_answer_names_what_is_in_a_namespace_that_the_team_has_only_elsewhere(db, settings, way):
    store_everything(settings, *another_team(), namespace("shop", team="shop"), namespace("secret-space", team="hush"))
    Message.objects.filter(cluster="prod").update(text="secret-pod-1", namespace="secret-space")
    store_poll(namespace("secret-space", team="shop"), cluster="lab")
    if way == "session":
        client = browser_of(person("ada", "operator", teams=["shop"]))
    else:
        client = token_of(role=Role.OPERATOR, teams=["shop"])

    answers = read(client, every_address(way))

    assert [address for address, text in answers.items() if re.search(r"secret-(pod|app)|hush|^5", text)] == []
    assert "shop-pull" in answers["/api/v1/findings/"]
    assert listed(client, "findings", references="StatefulSet/secret-space/secret-app") == []
    assert listed(client, "downtime", namespace="secret-space") == []


def test_a_team_silences_only_its_namespaces_in_a_named_cluster(clusters):
    shop, data = (token_of(role=Role.OPERATOR, teams=[team]) for team in ("shop", "data"))

    def silence(cluster, namespace):
        body = {"cluster": cluster, "namespace": namespace, "duration": "1h", "reason": "work"}
        return shop.post("/api/v1/silences/", body, content_type="application/json").status_code

    assert [silence(*place) for place in (("lab", "web"), ("", "cart"), ("prod", "*"), ("prod", ""))] == [400] * 4
    assert silence("prod", "web") == 201
    assert [listed(client, "silences", "reason") for client in (shop, data)] == [["work"], []]


def test_a_token_follows_what_its_owner_has(clusters):
    ada = person("ada", teams=["shop"])
    whole, part = token_of(ada, teams=["shop"]), token_of(ada, namespaces=["web"])
    assert (listed(whole), listed(part)) == (["lab-cart", "prod-cart", "prod-web"], ["prod-web"])

    change_user(ada, viewer_with("ada", "viewer", None, teams=["none"]), COMMAND_LINE, is_active=True)

    assert [listed(token, what) for token in (whole, part) for what in ("pods", "nodes")] == [[]] * 4


@pytest.mark.parametrize("limits", [{}, {"teams": ["data"]}, {"namespaces": ["db"]}, {"namespaces": ["*"]}])
def test_a_token_is_refused_more_than_its_owner_has(clusters, limits):
    with pytest.raises(InputError, match="that you don't have"):
        token_of(person("ada", teams=["shop"]), **limits)


def test_a_teams_admin_grants_only_that_team(clusters):
    admin = viewer_of_user(person("ada", "admin", teams=["shop"]))
    token_of(namespaces=["web"])

    for limits in ({}, {"teams": ["data"]}, {"namespaces": ["web"]}):
        with pytest.raises(InputError, match="only manage users within"):
            create_user(viewer_with("bob", "viewer", None, **limits), admin)
    browser_of(User.objects.get(username="ada")).post(reverse("users"), {"name": "bob", "role": "viewer"})

    assert viewer_of_user(User.objects.get(username="bob")).rights == "viewer on all clusters, in team shop"
    assert tokens_managed_by(admin) == []


def test_a_mistyped_name_is_saved_with_a_warning_and_marked_in_the_table(clusters):
    admin = browser_of(person("root", "admin"))
    form = {"name": "bob", "role": "viewer", "teams": "shpo, data", "namespaces": "carts w*"}

    warnings = [str(each) for each in admin.post(reverse("users"), form).context["messages"]]

    assert warnings == [
        "Saved, but no team is named 'shpo' yet; did you mean 'shop'?",
        "Saved, but no namespace is named 'carts' yet; did you mean 'cart'?",
    ]
    table = text_of(admin, reverse("users"))
    assert "bob Viewer All data shpo Not found carts Not found w* Link only" in table


def test_a_hint_names_nothing_that_the_granter_may_not_see(clusters):
    admin = browser_of(person("root", "admin", clusters=["edge"]))

    answer = admin.post(reverse("users"), {"name": "bob", "role": "viewer", "teams": "shpo"})

    assert [str(each) for each in answer.context["messages"]] == ["Saved, but no team is named 'shpo' yet"]


def test_lists_are_filtered_by_team(clusters):
    run_cycle()
    everyone, web = token_of(), token_of(namespaces=["web"], clusters=["prod"])

    assert listed(everyone, team="data") == ["edge-web", "lab-web", "prod-db"]
    assert listed(everyone, "findings", team="data", rule="container-failing") == ["edge-web", "lab-web", "prod-db"]
    assert listed(everyone, "findings", "team", name="prod-db", rule="container-failing") == ["data"]
    assert listed(everyone, "incidents", "cluster", team="data") == ["edge", "lab", "prod"]
    assert [listed(web, what, "cluster", team="data") for what in ("pods", "findings", "incidents")] == [[]] * 3
    assert everyone.get("/api/v1/pods/", {"team": "a b"}).status_code == 400


def test_an_incident_counts_for_a_team_that_it_only_hit(config_file):
    world = World(config_file)
    world.add_nodes(3)
    world.put(namespace("shop", team="shop"), namespace("db", team="data"))
    Served(world, "cart", "worker-1", "worker-2")
    world.run(10)
    world.kill("worker-1")
    world.run(70)

    found = [listed(token_of(), "incidents", "rule", team=team) for team in ("shop", "data")]

    assert found == [["node-down"], []]
    assert listed(token_of(teams=["shop"]), "incidents", "lacking") == [["shop/cart: 1 of 2"]]


def test_a_team_sees_the_messages_that_are_wholly_about_its_namespaces(config_file):
    matches = {
        "own": {"namespace": ["web", "cart"], "cluster": "prod"},
        "carts": {"namespace": "cart"},
        "mixed": {"namespace": ["cart", "db"]},
        "webs": {"namespace": "web"},
    }
    routes = [{"name": name, "match": match, "to": f"{name}@example.com"} for name, match in matches.items()]
    World(config_file).configure(wait="0s", routes=routes)
    store_teams("prod", web="shop", cart="shop", db="data")
    store_teams("lab", web="data", cart="shop")
    run_cycle()

    assert Message.objects.count() == len(routes)
    assert listed(token_of(teams=["shop"]), "mail", "recipient") == ["carts@example.com", "own@example.com"]
    assert listed(token_of(teams=["data"]), "mail", "recipient") == []
    assert listed(token_of(namespaces=["web", "cart"], clusters=["prod"]), "mail", "recipient") == ["own@example.com"]


def test_mail_to_others_does_not_pass_for_a_teams_own(config_file):
    routes = [
        {"name": "all", "to": "all@example.com"},
        {"name": "db", "match": {"namespace": "db"}, "to": "d@example.com"},
    ]
    World(config_file).configure(wait="0s", routes=routes)
    store_teams("prod", web="shop", db="data")
    run_cycle()
    Message.objects.update(state="sent")
    shop, data = (browser_of(person(team, teams=[team])) for team in ("shop", "data"))
    incident = IncidentRecord.objects.get(title__contains="prod-web")

    pages = [
        text_of(shop, url) for url in ("/alerts/", f"/incidents/{incident.pk}/", f"/findings/{incident.finding_id}/")
    ]

    assert [("Mail sent" in text, "no message for your namespaces" in text) for text in pages] == [(False, True)] * 3
    assert "Mail sent" in text_of(data, "/alerts/")
