"""A migration that changes stored values on purpose says so here, beside a test of the new values. The files stay."""

import json

import pytest

CHECK_PASSWORD = """
import sys
from kubevitals.runtime.startup import start_django
start_django()
from django.contrib.auth.models import User
print(User.objects.get(username=sys.argv[1]).check_password(sys.argv[2]))
"""


def test_every_row_and_value_of_a_release_is_found_and_decodes(release, install):
    instance = install()
    release.unpack(instance.database)

    instance.succeed("migrate")

    found = instance.inventory()
    for label, table in release.manifest["tables"].items():
        assert found["tables"][label]["rows"] == table["rows"], label
        # `test_typed_findings.py` has the facts of the releases that stored no marks.
        is_retyped = label == "store.FindingVersion" and "marks" not in table["columns"]
        kept = {name: digest for name, digest in table["columns"].items() if not (is_retyped and name == "facts")}
        if label == "alerts.IncidentRecord" and "closed_at" not in kept:
            # `test_kept_downtime.py` has the new `ended_at`, and the impact.
            kept["closed_at"] = kept.pop("ended_at")
            kept.pop("impact", None)
        assert {name: found["tables"][label]["columns"].get(name) for name in kept} == kept, label
    assert {name: found["decoded"][name] for name in release.manifest["decoded"]} == release.manifest["decoded"]
    assert all(release.manifest["decoded"].values())
    assert instance.python("-c", CHECK_PASSWORD, release.manifest["user"], release.manifest["password"]) == "True\n"


@pytest.mark.parametrize(("clusters", "demo"), [("demo", "1"), ("watched", "0")])
def test_the_stored_token_gets_the_stored_findings(clusters, demo, release, install):
    instance = install(KUBEVITALS_DEMO=demo)
    release.unpack(instance.database)

    assert instance.served_findings(release.manifest["token"]) == release.manifest["findings"][clusters] != []


def test_an_open_incident_is_not_announced_again_and_still_resolves(release, install, tmp_path):
    (tmp_path / "kubevitals.yaml").touch()
    instance = install(KUBEVITALS_ALERT_TO="oncall@example.com", KUBEVITALS_CONFIG=tmp_path / "kubevitals.yaml")
    release.unpack(instance.database)

    assert json.loads(instance.python("-m", "tests.data.upgraded_cluster")) == {
        "regrouped": [],
        "incident has its findings' group": True,
        "still dead": [],
        # In the thread of the mail that the release sent.
        "revived": [["resolved", True]],
    }
