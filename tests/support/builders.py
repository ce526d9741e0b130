"""Small, real-shaped objects for tests. Each builder returns the API's JSON; `snapshot_of` decodes it."""

import json
from datetime import UTC, datetime, timedelta
from itertools import count

from health.engine.diagnosis import diagnose
from health.objects.custom_kinds import is_custom, with_custom_group
from health.objects.custom_reading import custom_spec
from health.objects.decode import convert_object
from health.objects.kinds import KINDS
from health.policy import Policy
from health.state.absorb import KindUpdate, absorb
from health.state.snapshot import Snapshot
from workers.demo.recordings import as_updates

NOW = datetime(2030, 1, 1, 12, tzinfo=UTC)
LONG_AGO = 3 * 86400
_serial = count(1)


def ago(seconds, now=NOW):
    return (now - timedelta(seconds=seconds)).strftime("%Y-%m-%dT%H:%M:%SZ")


def merged(base, extra):
    """`base` with `extra` laid over it, dict by dict."""
    both_dicts = {key for key in extra if isinstance(extra[key], dict) and isinstance(base.get(key), dict)}
    return base | {key: merged(base[key], value) if key in both_dicts else value for key, value in extra.items()}


def manifest(kind, name, namespace=None, **fields):
    metadata = {"name": name, "uid": f"uid-{kind}-{name}".lower(), "creationTimestamp": ago(LONG_AGO)}
    return merged({"kind": kind, "metadata": metadata | ({"namespace": namespace} if namespace else {})}, fields)


def condition(condition_type, status="True", since=LONG_AGO, **fields):
    return {"type": condition_type, "status": status, "lastTransitionTime": ago(since), **fields}


def owned_by(kind, name):
    return {"ownerReferences": [{"kind": kind, "name": name, "uid": f"uid-{kind}-{name}".lower(), "controller": True}]}


def node(name="worker-1", **fields):
    status = {
        "capacity": {"cpu": "4", "memory": "16Gi", "pods": "110"},
        "allocatable": {"cpu": "3500m", "memory": "12Gi", "pods": "110"},
        "conditions": [condition("Ready")],
        "nodeInfo": {"kubeletVersion": "v1.34.3", "containerRuntimeVersion": "containerd://2.1.4"},
    }
    return merged(manifest("Node", name, metadata={"labels": {"kubernetes.io/hostname": name}}, status=status), fields)


def lease(name="worker-1", age=5, skew=0, now=NOW):
    metadata = {"managedFields": [{"time": ago(age, now)}]}
    return manifest("Lease", name, "kube-node-lease", metadata=metadata, spec={"renewTime": ago(age - skew, now)})


def pod(name="web-1", namespace="shop", node="worker-1", **fields):
    spec = {"nodeName": node, "containers": [{"name": "app", "image": "registry.example/app:1"}]}
    running = {"name": "app", "ready": True, "started": True, "state": {"running": {"startedAt": ago(LONG_AGO)}}}
    status = {"phase": "Running", "conditions": [condition("Ready")], "containerStatuses": [running]}
    return merged(manifest("Pod", name, namespace, spec=spec, status=status), fields)


def event(about, reason, message="", age=10, **fields):
    involved = {"kind": about["kind"]} | {key: about["metadata"].get(key, "") for key in ("name", "namespace", "uid")}
    base = manifest(
        "Event",
        f"{involved['name']}.{next(_serial)}",
        involved["namespace"] or "default",
        metadata={"creationTimestamp": ago(age)},
        involvedObject=involved,
        type="Warning",
        reason=reason,
        message=message,
        source={"component": "kubelet", "host": about.get("spec", {}).get("nodeName") or involved["name"]},
        count=1,
        firstTimestamp=ago(age),
        lastTimestamp=ago(age),
    )
    return merged(base, fields)


def typed(item):
    if is_custom(kind := with_custom_group(item["kind"], item.get("apiVersion", ""))):
        return custom_spec(kind).read(json.dumps(item).encode())
    return convert_object(KINDS[item["kind"]], item)


def listed(*items):
    """Updates that say these are all the objects there are."""
    return as_updates(items)


def snapshot_of(*items, now=NOW):
    snapshot = Snapshot("prod", context="prod")
    absorb(snapshot, listed(*items), now, first_poll=True)
    return snapshot


def findings_in(snapshot, now=NOW, policy=None):
    """Diagnose as a poll does, leaving the findings on the snapshot. Returns them by (rule, name)."""
    diagnosis = diagnose(snapshot, now, policy or Policy())
    assert [line for line in diagnosis.not_checked if " failed" in line] == []
    snapshot.findings = diagnosis.found
    return {(finding.rule, finding.name): finding for finding in diagnosis.findings}


def next_poll(snapshot, *items, seconds, policy=None):
    """The cluster holds exactly `items`, `seconds` after NOW."""
    now = NOW + timedelta(seconds=seconds)
    updates = {kind: KindUpdate(kind, []) for kind in snapshot.custom_kinds()}
    absorb(snapshot, (updates | {update.kind: update for update in listed(*items)}).values(), now)
    return findings_in(snapshot, now, policy)
