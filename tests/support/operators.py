"""A custom kind on a real API server."""

import contextlib
from itertools import count

from store.config import Config
from tests.support.control_plane import ApiError
from tests.support.lab import stamp
from tests.support.processes import eventually

DEFINITIONS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
_serial = count()


class Operator:
    """Its kind is called Cluster, as our own subject is."""

    def __init__(self, api):
        self.api, self.group = api, f"operator{next(_serial)}.example.com"
        self.name = f"clusters.{self.group}"
        self.config = Config(custom_resources=(self.name,))

    def install(self):
        spec = {"group": self.group, "scope": "Namespaced", "names": {"plural": "clusters", "kind": "Cluster"}}
        self.api.create(DEFINITIONS, {"metadata": {"name": self.name}, "spec": spec | {"versions": [_version("v1")]}})
        ready = {"type": "Ready", "status": "False", "message": "it failed", "lastTransitionTime": stamp(-900)}
        body = {"apiVersion": f"{self.group}/v1", "kind": "Cluster", "metadata": {"name": "db"}}
        eventually(lambda: self.serves("v1"))
        return self.api.create(self.path("v1"), body | {"spec": {"key": "hunter2"}, "status": {"conditions": [ready]}})

    def path(self, version):
        return f"/apis/{self.group}/{version}/namespaces/default/clusters"

    def serves(self, version):
        with contextlib.suppress(ApiError):
            return self.api.get(self.path(version)) and self.api.get(f"/apis/{self.group}/{version}")

    def move_to(self, version):
        versions = [_version("v1") | {"served": False, "storage": False}, _version(version)]
        self.api.patch(f"{DEFINITIONS}/{self.name}", {"spec": {"versions": versions}})
        eventually(lambda: self.serves(version) and not self.serves("v1"))

    def remove(self):
        with contextlib.suppress(ApiError):
            self.api.delete(f"{DEFINITIONS}/{self.name}")

    def add_pod(self, lab, owner):
        reference = {key: owner[key] for key in ("apiVersion", "kind")} | {"name": "db", "controller": True}
        lab.add_node("worker-1")
        lab.add_pod("db-1", "worker-1", metadata={"ownerReferences": [reference | {"uid": owner["metadata"]["uid"]}]})


def _version(name):
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    return {"name": name, "served": True, "storage": True, "schema": schema}
