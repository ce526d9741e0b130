"""Whether a workload can be given another replica by hand, and through which object."""

from health.objects.autoscaler import HorizontalPodAutoscaler
from health.objects.index import Index
from health.objects.meta import Ref
from health.objects.pod import Pod
from health.objects.workloads import Workload
from health.state.snapshot import Snapshot
from health.util import lazy_re as re

_SCALABLE = ("Deployment", "ReplicaSet")
_BY_TARGET = Index(HorizontalPodAutoscaler, keys=lambda each: (each.target,))
# A second pod of one of these is another, empty store behind the same Service.
_DATA_STORE = re.compile(
    r"(^|/)(redis|valkey|memcached|postgres(ql)?|postgis|mysql|mariadb|mongo(db)?|rabbitmq|kafka|zookeeper|etcd|nats"
    r"|elasticsearch|opensearch|minio|influxdb|clickhouse|cassandra)(-server|-stack)?($|[:@])"
)


def autoscaler_of(workload: Ref, snapshot: Snapshot) -> HorizontalPodAutoscaler | None:
    scalers = snapshot.indexed(_BY_TARGET).get(workload, {})
    return min(scalers.values(), key=lambda each: each.name, default=None)


def can_grow(workload: Ref, pod: Pod, snapshot: Snapshot, *, is_alone: bool) -> bool:
    """`pod` is one of its pods. What an operator or KEDA has made, they would set back."""
    owner, scaler = snapshot.get(workload), autoscaler_of(workload, snapshot)
    if workload.kind not in _SCALABLE or any(each and each.controller for each in (owner, scaler)):
        return False
    # A second pod on the same claim may not start, or may corrupt it.
    if pod.claim_names or any(_DATA_STORE.search(each.image) for each in pod.spec.containers):
        return False
    strategy = owner.spec.strategy if isinstance(owner, Workload) else None
    never_overlaps = bool(strategy and strategy.type == "Recreate") or bool(scaler and scaler.spec.max_replicas == 1)
    return not (is_alone and (never_overlaps or any(volume.host_path for volume in pod.spec.volumes)))
