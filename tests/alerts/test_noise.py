"""Turning namespaces down, and routing by their labels."""

import pytest
import yaml

from store.config.file import current_config
from store.config.warnings import config_warnings
from store.models import FindingVersion
from tests.accounts.people import browser_of, person
from tests.dashboard.reading import text_of
from tests.support.alerting import failing_pod
from tests.support.builders import manifest


@pytest.fixture(autouse=True)
def teams(world):
    world.add_nodes(1)
    for name, labels in (("dev-1", {"env": "dev", "team": "shop"}), ("shop", {"team": "shop"}), ("cart", {})):
        world.put(manifest("Namespace", name, metadata={"labels": labels}), failing_pod(f"{name}-pod", namespace=name))


def severities():
    return dict(FindingVersion.objects.filter(rule="container-failing").values_list("namespace", "severity"))


@pytest.mark.parametrize("key", ["dev-1", "dev*", "env=dev", "env=d*,team=shop"])
@pytest.mark.parametrize(("given", "left"), [({"max_severity": "info"}, {"dev-1": "info"}), ({"enabled": False}, {})])
def test_a_namespace_is_turned_down_by_name_glob_or_label(world, key, given, left):
    world.configure_all({"namespaces": {key: given}})
    world.poll()

    assert severities() == {"shop": "warning", "cart": "warning", **left}


def test_a_name_wins_over_a_glob(world):
    world.configure_all({"namespaces": {"shop": {"enabled": True}, "*": {"enabled": False}}})
    world.poll()

    assert severities() == {"shop": "warning"}


@pytest.mark.parametrize(("value", "is_ignored"), [("*", True), ("container-failing", True), ("pod-pending", False)])
def test_a_namespace_can_ask_to_be_ignored(world, value, is_ignored):
    world.put(manifest("Namespace", "cart", metadata={"annotations": {"kubevitals/ignore": value}}))
    world.poll()

    assert ("cart" not in severities()) == is_ignored


def test_a_route_matches_a_namespaces_labels_and_leaves_out_what_it_excludes(world, smtp):
    match = {"namespace_labels": {"team": "shop"}}
    world.configure(
        routes=[{"name": "shop", "to": "shop@example.com", "match": match, "exclude": {"namespace": "dev-*"}}]
    )
    world.run(60)

    (mail,) = (each for each in smtp.messages if each["To"] == "shop@example.com")
    assert "shop/shop-pod" in mail["Subject"]
    assert "incidents" not in mail["Subject"]


@pytest.mark.parametrize(
    ("match", "mend"),
    [
        ('namespace: "shop, cart"', '`namespace: ["shop", "cart"]`'),
        ('namespace: "!dev*"', '`exclude: {namespace: ["dev*"]}`'),
        ("namespace: \u201cshop\u201d", '`"shop"`'),
        ("cluster: prd", "`prod`"),
    ],
)
def test_a_setting_that_can_never_match_loads_and_is_pointed_out(world, match, mend):
    world.configure(routes=[{"name": "team", "to": "a@example.com", "match": yaml.safe_load(match)}])
    world.poll()

    (warning,) = config_warnings(current_config(), ["prod"])
    assert mend in warning.mend
    assert "In route team, no" in text_of(browser_of(person("ada", "admin")), "/alerts/")


def test_sound_settings_raise_no_doubt(world):
    route = {"name": "team", "to": "a@example.com", "match": {"cluster": "pr*", "namespace": ["shop", "dev-[0-9]"]}}
    world.configure_all({"namespaces": {"dev-*": {}, "example.com/env=dev": {}}, "alerts": {"routes": [route]}})

    assert config_warnings(current_config(), ["prod"]) == []
