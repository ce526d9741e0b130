"""Which workloads do a storage driver's work. No object ties them to the driver, so this goes by conventions.

A workload must have the container that does that part of the work, and bear the driver's name as no other does.
"""

from collections.abc import Iterable
from datetime import timedelta
from typing import Literal, NamedTuple

from health.engine.context import Context
from health.engine.troubles import Trouble, TroubleOf
from health.objects.container import Container, ContainerStatus
from health.objects.index import Index
from health.objects.pod import Pod
from health.objects.workloads import DaemonSet, Deployment, StatefulSet, Workload
from health.pods.memo import once_per
from health.pods.status import on_silent_node, server_time
from health.text.parts import Text
from health.text.saying import say
from health.util import lazy_re as re
from health.workloads.pod_findings import pods_of

Role = Literal["provisioner", "attacher", "node plugin"]

# In a container's name, or the last part of its image's.
_SIDECARS: dict[Role, re.Pattern[str]] = {
    "provisioner": re.compile(r"provisioner"),
    "attacher": re.compile(r"attacher"),
    "node plugin": re.compile(r"registrar"),
}
# A pod is not Ready while one of these fails, but does the rest of its work.
_ANY_SIDECAR = re.compile(
    r"provisioner|attacher|registrar|snapshot|resizer|health-?monitor|liveness|metrics|rbac|addons"
)
_STEADY_AFTER = timedelta(minutes=2)
_WORDS_OF_ANY_DRIVER = frozenset(
    {"csi", "com", "io", "k8s", "org", "net", "dev", "cloud", "sigs", "storage", "driver", "kubernetes", "provisioner"}
)


class DriverPart(NamedTuple):
    workload: Workload
    role: Role
    # Its pods in question, and whether any of them can do the work.
    pods: list[Pod]
    works: bool

    @property
    def troubles(self) -> list[TroubleOf]:
        """The findings that may say why it does not work."""
        if self.works:
            return []
        of_pods = [(trouble, pod.ref) for pod in self.pods for trouble in (Trouble.CONTAINER_DOWN, Trouble.PENDING)]
        outage = [(Trouble.DOES_NOT_SERVE, self.workload.ref)]
        return of_pods if self.role == "node plugin" else outage + of_pods

    @property
    def introduction(self) -> Text:
        return say(
            "Going by its containers and names, {it:kind} is the driver's {role}.", it=self.workload, role=self.role
        )


def driver_part(driver: str, role: Role, context: Context, node: str = "") -> DriverPart | None:
    """With `node`, only the pods on that node count."""
    if (workload := _workload_of((driver, role), context)) is None:
        return None
    pods = (
        [pod for pod in context.snapshot.pods_on(node) if pod.controller == workload.ref]
        if node
        else pods_of(workload.ref, context)
    )
    pods = [pod for pod in pods if not pod.is_finished]
    works = any(_does_its_work(pod, role, context) for pod in pods) if pods else not node and workload.available > 0
    return DriverPart(workload, role, pods, works)


def _does_its_work(pod: Pod, role: Role, context: Context) -> bool:
    if pod.is_terminating or on_silent_node(pod, context) or pod.status.phase != "Running":
        return False
    failing = [_label(pod.container(s.name)) for s in pod.status.container_statuses if not _is_up(pod, s, context)]
    return not any(_SIDECARS[role].search(each) or not _ANY_SIDECAR.search(each) for each in failing)


def _is_up(pod: Pod, status: ContainerStatus, context: Context) -> bool:
    """A crash-looping container is ready for a moment after each restart."""
    restarted = server_time(pod, status.running_since, context) if status.restart_count else None
    return status.ready and (restarted is None or context.now - restarted > _STEADY_AFTER)


def _label(container: Container) -> str:
    return f"{container.name} {container.image.rpartition('/')[2]}"


def _containers_of(workload: Workload) -> tuple[Container, ...]:
    return workload.spec.template.spec.containers if workload.spec.template else ()


def _roles_of(workload: Workload) -> Iterable[Role]:
    if not isinstance(workload, Deployment | StatefulSet | DaemonSet):
        return ()
    labels = " ".join(map(_label, _containers_of(workload)))
    roles = {role for role, sidecar in _SIDECARS.items() if sidecar.search(labels)}
    if not isinstance(workload, DaemonSet):
        return roles - {"node plugin"}
    # Some register themselves, with no sidecar.
    return roles | {"node plugin"} if "csi" in f"{workload.name} {labels}" else roles


_WORKLOADS_BY_ROLE = Index(Workload, keys=_roles_of)


@once_per()
def _workload_of(wanted: tuple[str, Role], context: Context) -> Workload | None:
    driver, role = wanted
    own, others = _words_in(driver)
    scored = []
    for workload in context.snapshot.indexed(_WORKLOADS_BY_ROLE).get(role, {}).values():
        names = " ".join([workload.key, *(f"{each.name} {each.image}" for each in _containers_of(workload))])
        # A cloud has a DaemonSet for each system, most of them with no node to run on.
        if own and all(word in names for word in own) and (workload.desired or not isinstance(workload, DaemonSet)):
            scored.append((sum(word in names for word in others), workload))
    best = max((score for score, _ in scored), default=0)
    leaders = [workload for score, workload in scored if score == best]
    return leaders[0] if len(leaders) == 1 else None


def _words_in(driver: str) -> tuple[list[str], list[str]]:
    """Those that a workload must have, as `ebs` in `ebs.csi.aws.com`, and those that settle a tie."""
    domain, _, path = driver.lower().partition("/")
    if path:
        # One word, such as `local`, could be any vendor's.
        return _telling(path if _telling(path)[1:] else driver), _telling(domain)
    # What stands further in front is a prefix that its installer chose.
    before, has_csi, _ = domain.partition(".csi.")
    return _telling(before.rpartition(".")[2]) if has_csi else _telling(domain)[:1], _telling(domain)


def _telling(name: str) -> list[str]:
    return [word for word in re.split(r"[./-]", name) if word and word not in _WORDS_OF_ANY_DRIVER]
