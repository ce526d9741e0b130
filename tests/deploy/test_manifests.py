"""deploy/, applied to a real API server. No pod runs."""

import json
import re
import subprocess

import pytest
import yaml

from health.objects.kinds import SPECS
from health.objects.node import Lease
from store.config.text import read_config
from tests.support.control_plane import ApiError
from tests.support.polling import Watcher, served_state, stored_state
from tests.support.processes import ROOT, eventually, program

pytestmark = pytest.mark.one_database
GRANTED = [spec for kind, spec in SPECS.items() if kind != "ConfigMap"]


def kubectl(api, *arguments):
    argv = [program("kubectl"), "--kubeconfig", api.kubeconfig, "--cache-dir", api.folder / "cache", *arguments]
    done = subprocess.run(argv, cwd=ROOT, capture_output=True, text=True)
    # Pod security and unknown fields come as warnings.
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def status_of(api, token, method, path):
    headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/merge-patch+json"}
    return api.http.request(method, api.url + path, headers=headers, body=None if method == "GET" else "{}").status


@pytest.fixture(scope="module")
def token(control_plane):
    kubectl(control_plane, "apply", "-k", "deploy/rbac")
    return kubectl(control_plane, "--namespace", "kubevitals", "create", "token", "kubevitals").strip()


@pytest.mark.django_db(transaction=True)
def test_the_service_account_lacks_only_what_is_opt_in(lab, token):
    watcher = Watcher(lab.api.write_kubeconfig("account.conf", user={"token": token}))
    lab.add_node("worker-1")
    lab.add_pod("listed", "worker-1")

    assert watcher.poll()
    lab.add_pod("watched", "worker-1")
    assert watcher.poll()

    assert stored_state() == served_state(lab.api)
    assert list(watcher.cluster.missing) == ["ConfigMap"]
    assert (watcher.cluster.error, watcher.poller.session.usage.problems) == ("", {})
    assert watcher.cluster.identity == lab.api.get("/api/v1/namespaces/kube-node-lease")["metadata"]["uid"]


def test_each_spec_agrees_with_the_api_server_and_is_in_the_documented_dump_command(control_plane):
    documented = re.search(r"nodes,pods,\S+", (ROOT / "docs/command-line.md").read_text())[0].split(",")
    for spec in SPECS.values():
        resources = control_plane.get(f"/{'apis' if spec.group else 'api'}/{spec.api_version}")["resources"]
        [served] = [resource for resource in resources if resource["name"] == spec.resource]

        assert (served["kind"], served["namespaced"]) == (spec.served_as or spec.kind, spec.namespaced)
        assert {spec.resource, *served.get("shortNames", ())} & set(documented), spec.resource
        assert "items" in control_plane.get(spec.path("default"))


def test_the_table_of_permissions_names_every_kind():
    rows = re.findall(r"^\| (list(?:, watch)?) +\|(.*)", (ROOT / "docs/deployment.md").read_text(), re.MULTILINE)
    for spec in GRANTED:
        row = " ".join(text for verbs, text in rows if verbs == ", ".join(spec.verbs))

        assert re.search(rf"\b{spec.resource}\b", row, re.IGNORECASE), spec.resource
        assert spec.only_in in row


def test_the_roles_grant_no_more_than_a_poll_asks_for():
    documents = [
        each for path in (ROOT / "deploy/rbac").glob("*.yaml") for each in yaml.safe_load_all(path.read_text())
    ]
    granted = {
        (document["metadata"].get("namespace"), group, resource, verb, *rule.get("resourceNames", ()))
        for document in documents
        for rule in document.get("rules", ())
        for group in rule.get("apiGroups", ())
        for resource in rule["resources"]
        for verb in rule["verbs"]
    }

    assert granted == {
        *((spec.only_in or None, spec.group, spec.resource, verb) for spec in GRANTED for verb in spec.verbs),
        (None, "", "namespaces", "get", "kube-node-lease"),
        (None, "metrics.k8s.io", "nodes", "list"),
        (None, "metrics.k8s.io", "pods", "list"),
    }


@pytest.mark.parametrize(
    ("method", "path"),
    [
        ("GET", "/api/v1/secrets"),
        ("GET", "/api/v1/namespaces/kubevitals/secrets/kubevitals"),
        ("GET", "/api/v1/configmaps"),
        ("GET", "/api/v1/nodes/absent/proxy/configz"),
        ("GET", "/api/v1/namespaces/default/pods/absent/log"),
        ("GET", "/api/v1/namespaces/default"),
        ("GET", "/apis/coordination.k8s.io/v1/namespaces/default/leases"),
        ("POST", "/api/v1/namespaces/default/pods"),
        ("POST", "/api/v1/namespaces/default/pods/absent/eviction"),
        ("POST", "/api/v1/namespaces/default/events"),
        ("PATCH", "/api/v1/nodes/absent"),
        ("PATCH", f"{SPECS[Lease.kind].path()}/absent"),
        ("DELETE", "/api/v1/namespaces/default/pods/absent"),
    ],
)
def test_the_service_account_is_refused_secrets_kubelets_and_writes(method, path, control_plane, token):
    assert status_of(control_plane, token, method, path) == 403


def test_the_opt_in_component_opens_the_node_proxy(control_plane, token):
    def becomes(status):
        eventually(lambda: status_of(control_plane, token, "GET", "/api/v1/nodes/absent/proxy/configz") == status)

    kubectl(control_plane, "apply", "-k", "deploy/kubelet-stats")
    try:
        becomes(404)
    finally:
        kubectl(control_plane, "delete", "-k", "deploy/kubelet-stats")
    becomes(403)


def test_the_whole_is_accepted_and_its_pods_pass_restricted_security(control_plane, token, tmp_path):
    kubectl(control_plane, "apply", "-k", "deploy")

    def listed(resource):
        return json.loads(kubectl(control_plane, "--namespace", "kubevitals", "get", resource, "-o", "json"))["items"]

    try:
        templates = {each["metadata"]["name"]: each["spec"]["template"] for each in listed("deployments")}
        services, (config,) = listed("services"), listed("configmaps")
    finally:
        kubectl(control_plane, "delete", "-k", "deploy/app")
    assert sorted(templates) == ["beat", "mailer", "redis", "web", "worker"]
    pods = "/api/v1/namespaces/kubevitals/pods?dryRun=All"
    for name, template in templates.items():
        control_plane.create(pods, {"metadata": {"name": name}, "spec": template["spec"]})
        assert template["spec"].get("automountServiceAccountToken", True) == (name == "worker")
        if name != "redis":
            (migrate,), (main,) = template["spec"]["initContainers"], template["spec"]["containers"]
            assert migrate["args"] == ["migrate"]
            assert all(migrate[key] == main[key] for key in ("image", "env", "envFrom", "volumeMounts"))
        for container in template["spec"]["containers"]:
            assert container["readinessProbe"]
            assert container["resources"]["limits"]["memory"]
    with pytest.raises(ApiError, match="restricted"):
        control_plane.create(pods, {"metadata": {"name": "lax"}, "spec": {"containers": [{"name": "a", "image": "a"}]}})
    selected = {
        service["metadata"]["name"]: [
            name
            for name, each in templates.items()
            if service["spec"]["selector"].items() <= each["metadata"]["labels"].items()
        ]
        for service in services
    }
    assert selected == {"redis": ["redis"], "web": ["web"]}
    (tmp_path / "kubevitals.yaml").write_text(config["data"]["kubevitals.yaml"])
    assert [cluster.in_cluster for cluster in read_config(tmp_path / "kubevitals.yaml").config.clusters] == [True]
