"""Pod Security and LimitRanges: a template is called refused exactly if the real API server refuses its pod."""

import pytest

from health.objects.kinds import SPECS
from health.whatif.disruption import drain
from tests.support.builders import manifest, merged, node, owned_by, pod, snapshot_of
from tests.support.control_plane import ApiError
from tests.support.lab import pods_path
from tests.support.random_clusters import RESTRICTED

ENFORCE = "pod-security.kubernetes.io/enforce"


def spec_with(security=RESTRICTED, of_pod=None, **fields):
    container = {"name": "app", "image": "registry.example/app:1", "securityContext": security, **fields}
    return {"containers": [container], **(of_pod or {})}


def without(name):
    return {key: value for key, value in RESTRICTED.items() if key != name}


def sysctl(name):
    return {"securityContext": {"sysctls": [{"name": name, "value": "1"}]}}


SECURITY = [
    spec_with(),
    spec_with({}),
    *(spec_with(without(name)) for name in RESTRICTED),
    *(
        spec_with(without(name), {"securityContext": {name: RESTRICTED[name]}})
        for name in ("runAsNonRoot", "seccompProfile")
    ),
    *(
        spec_with(merged(RESTRICTED, change))
        for change in (
            *({"capabilities": {"add": [name]}} for name in ("NET_BIND_SERVICE", "CHOWN", "NET_RAW")),
            *({"runAsUser": user} for user in (0, 1)),
            *({profile: {"type": "Unconfined"}} for profile in ("seccompProfile", "appArmorProfile")),
            *({"seLinuxOptions": {"type": name}} for name in ("container_t", "container_engine_t", "spc_t")),
            {"seLinuxOptions": {"user": "root"}},
            {"seLinuxOptions": {"level": "s0:c1"}},
        )
    ),
    spec_with(RESTRICTED | {"procMount": "Unmasked"}, {"hostUsers": False}),
    spec_with({"runAsNonRoot": True}, {"os": {"name": "windows"}}),
    spec_with(ports=[{"containerPort": 80, "hostPort": 80}]),
    spec_with(livenessProbe={"tcpSocket": {"port": 80, "host": "other.example"}}),
    spec_with(lifecycle={"preStop": {"httpGet": {"port": 80, "host": "other.example"}}}),
    *(
        spec_with(of_pod=fields)
        for fields in (
            *({name: True} for name in ("hostNetwork", "hostPID", "hostIPC")),
            *(sysctl(f"net.ipv4.{name}") for name in ("tcp_syncookies", "tcp_fin_timeout", "tcp_rmem", "ip_forward")),
            {"securityContext": {"runAsNonRoot": False}},
            {"initContainers": [{"name": "init", "image": "registry.example/init:1"}]},
            *(
                {"volumes": [{"name": "v", **source}]}
                for source in (
                    {"hostPath": {"path": "/data"}},
                    {"nfs": {"server": "nas", "path": "/"}},
                    {"fc": {"wwids": ["1"]}},
                    {"emptyDir": {}},
                    {"downwardAPI": {}},
                    {"secret": {"secretName": "keys"}},
                    {"configMap": {"name": "settings"}},
                    {"csi": {"driver": "csi.example"}},
                )
            ),
        )
    ),
]
SIZES = [
    spec_with(resources={side: {"cpu": cpu} for side, cpu in (("requests", request), ("limits", limit)) if cpu})
    for request in ("", "199m", "200m", "500m", "501m")
    for limit in ("", "501m", "1", "1001m")
]
LIMITS = [
    {"type": kind, **bounds}
    for kind in ("Container", "Pod")
    for bounds in ({"min": {"cpu": "200m"}}, {"max": {"cpu": "1"}}, {"maxLimitRequestRatio": {"cpu": "2"}})
] + [{"type": "Container", "default": {"cpu": "500m"}}]


def is_refused(api, namespace, spec):
    try:
        api.create(f"{pods_path(namespace)}?dryRun=All", {"metadata": {"name": "new"}, "spec": spec})
    except ApiError as error:
        assert_is_by_admission(error)
        return True
    return False


def assert_is_by_admission(error):
    assert error.status == 403 or "must be less than or equal to cpu limit" in str(error)


def is_called_refused(api, namespace, spec, *others):
    old = pod("old", namespace, metadata=owned_by("ReplicaSet", "web"), spec=spec)
    owner = manifest("ReplicaSet", "web", namespace, spec={"template": {"spec": spec}})
    snapshot = snapshot_of(node(), node("worker-2"), old, owner, *others)
    snapshot.server_version = api.get("/version")["gitVersion"]
    return bool(drain(snapshot, ["worker-1"]).refused)


def assert_agreement(api, namespace, specs, *others):
    refused = [spec for spec in specs if is_refused(api, namespace, spec)]

    assert [spec for spec in specs if is_called_refused(api, namespace, spec, *others) != (spec in refused)] == []
    assert 0 < len(refused) < len(specs)


@pytest.mark.parametrize("version", ["latest", "v1.28", "v1.21"])
@pytest.mark.parametrize("level", ["baseline", "restricted"])
def test_pod_security(control_plane, level, version):
    name, labels = f"{level}-{version.replace('.', '-')}", {ENFORCE: level, f"{ENFORCE}-version": version}
    namespace = control_plane.create("/api/v1/namespaces", {"metadata": {"name": name, "labels": labels}})

    assert_agreement(control_plane, name, SECURITY, namespace)


@pytest.mark.parametrize("number", range(len(LIMITS)))
def test_limit_ranges(lab, number):
    lab.add_namespace(name := f"limits-{number}")
    body = {"metadata": {"name": "limits"}, "spec": {"limits": [LIMITS[number]]}}

    assert_agreement(lab.api, name, SIZES, lab.api.create(SPECS["LimitRange"].path(name), body))
