"""docs/configuration.md and the example file, held to the code."""

import re
from datetime import timedelta

import pytest
from msgspec import inspect

from health.util.durations import parse_duration
from store.config import Config
from store.config.text import read_config
from tests.support.processes import ROOT

MANUAL = (ROOT / "docs/configuration.md").read_text()
EXAMPLES = {f"block-{n}": text for n, text in enumerate(re.findall(r"```yaml\n(.*?)```", MANUAL, re.DOTALL), 1)}
EXAMPLES["example-file"] = (ROOT / "kubevitals.example.yaml").read_text()
# Processes pass these to their children.
INTERNAL = {"KUBEVITALS_CONTEXTS", "KUBEVITALS_DEMO", "KUBEVITALS_PINNED_CONTEXT", "KUBEVITALS_SUPERVISED"}


def fields_under(shape):
    for field in getattr(shape, "fields", ()):
        yield field
        yield from fields_under(field.type)
    for inner in filter(None, (getattr(shape, "item_type", None), getattr(shape, "value_type", None))):
        yield from fields_under(inner)


@pytest.mark.parametrize("name", EXAMPLES)
def test_every_example_loads(name, tmp_path):
    (tmp_path / "kubevitals.yaml").write_text(EXAMPLES[name])

    assert read_config(tmp_path / "kubevitals.yaml").config != Config()


def test_every_key_is_listed_with_its_default():
    fields = list(fields_under(inspect.type_info(Config)))
    stated = dict(re.findall(r"^\| `(\w+)` \| `([^`]+)` \|", MANUAL, re.MULTILINE))

    assert "up_to" in [field.name for field in fields]
    assert [field.name for field in fields if f"`{field.encode_name}`" not in MANUAL] == []
    for field in fields:
        if isinstance(field.default, timedelta):
            assert parse_duration(stated[field.encode_name]) == field.default, field.name
        elif isinstance(field.default, int):
            assert stated[field.encode_name] == str(field.default).lower(), field.name


def test_the_variables_listed_are_those_that_the_code_reads():
    packages = ("kubevitals", "dashboard", "api", "workers", "alerts", "store")
    source = "".join(path.read_text() for package in packages for path in (ROOT / package).rglob("*.py"))

    read = set(re.findall(r'"(KUBEVITALS_\w*[A-Z])"', source)) - INTERNAL
    assert set(re.findall(r"^\| `(KUBEVITALS_\w+)`", MANUAL, re.MULTILINE)) == read


def can_alarm(rule):
    return any((cause.severity or rule.severity) != "info" for cause in rule.causes.values())


def test_the_table_of_prometheus_alerts_names_only_rules_that_exist_and_can_alarm():
    table = (ROOT / "docs/from-prometheus.md").read_text()
    rows = re.findall(r"^\| `(\w+)` \| (\w+) \|(.*?)\|", table, re.MULTILINE)
    rules = Config().all_rules

    assert len(rows) == len({alert for alert, *_ in rows}) == table.count("\n| `") > 50
    for alert, verdict, links in rows:
        named = re.findall(r"\[([\w-]+)\]\(rules\.md#\1\)", links)
        assert (len(named), set(named) - rules.keys()) == (links.count("["), set()), alert
        assert verdict in (("Replaced", "Partly") if named else ("Keep",)), alert
        if verdict == "Replaced":
            assert [each for each in named if not can_alarm(rules[each])] == [], alert
