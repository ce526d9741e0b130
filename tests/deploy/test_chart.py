"""The Helm chart, installed into a real API server, and the release workflow. No pod runs."""

import base64
import re
import subprocess
from importlib.metadata import version

import pytest
import yaml

from kubevitals.conf.oidc import oidc_settings
from store.config.text import read_config
from store.config.warnings import config_warnings
from tests.support.chart import CHART, helm, pods_in, rendered
from tests.support.polling import Watcher
from tests.support.processes import ROOT, program

pytestmark = pytest.mark.one_database
GUIDE_VALUES = re.search(r"```yaml\n(.*?)```", (ROOT / "docs/teams.md").read_text(), re.DOTALL)[1]


def test_the_chart_and_the_workflow_pass_their_linters_and_all_versions_agree():
    linted = helm("lint", "--strict", CHART)
    checked = subprocess.run([program("actionlint"), ROOT / ".github/workflows/release.yaml"], capture_output=True)

    assert (linted.returncode, checked.returncode) == (0, 0), (linted.stdout, checked.stdout)
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    (image,) = yaml.safe_load((ROOT / "deploy/kustomization.yaml").read_text())["images"]
    assert chart["version"] == chart["appVersion"] == image["newTag"] == version("kubevitals")


@pytest.mark.parametrize(
    ("values", "said"),
    [
        ("ingres: {}", "ingres"),
        ("mode: one", "mode"),
        ("oidc: {issuer: 'https://id.example.com'}", "oidc.clientId"),
        ("oidc: {groups: {shop: {role: operator, taem: shop}}}", "taem"),
        ("serviceMonitor: {enabled: true}", "kubevitals token create"),
        ("backup: {keep: 0}", "keep"),
    ],
)
def test_a_wrong_value_is_named(values, said):
    done = helm("template", CHART, "--values=-", "--set=existingSecret=ours", values=values)

    assert done.returncode == 1
    assert said in done.stderr


@pytest.mark.parametrize("opt_ins", [[], ["logs", "kubelet-stats", "config-maps"]], ids=str)
def test_the_chart_grants_what_the_kustomize_files_do(opt_ins):
    def roles(objects):
        return sorted(
            str((each["metadata"].get("namespace"), yaml.dump(each["rules"]))) for each in objects if "rules" in each
        )

    files = [path for folder in ("rbac", *opt_ins) for path in (ROOT / "deploy" / folder).glob("*.yaml")]
    values = "rbac: {logs: true, kubeletStats: true, configMaps: true}" if opt_ins else ""

    assert roles(rendered(values=values)) == roles(
        each for path in files for each in yaml.safe_load_all(path.read_text())
    )


@pytest.mark.parametrize("mode", ["split", "single"])
def test_with_no_cluster_to_ask_it_makes_up_no_password(mode):
    refused = helm("template", CHART, f"--set=mode={mode}")

    assert refused.returncode == 1
    assert "Set existingSecret" in refused.stderr
    assert rendered(f"--set=mode={mode}") == rendered(f"--set=mode={mode}")


def test_every_container_of_kubevitals_has_the_users_mounts():
    mount = {"name": "authority", "mountPath": "/certificates"}
    pods = pods_in(rendered(values=yaml.dump({"volumeMounts": [mount], "volumes": [{"name": "authority"}]})))
    containers = [each for pod in pods.values() for each in (*pod.get("initContainers", ()), *pod["containers"])]

    having_it = [each["args"][0] for each in containers if mount in each.get("volumeMounts", ())]
    assert sorted(having_it) == ["beat", *["migrate"] * 4, "web", "worker", "worker"]


def test_openshift_picks_every_user_id():
    assert "runAsUser" in str(rendered())
    assert not re.search("runAsUser|runAsGroup|fsGroup", str(rendered("--api-versions=security.openshift.io/v1")))


def test_with_your_own_servers_and_secret_the_chart_holds_no_state():
    objects = rendered(values="{postgresql: {existingSecret: b}, redis: {existingSecret: c}}")

    assert sorted(pods_in(objects)) == [f"kubevitals-{each}" for each in ("beat", "mailer", "web", "worker")]
    assert not {"Secret", "PersistentVolumeClaim"} & {each["kind"] for each in objects}


def test_the_values_of_the_team_guide_give_settings_that_kubevitals_takes(tmp_path, monkeypatch):
    objects = rendered(values=GUIDE_VALUES)
    (config,) = (each["data"]["kubevitals.yaml"] for each in objects if each["kind"] == "ConfigMap")
    (web,) = pods_in(objects)["kubevitals-web"]["containers"]
    (keys,) = (each["mountPath"] for each in web["volumeMounts"] if each["name"] == "pagerduty")
    (tmp_path / "kubevitals.yaml").write_text(config.replace(keys, str(tmp_path)))
    (tmp_path / "platform").write_text("from a Secret")
    for variable in web["env"]:
        monkeypatch.setenv(variable["name"], variable.get("value", "from a Secret"))
    monkeypatch.setenv("SLACK_TOKEN", "from a Secret")
    monkeypatch.setenv("HEARTBEAT_URL", "https://monitor.example.com/ping")

    settings = read_config(tmp_path / "kubevitals.yaml").config
    assert [route.recipients for route in settings.alerts.routes] == [
        ["slack:teams/{team}"],
        ["pagerduty:team-pagers/{team}"],
        ["slack:platform"],
        ["pagerduty:platform-pager"],
    ]
    assert config_warnings(settings, []) == []
    assert oidc_settings()["groups"]["team-{team}"].teams("shop") == ["shop"]


def test_an_installation_polls_keeps_its_secrets_on_upgrade_and_passes_restricted_security(db, own_control_plane):
    api, namespace = own_control_plane, "/api/v1/namespaces/vitals"
    labels = {"pod-security.kubernetes.io/enforce": "restricted"}
    api.create("/api/v1/namespaces", {"metadata": {"name": "vitals", "labels": labels}})

    def install(values):
        target = (f"--kubeconfig={api.kubeconfig}", "--namespace=vitals")
        done = helm("upgrade", "--install", "kubevitals", CHART, "--values=-", *target, values=values)
        assert done.returncode == 0, done.stderr
        pods = pods_in(api.get("/apis/apps/v1/namespaces/vitals/deployments")["items"])
        for name, spec in pods.items():
            api.create(f"{namespace}/pods?dryRun=All", {"metadata": {"name": name}, "spec": spec})
        return pods, api.get(f"{namespace}/secrets/kubevitals")["data"]

    target = (f"--kubeconfig={api.kubeconfig}", "--namespace=not-made-yet", "--create-namespace", "--dry-run=server")
    assert helm("install", "kubevitals", CHART, *target).returncode == 0
    single, secrets = install("mode: single")
    split, later_secrets = install(GUIDE_VALUES)

    assert [pod["containers"][0]["args"] for pod in single.values()] == [["run", "--host", "0.0.0.0"]]
    assert len(split) == 6
    assert [name for name, pod in split.items() if pod.get("automountServiceAccountToken", True)] == [
        "kubevitals-worker"
    ]
    assert secrets == later_secrets
    assert list(install("mode: single")[0]) == ["kubevitals-web"]
    assert len(base64.b64decode(secrets["SECRET_KEY"])) == 64
    token = api.create(f"{namespace}/serviceaccounts/kubevitals/token", {"spec": {}})["status"]["token"]
    watcher = Watcher(api.write_kubeconfig("account.conf", user={"token": token}))
    assert watcher.poll()
    assert (list(watcher.cluster.missing), watcher.cluster.error) == (["ConfigMap"], "")


def test_listed_custom_resources_may_be_listed_and_watched():
    objects = rendered(values="rbac: {customResources: [certificates.cert-manager.io]}")
    role, binding = (each for each in objects if each["metadata"]["name"].endswith("-custom-resources"))

    assert role["rules"] == [
        {"apiGroups": ["cert-manager.io"], "resources": ["certificates"], "verbs": ["list", "watch"]}
    ]
    assert binding["roleRef"]["name"] == role["metadata"]["name"]
