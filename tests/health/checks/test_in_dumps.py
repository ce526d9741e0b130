"""Users' checks, through `kubevitals check`."""

import subprocess
import sys

import pytest
import yaml

from tests.support.builders import ago, condition, manifest, node, owned_by, pod
from tests.support.command_line import kubevitals, saved
from tests.support.custom_builders import DATABASE, custom, with_conditions

BACKUP = {
    "id": "backup-failing",
    "kind": "clusters.postgresql.cnpg.io",
    "when": 'object.status.conditions.exists(c, c.type == "LastBackupSucceeded" && c.status == "False")',
    "for": "30m",
    "summary": "its last backup failed",
    "remedy": "See the {backup} runbook.",
}
ANY_POD = {"id": "any-pod", "kind": "pods", "when": "object.kind == 'Pod'"}


@pytest.fixture
def run(tmp_path, monkeypatch):
    def run(checks, *items, **settings):
        (tmp_path / "kubevitals.yaml").write_text(yaml.safe_dump({"checks": checks, **settings}))
        monkeypatch.setenv("KUBEVITALS_CONFIG", str(tmp_path / "kubevitals.yaml"))
        return kubevitals("check", saved(tmp_path, node(), *items), "-o", "json", "--at", ago(0), "--context", "prod")

    return run


def database(failing_for=3600, **fields):
    return custom(
        DATABASE, "db", status=with_conditions(condition("LastBackupSucceeded", "False", failing_for)), **fields
    )


def found(result):
    ours = [each for each in result.report["findings"] if each["cause"] == "matched"]
    return {(each["rule"], each["name"]): each["severity"] for each in ours}


def notes(result):
    return [line for line in result.report["not_checked"] if "the check" in line]


def test_a_check_is_a_rule(run):
    result = run([BACKUP], database(), custom(DATABASE, "with-no-status"))
    [finding] = [each for each in result.report["findings"] if each["rule"] == "backup-failing"]
    assert (result.code, notes(result), finding["since"]) == (1, [], ago(3600))
    assert finding["title"] == "shop/db: backup-failing"
    assert finding["summary"] == "Cluster.postgresql.cnpg.io shop/db: its last backup failed"
    assert finding["remedy"].startswith("See the {backup} runbook.")


@pytest.mark.parametrize(
    ("item", "is_found"),
    [
        (database(1800), True),
        (database(1799), False),
        (database(metadata={"creationTimestamp": ago(1799)}), False),
        (custom(DATABASE, "db", status=with_conditions({"type": "LastBackupSucceeded", "status": "False"})), True),
    ],
)
def test_one_look_reports_it_unless_it_cannot_have_lasted(run, item, is_found):
    assert bool(found(run([BACKUP], item))) is is_found


@pytest.mark.parametrize(
    ("settings", "severity"),
    [
        ({"rules": {"any-pod": {"severity": "critical"}}}, "critical"),
        ({"rules": {"any-pod": {"enabled": False}}}, None),
        ({"namespaces": {"shop": {"rules": {"any-pod": {"enabled": False}}}}}, None),
        ({"namespaces": {"shop": {"max_severity": "info"}}}, "info"),
        ({"clusters": [{"name": "prod", "checks": [ANY_POD | {"severity": "info"}]}]}, "info"),
        ({"clusters": [{"name": "test", "checks": [ANY_POD | {"severity": "info"}]}]}, "warning"),
        ({"alerts": {"routes": [{"name": "a", "to": "a@example.com", "match": {"rule": "any-*"}}]}}, "warning"),
    ],
)
def test_settings_take_its_id(run, settings, severity):
    assert found(run([ANY_POD], pod(), **settings)).get(("any-pod", "web-1")) == severity


def test_the_annotation_takes_its_id(run):
    assert found(run([ANY_POD], pod(metadata={"annotations": {"kubevitals/ignore": "any-pod"}}))) == {}


def test_the_pods_of_a_workload_are_one_incident(run):
    pods = [pod(name, metadata=owned_by("StatefulSet", name[:-2])) for name in ("a-1", "a-2", "b-1")]
    findings = run([ANY_POD], *pods).report["findings"]
    group = {each["name"]: each["group"] for each in findings if each["rule"] == "any-pod"}
    assert group["a-1"] == group["a-2"] != group["b-1"]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"when": "object.spec >"}, "syntax error"),
        ({"when": "1 + 1"}, "other than true or false"),
        ({"when": "object.metadata.name"}, "fails on 1 object, such as Pod/shop/web-1"),
        ({"when": "int(object.spec.containers[0].env[0].value) > 1"}, "fails on 1 object"),
        ({"kind": "secrets"}, "Secrets are never read"),
        ({"kind": "deployments"}, "did you mean 'deployments.apps'?"),
        ({"kind": "widgets.example.com"}, "no widgets.example.com in the input"),
        ({"kind": "jobs.batch"}, "no jobs.batch in the input"),
    ],
)
def test_a_broken_check_is_named_and_stops_nothing_else(run, change, words):
    containers = [{"name": "app", "env": [{"name": "PASSWORD", "value": "hunter2"}]}]
    result = run([ANY_POD | {"id": "broken"} | change, ANY_POD], pod(spec={"containers": containers}))
    [note] = notes(result)
    assert ("the check broken" in note, words in note) == (True, True)
    assert found(result) == {("any-pod", "web-1"): "warning"}
    assert "hunter2" not in result.output + result.errors


@pytest.mark.parametrize(
    ("checks", "words"),
    [
        ([ANY_POD | {"id": "node-down"}], "taken by a built-in rule"),
        ([ANY_POD, ANY_POD], "used twice"),
        ([ANY_POD | {"id": "Any pod"}], "lower-case letters"),
        ([ANY_POD | {"for": "soon"}], "not a duration"),
    ],
)
def test_a_wrong_key_is_a_mistake_in_the_file(run, checks, words):
    result = run(checks)
    assert (result.code, words in result.errors) == (2, True)


def test_a_config_map_shows_only_its_metadata(run):
    annotations = {"kubectl.kubernetes.io/last-applied-configuration": "a copy", "team": "shop"}
    item = manifest("ConfigMap", "app", "shop", data={"key": "value"}, metadata={"annotations": annotations})
    when = "!has(object.data) && object.metadata.annotations.all(key, key == 'team')"
    assert found(run([{"id": "bare", "kind": "configmaps", "when": when}], item)) == {("bare", "app"): "warning"}


def test_a_built_in_kind_that_no_rule_needs(run):
    item = manifest("ServiceAccount", "app", "shop", apiVersion="v1", automountServiceAccountToken=True)
    check = {"id": "token", "kind": "serviceaccounts", "when": "object.automountServiceAccountToken"}
    assert found(run([check], item)) == {("token", "app"): "warning"}


@pytest.mark.slow
def test_a_costly_check_is_given_up_after_some_objects(run):
    costly = ANY_POD | {"id": "costly", "when": "object.spec.n.all(a, object.spec.n.all(b, true))"}
    pods = [pod(f"web-{number}", spec={"n": list(range(999))}) for number in range(20)]
    result = run([costly, ANY_POD], *pods, pod("cheap", spec={"n": []}))
    assert "fails on 21 objects" in notes(result)[0]
    assert len(found(result)) == 21


def test_the_library_is_not_loaded_without_a_check(tmp_path):
    (tmp_path / "kubevitals.yaml").write_text("poll_interval: 5s")
    script = "import sys; from kubevitals.cli import exit_code; exit_code(); print('celpy' in sys.modules)"
    command = [sys.executable, "-c", script, "check", saved(tmp_path, node())]
    assert subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout.endswith("\nFalse\n")
