"""Put nodes and pods on a real API server, doing by hand what their kubelets would do."""

import contextlib
import threading
from datetime import UTC, datetime, timedelta

import urllib3

from tests.support.builders import merged
from tests.support.control_plane import ApiError

LEASES = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases"
NODES = "/api/v1/nodes"


def stamp(seconds_from_now=0, micro=False):
    moment = datetime.now(UTC) + timedelta(seconds=seconds_from_now)
    return moment.strftime("%Y-%m-%dT%H:%M:%S.%fZ" if micro else "%Y-%m-%dT%H:%M:%SZ")


def pods_path(namespace, name=""):
    return f"/api/v1/namespaces/{namespace}/pods/{name}".removesuffix("/")


class Lab:
    """Renews the Lease of each node in `alive`, which maps its name to how far its clock is off."""

    def __init__(self, api, renew_every=1):
        self.api = api
        self.alive = {}
        self.renew_every = renew_every
        self._stopped = threading.Event()
        self._renewer = threading.Thread(target=self._keep_renewing, daemon=True)
        self._renewer.start()

    def close(self):
        self._stopped.set()
        self._renewer.join()

    def clear(self):
        """Leave the API server empty for the next test."""
        self.alive.clear()
        for path in (NODES, LEASES):
            self.api.delete(path)
        for pod in self.api.get("/api/v1/pods")["items"]:
            with contextlib.suppress(ApiError):
                self.api.patch(pods_path(*_place_of(pod)), {"metadata": {"finalizers": None}})
                self.remove_pod(pod)
        for namespace in {event["metadata"]["namespace"] for event in self.api.get("/api/v1/events")["items"]}:
            self.api.delete(f"/api/v1/namespaces/{namespace}/events")

    def add_namespace(self, name):
        with contextlib.suppress(ApiError):
            self.api.create("/api/v1/namespaces", {"metadata": {"name": name}})

    def add_node(self, name, skew=0, **fields):
        ready = {"type": "Ready", "status": "True", "lastHeartbeatTime": stamp(skew), "lastTransitionTime": stamp(skew)}
        status = {
            "capacity": {"cpu": "4", "memory": "16Gi", "pods": "110"},
            "allocatable": {"cpu": "3500m", "memory": "12Gi", "pods": "110"},
            "conditions": [ready],
            "nodeInfo": {"kubeletVersion": "v1.34.3", "containerRuntimeVersion": "containerd://2.1.4"},
        }
        body = {"metadata": {"name": name, "labels": {"kubernetes.io/hostname": name}}, "status": status}
        node = self.api.create(NODES, merged(body, fields))
        spec = {"holderIdentity": name, "leaseDurationSeconds": 40, "renewTime": stamp(skew, micro=True)}
        self.api.create(LEASES, {"metadata": {"name": name}, "spec": spec})
        self.alive[name] = skew
        return node

    def add_pod(self, name, node, namespace="default", status=None, **fields):
        """Running and Ready if it has a node, unless `status` says otherwise."""
        spec = {"nodeName": node, "containers": [{"name": "app", "image": "registry.example/app:1"}]}
        pod = self.api.create(pods_path(namespace), merged({"metadata": {"name": name}, "spec": spec}, fields))
        return self.set_status(pod, **(status or {})) if node else pod

    def set_status(self, pod, **fields):
        now = stamp(self.alive.get(pod["spec"].get("nodeName"), 0))
        running = {"ready": True, "started": True, "restartCount": 0, "state": {"running": {"startedAt": now}}}
        status = {
            "phase": "Running",
            "conditions": [{"type": "Ready", "status": "True", "lastTransitionTime": now}],
            "containerStatuses": [
                {"name": c["name"], "image": c["image"], **running} for c in pod["spec"]["containers"]
            ],
        }
        return self.api.patch(pods_path(*_place_of(pod)) + "/status", {"status": status | fields})

    def delete_pod(self, pod, **options):
        return self.api.delete(pods_path(*_place_of(pod)), **options)

    def remove_pod(self, pod):
        """The kubelet's final delete."""
        return self.delete_pod(pod, gracePeriodSeconds=0)

    def evict(self, pod):
        namespace, name = _place_of(pod)
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name, "namespace": namespace}}
        self.api.create(pods_path(namespace, name) + "/eviction", eviction)

    def taint(self, node, *taints):
        self.api.patch(f"{NODES}/{node}", {"spec": {"taints": list(taints)}})

    def _keep_renewing(self):
        while not self._stopped.wait(self.renew_every):
            for name, skew in list(self.alive.items()):
                # As with a kubelet, a renewal is simply lost while the API server is away.
                with contextlib.suppress(ApiError, urllib3.exceptions.HTTPError):
                    self.api.patch(f"{LEASES}/{name}", {"spec": {"renewTime": stamp(skew, micro=True)}})


def _place_of(pod):
    return pod["metadata"]["namespace"], pod["metadata"]["name"]
