"""Any other owner of pods that are meant to keep running, such as a database's Cluster, in the shape of a workload."""

from health.objects.custom_resource import CustomResource
from health.objects.pod import Pod
from health.objects.workloads import Workload


class Owner(Workload, frozen=True):
    """It is in no snapshot. `health.workloads.owners` works it out from what it owns, so it need not be read."""

    kind: str = ""  # type: ignore[misc]
    # With its group, for kubectl.
    full_kind: str = ""
    pods: tuple[Pod, ...] = ()
    has_replica_sets: bool = False
    # None if it is not read.
    resource: CustomResource | None = None
