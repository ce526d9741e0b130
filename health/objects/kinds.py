"""The kinds that kubevitals reads, and where the API serves them."""

from health.objects.event import Event
from health.objects.meta import KubeObject
from health.objects.node import NODE_LEASE_NAMESPACE, Lease, Node
from health.objects.pod import Pod
from health.objects.volume_attachment import VolumeAttachment
from health.objects.workloads import (
    DaemonSet,
    Deployment,
    Job,
    PodDisruptionBudget,
    ReplicaSet,
    ResourceQuota,
    StatefulSet,
)

API_PATHS: dict[type[KubeObject], str] = {
    Node: "/api/v1/nodes",
    Pod: "/api/v1/pods",
    Event: "/api/v1/events",
    Lease: f"/apis/coordination.k8s.io/v1/namespaces/{NODE_LEASE_NAMESPACE}/leases",
    Deployment: "/apis/apps/v1/deployments",
    ReplicaSet: "/apis/apps/v1/replicasets",
    StatefulSet: "/apis/apps/v1/statefulsets",
    DaemonSet: "/apis/apps/v1/daemonsets",
    Job: "/apis/batch/v1/jobs",
    PodDisruptionBudget: "/apis/policy/v1/poddisruptionbudgets",
    ResourceQuota: "/api/v1/resourcequotas",
    VolumeAttachment: "/apis/storage.k8s.io/v1/volumeattachments",
}
KINDS: dict[str, type[KubeObject]] = {object_type.kind: object_type for object_type in API_PATHS}

# Without these a cluster counts as blind. Any other kind only turns off the rules that need it.
NEEDED_KINDS = ("Node", "Pod")
