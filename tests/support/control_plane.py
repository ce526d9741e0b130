"""A real etcd and API server, and on request the controller manager and scheduler. There is never a kubelet."""

import json
import os
import secrets
import shutil
from urllib.parse import urlencode

import trustme
import urllib3
import yaml

from tests.support.processes import Process, eventually, free_port, program

USERS = {"admin": "admin,admin,system:masters", "reader": "reader,reader"}


class ApiError(AssertionError):
    def __init__(self, status, text):
        super().__init__(f"{status}: {text}")
        self.status = status


class ControlPlane:
    """`reader` is a user with no rights until a test grants some."""

    # With no controllers, nothing would create ServiceAccounts or lift a new node's not-ready taint.
    def __init__(self, folder, without_admission="ServiceAccount,TaintNodesByCondition"):
        self.folder, self.without_admission = folder, without_admission
        self.port, self.etcd_port = free_port(), free_port()
        self.url = f"https://127.0.0.1:{self.port}"
        self.tokens = {user: secrets.token_hex(16) for user in USERS}
        self.authority = trustme.CA()
        self.processes = {}
        self._write_credentials()
        self.http = urllib3.PoolManager(ca_certs=folder / "ca.crt", timeout=60, retries=False, maxsize=32)
        self.kubeconfig = self.write_kubeconfig("admin.conf")

    def start(self):
        etcd_url = f"http://127.0.0.1:{self.etcd_port}"
        program("kube-apiserver")
        self._start(
            "etcd",
            "--data-dir=etcd",
            f"--listen-client-urls={etcd_url}",
            f"--advertise-client-urls={etcd_url}",
            f"--listen-peer-urls=http://127.0.0.1:{free_port()}",
            "--unsafe-no-fsync",
        )
        self._start(
            "kube-apiserver",
            f"--etcd-servers={etcd_url}",
            "--bind-address=127.0.0.1",
            f"--secure-port={self.port}",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--tls-cert-file=tls.crt",
            "--tls-private-key-file=tls.key",
            "--client-ca-file=ca.crt",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=Node,RBAC",
            f"--disable-admission-plugins={self.without_admission}",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--service-account-key-file=tls.key",
            "--service-account-signing-key-file=tls.key",
            "--service-cluster-ip-range=10.96.0.0/16",
        )
        self.wait_until_ready()
        return self

    def start_controllers(self, controllers="*", *more):
        options = ("--kubeconfig=admin.conf", "--secure-port=0", "--leader-elect=false", *more)
        self._start(
            "kube-controller-manager", *options, f"--controllers={controllers}", "--flex-volume-plugin-dir=flex"
        )

    def start_scheduler(self, *more):
        self._start("kube-scheduler", "--kubeconfig=admin.conf", "--secure-port=0", "--leader-elect=false", *more)

    def stop(self, *names):
        for name in names or list(self.processes):
            self.processes[name].kill()

    def start_api_server_again(self):
        self.processes["kube-apiserver"].start()
        self.wait_until_ready()

    def rebuild(self):
        """A new, empty cluster at the same address."""
        self.stop()
        shutil.rmtree(self.folder / "etcd")
        self.start()

    def wait_until_ready(self):
        def is_ready():
            try:
                return self.request("GET", "/readyz") and self.get("/api/v1/namespaces/kube-node-lease")
            except (ApiError, urllib3.exceptions.HTTPError):
                return False

        eventually(is_ready, 180, f"the API server; see the logs in {self.folder}")

    def write_kubeconfig(self, name, *, context="lab", user=None, **cluster):
        server = {"server": self.url, "certificate-authority": str(self.folder / "ca.crt"), **cluster}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": context,
            "clusters": [{"name": context, "cluster": server}],
            "users": [{"name": context, "user": user or {"token": self.tokens["admin"]}}],
            "contexts": [{"name": context, "context": {"cluster": context, "user": context}}],
        }
        (self.folder / name).write_text(yaml.safe_dump(config))
        return self.folder / name

    def request(self, method, path, body=None, content_type="application/json"):
        headers = {"Authorization": f"Bearer {self.tokens['admin']}", "Content-Type": content_type}
        data = None if body is None else json.dumps(body)
        response = self.http.request(method, self.url + path, body=data, headers=headers)
        if response.status >= 300:
            raise ApiError(response.status, response.data.decode())
        return response.json() if "json" in response.headers.get("Content-Type", "") else response.data

    def get(self, path, **query):
        return self.request("GET", f"{path}?{urlencode(query)}" if query else path)

    def create(self, path, body):
        return self.request("POST", path, body)

    def patch(self, path, body):
        return self.request("PATCH", path, body, "application/merge-patch+json")

    def delete(self, path, **options):
        return self.request("DELETE", path, options or None)

    def _start(self, name, *arguments):
        # Collecting garbage less often saves a quarter of the CPU time of a start.
        options = {"cwd": self.folder, "env": os.environ | {"GOGC": "400"}}
        self.processes[name] = Process([program(name), *arguments], self.folder / f"{name}.log", **options)

    def _write_credentials(self):
        server = self.authority.issue_cert("127.0.0.1")
        self.authority.cert_pem.write_to_path(self.folder / "ca.crt")
        server.cert_chain_pems[0].write_to_path(self.folder / "tls.crt")
        server.private_key_pem.write_to_path(self.folder / "tls.key")
        lines = [f"{self.tokens[user]},{identity}\n" for user, identity in USERS.items()]
        (self.folder / "tokens.csv").write_text("".join(lines))
