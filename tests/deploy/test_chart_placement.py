"""The chart's budgets, labels, placement and network policies, and upgrades of the released chart."""

import json
import shutil
from functools import partial

import pytest
import yaml

from tests.support.chart import CHART, PROCESSES, RELEASED_CHART, Release, of_kind, pods_in, rendered, templates_in
from tests.support.instance import Instance
from tests.support.lab import Lab
from tests.support.processes import eventually

COMPONENT = "app.kubernetes.io/component"
SERVERS = ("kubevitals-postgresql", "kubevitals-redis")


def selects(selector, labels):
    return selector["matchLabels"].items() <= labels.items()


@pytest.mark.parametrize(
    ("values", "having_one"),
    [
        ("", ["web", "worker"]),
        ("{web: {replicas: 1}, worker: {replicas: 0}, mailer: {replicas: 3}}", ["mailer"]),
        ("mode: single", []),
        ("disruptionBudgets: {enabled: false}", []),
    ],
)
def test_only_a_process_with_a_pod_to_spare_has_a_budget(values, having_one):
    objects = rendered(values=values)

    guarded = [
        labels[COMPONENT]
        for budget in of_kind("PodDisruptionBudget", objects).values()
        for template in templates_in(objects).values()
        if selects(budget["selector"], labels := template["metadata"]["labels"])
    ]
    assert sorted(guarded) == having_one


def test_there_is_no_budget_where_pods_that_are_not_ready_would_block_a_drain():
    assert of_kind("PodDisruptionBudget", rendered("--kube-version=1.27.0-eks.1"))
    assert not of_kind("PodDisruptionBudget", rendered("--kube-version=1.26.9"))


def test_labels_and_annotations_reach_every_pod_as_text_and_leave_selectors_whole():
    values = {
        "podLabels": {"cost": 1234567, "team": "platform", "app.kubernetes.io/name": "other"},
        "podAnnotations": {"sidecar.istio.io/inject": False},
        "web": {"podLabels": {"team": "pages", COMPONENT: "frontend"}},
    }
    objects = rendered(values=yaml.dump(values))

    for name, template in templates_in(objects).items():
        labels = template["metadata"]["labels"]
        assert (labels["cost"], labels["team"]) == ("1234567", "pages" if name == "kubevitals-web" else "platform")
        assert template["metadata"]["annotations"] == {"sidecar.istio.io/inject": "false"}
    for spec in of_kind("Deployment", objects).values():
        assert selects(spec["selector"], spec["template"]["metadata"]["labels"])


def test_a_components_own_placement_replaces_the_common_one():
    affinity = {"nodeAffinity": {}}
    zones = {"topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule"}
    values = {
        "affinity": affinity,
        "nodeSelector": {"pool": "tools"},
        "web": {"topologySpreadConstraints": [zones]},
        "postgresql": {"affinity": {}, "nodeSelector": {"disk": "ssd"}, "resources": {"limits": {"memory": "8Gi"}}},
    }
    objects = rendered(values=yaml.dump(values))
    web, worker, database = (pods_in(objects)[f"kubevitals-{each}"] for each in ("web", "worker", "postgresql"))

    assert (web["affinity"], web["nodeSelector"]) == (affinity, {"pool": "tools"})
    assert (database.get("affinity"), database["nodeSelector"]) == (None, {"disk": "ssd"})
    assert database["containers"][0]["resources"]["limits"] == {"memory": "8Gi"}
    selector = of_kind("Deployment", objects)["kubevitals-web"]["selector"]
    own_pods = {"labelSelector": selector, "matchLabelKeys": ["pod-template-hash"]}
    assert web["topologySpreadConstraints"] == [zones | own_pods | {"maxSkew": 1}]
    assert [each["whenUnsatisfiable"] for each in worker["topologySpreadConstraints"]] == ["ScheduleAnyway"] * 2


EVERY_OPTION = """
image: {repository: registry.example.com/kubevitals, tag: "1.0", pullPolicy: Always, pullSecrets: [{name: pull}]}
baseUrl: https://example.com/vitals
env: {TZ: UTC}
ingress: {host: example.com, className: nginx, annotations: {a: b}, tlsSecret: tls}
persistence: {size: 1Gi, storageClass: fast}
backup: {schedule: "@hourly", keep: 48, size: 2Gi, storageClass: slow, podLabels: {a: 1}}
networkPolicy: {webFrom: [{namespaceSelector: {}}], egress: [{ports: [{port: 443}]}]}
rbac: {logs: true, kubeletStats: true, configMaps: true, customResources: [certificates.cert-manager.io]}
serviceAccount: {annotations: {a: b}}
podLabels: {cost: 7}
podAnnotations: {inject: false}
nodeSelector: {pool: tools}
tolerations: [{key: tools, operator: Exists}]
affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: zone}]}}
topologySpreadConstraints: [{topologyKey: zone, maxSkew: 2}, {topologyKey: rack, labelSelector: {}}]
priorityClassName: system-cluster-critical
mailer: {replicas: 2}
"""


@pytest.mark.parametrize(
    "values",
    [
        EVERY_OPTION,
        EVERY_OPTION + "mode: single",
        "{openshift: true, stopped: true, backup: {existingClaim: ours}}",
        "{existingSecret: a, postgresql: {existingSecret: b}, redis: {existingSecret: c}, rbac: {create: false}}",
        "{backup: {enabled: false}, networkPolicy: {enabled: false}, disruptionBudgets: {enabled: false}}",
    ],
    ids=["every option", "every option, single", "openshift", "own servers", "all off"],
)
def test_an_api_server_takes_each_object_and_each_pod_under_restricted_security(values, release):
    release.install(yaml.safe_load(values))

    for owners in (("apps/v1", "deployments"), ("batch/v1", "cronjobs"), ("batch/v1", "jobs")):
        for name, pod in templates_in(release.listed(*owners).values()).items():
            pod["metadata"]["name"] = name
            release.api.create(f"{release.core}/pods?dryRun=All", pod)


class Network:
    """Decides as NetworkPolicies are documented to. An end is a component, or a name for something outside."""

    def __init__(self, **policy):
        objects = rendered(values=yaml.dump({"networkPolicy": policy}))
        self.policies = of_kind("NetworkPolicy", objects).values()
        pods = [each["metadata"]["labels"] for each in templates_in(objects).values()]
        self.labels = {labels[COMPONENT]: labels for labels in pods}

    def allows(self, source, target, port):
        return self._lets("egress", source, "to", target, port) and self._lets("ingress", target, "from", source, port)

    def _lets(self, way, pod, side, other, port):
        own = [
            policy
            for policy in self.policies
            if way.title() in policy["policyTypes"] and selects(policy["podSelector"], self.labels.get(pod, {}))
        ]
        return not own or any(
            ("ports" not in rule or port in [each["port"] for each in rule["ports"]])
            and (side not in rule or any(self._is(peer, other) for peer in rule[side]))
            for policy in own
            for rule in policy.get(way, ())
        )

    def _is(self, peer, end):
        return selects(peer["podSelector"], self.labels.get(end, {"app": end}))


def test_the_network_policy_shuts_strangers_out_and_cuts_nothing_that_kubevitals_needs():
    network = Network()
    needed = {"dns": 53, "api": 6443, "smtp": 587, "pager": 443, "postgresql": 5432, "redis": 6379}

    for process in PROCESSES:
        for target in needed.items():
            assert network.allows(process, *target), (process, target)
    assert network.allows("backup", "postgresql", 5432)
    assert network.allows("ingress", "web", 8000)
    for target in (("postgresql", 5432), ("redis", 6379), ("worker", 8000)):
        assert not network.allows("stranger", *target)


def test_a_narrowed_network_policy_keeps_dns_and_the_bundled_servers():
    network = Network(
        webFrom=[{"podSelector": {"matchLabels": {"app": "ingress"}}}], egress=[{"ports": [{"port": 443}]}]
    )

    for source, target, port in (("mailer", "dns", 53), ("mailer", "pager", 443), ("restore", "postgresql", 5432)):
        assert network.allows(source, target, port)
    assert not network.allows("mailer", "smtp", 25)
    assert [network.allows(each, "web", 8000) for each in ("ingress", "stranger")] == [True, False]


def test_the_released_values_give_what_todays_defaults_do(tmp_path):
    """Helm puts them in the place of values.yaml for `--reuse-values`."""
    shutil.copytree(CHART, tmp_path, dirs_exist_ok=True)
    shutil.copy(RELEASED_CHART / "values.yaml", tmp_path)
    values = "serviceMonitor: {enabled: true, existingSecret: metrics}"

    for each in ("", values):
        assert rendered(values=each, chart=tmp_path) == rendered(values=each)


@pytest.mark.parametrize(
    ("installing", "upgrading"),
    [([], []), (["--server-side=false"], ["--reuse-values"])],
    ids=["as Helm 4 applies", "as Helm 3 applies, with reused values"],
)
def test_the_released_chart_upgrades_by_rolling_with_no_restart_of_its_servers_and_rolls_back(
    installing, upgrading, release
):
    def strategies():
        return {each["spec"]["strategy"]["type"] for name, each in deployments().items() if name not in SERVERS}

    def deployments():
        return release.listed("apps/v1", "deployments")

    values = {"worker": {"podLabels": {"azure.workload.identity/use": "true"}}}
    release.install(values, *installing, chart=RELEASED_CHART)
    before = deployments()

    release.install({} if upgrading else values, *upgrading)

    after = deployments()
    assert strategies() == {"RollingUpdate"}
    assert [after[name]["spec"] for name in SERVERS] == [before[name]["spec"] for name in SERVERS]
    assert after["kubevitals-worker"]["spec"]["template"]["metadata"]["labels"]["azure.workload.identity/use"] == "true"
    # A Job can't be edited.
    release.install({"backup": {"keep": 3}}, "--reuse-values")
    assert len(release.listed("batch/v1", "jobs")) == 1
    release.helm("rollback", "kubevitals", 1)
    assert strategies() == {"Recreate"}


def test_a_node_can_be_drained_even_while_no_pod_is_ready_and_kubevitals_finds_no_fault(own_control_plane, tmp_path):
    api, lab = own_control_plane, Lab(own_control_plane, renew_every=5)
    release, instance = Release(api), Instance(tmp_path, KUBECONFIG=api.kubeconfig)

    def pods():
        return [
            each for each in api.get(f"{release.core}/pods")["items"] if "deletionTimestamp" not in each["metadata"]
        ]

    def set_ready(status, healthy):
        for pod in eventually(lambda: len(pods()) == 8 and pods()):
            lab.set_status(pod, conditions=[{"type": "Ready", "status": status}])
        budgets = partial(release.listed, "policy/v1", "poddisruptionbudgets")
        eventually(lambda: [each["status"]["currentHealthy"] for each in budgets().values()] == [healthy] * 2)

    try:
        lab.add_node("one")
        lab.add_node("two")
        api.start_controllers("deployment-controller,replicaset-controller,disruption-controller")
        release.install({})
        for number, pod in enumerate(eventually(lambda: len(pods()) == 8 and pods())):
            binding = {"metadata": {"name": pod["metadata"]["name"]}, "target": {"name": ("one", "two")[number % 2]}}
            api.create(f"{release.core}/bindings", binding)
        set_ready("True", healthy=2)
        assert json.loads(instance.call("check", "--output=json").stdout)["findings"] == []
        set_ready("False", healthy=0)
        drained = pods()

        for pod in drained:
            lab.evict(pod)

        assert not {each["metadata"]["uid"] for each in drained} & {each["metadata"]["uid"] for each in pods()}
    finally:
        lab.close()
