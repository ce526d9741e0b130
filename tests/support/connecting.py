"""Reach a cluster through a kubeconfig, with kubevitals and with kubectl."""

import json
import os
import subprocess
import sys

from store.config import Config
from tests.support.processes import program
from workers.reading.live import read_cluster


def nodes_seen(path):
    snapshot, _ = read_cluster(path and str(path), None, Config())
    return list(snapshot.nodes)


def kubectl_get(kubeconfig, path="/version", stdin=subprocess.DEVNULL):
    command = [program("kubectl"), "--kubeconfig", kubeconfig, "get", "--raw", path]
    environment = os.environ | {"HOME": str(kubeconfig.parent)}
    return subprocess.run(command, stdin=stdin, env=environment, capture_output=True, text=True, timeout=60)


def plugin(folder, script, **options):
    path = folder / "plugin.py"
    path.write_text(f"#!{sys.executable}\n{script}")
    path.chmod(0o700)
    return {"exec": {"apiVersion": "client.authentication.k8s.io/v1", "command": str(path), **options}}


def printing(status):
    credential = {"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": status}
    return f"print({json.dumps(credential)!r})"
