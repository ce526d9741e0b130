"""A container's settings and its reported state."""

from datetime import timedelta
from typing import Any

from msgspec import field
from msgspec.structs import force_setattr

from health.objects.digests import digest_of
from health.objects.meta import Fields, ResourceList, Time, WithMessage
from health.objects.security import ContainerSecurity
from health.objects.sharing import SharedFields

# With these reasons the message is the program's own last output.
PROGRAM_EXITS = frozenset({"", "Completed", "Error", "OOMKilled"})
# The node or its runtime went away under the container.
LOST = ("Unknown", "ContainerStatusUnknown")
# A program that ran for this long had got past its start.
GOOD_RUN = timedelta(minutes=5)
# The kubelet's own limit.
_LONGEST_OUTPUT = 4096
# Those that workloads often have in common.
PLAIN_CONTAINER_FIELDS = (
    *("name", "resources", "ports", "security_context"),
    *("liveness_probe", "readiness_probe", "startup_probe", "lifecycle"),
)
_SHARED_STATUS = SharedFields("name", "resources", "allocated_resources")


class Resources(Fields, frozen=True):
    requests: ResourceList = {}
    limits: ResourceList = {}


class ExecAction(Fields, frozen=True):
    # Read only to make the digest: it may hold secrets.
    command: Any = None
    digest: str = ""

    def __post_init__(self) -> None:
        if self.command is not None:
            force_setattr(self, "digest", digest_of(self.command))
            force_setattr(self, "command", None)


class PortAction(Fields, frozen=True):
    port: int | str = 0
    # Only for HTTP.
    scheme: str = "HTTP"
    path: str = ""
    # Empty for the pod's own address.
    host: str = ""

    def __post_init__(self) -> None:
        if "?" in self.path:
            # The query may hold a key.
            force_setattr(self, "path", self.path.partition("?")[0])


class Probe(Fields, frozen=True):
    exec: ExecAction | None = None
    http_get: PortAction | None = None
    tcp_socket: PortAction | None = None
    grpc: PortAction | None = None
    initial_delay_seconds: int = 0
    period_seconds: int = 10
    timeout_seconds: int = 1
    failure_threshold: int = 3
    termination_grace_period_seconds: int | None = None

    @property
    def mechanism(self) -> str:
        actions = {"exec": self.exec, "http": self.http_get, "tcp": self.tcp_socket, "grpc": self.grpc}
        return next((name for name, action in actions.items() if action is not None), "unknown")


class Hook(Fields, frozen=True):
    http_get: PortAction | None = None
    tcp_socket: PortAction | None = None


class Lifecycle(Fields, frozen=True):
    post_start: Hook | None = None
    pre_stop: Hook | None = None


class ContainerPort(Fields, frozen=True):
    host_port: int = 0
    host_ip: str = field(default="", name="hostIP")
    container_port: int = 0
    name: str = ""
    protocol: str = "TCP"


class Container(Fields, frozen=True):
    name: str = ""
    image: str = ""
    resources: Resources = Resources()
    restart_policy: str = ""
    ports: tuple[ContainerPort, ...] = ()
    liveness_probe: Probe | None = None
    readiness_probe: Probe | None = None
    startup_probe: Probe | None = None
    lifecycle: Lifecycle | None = None
    security_context: ContainerSecurity | None = None

    @property
    def probes(self) -> dict[str, Probe]:
        by_type = {"liveness": self.liveness_probe, "readiness": self.readiness_probe, "startup": self.startup_probe}
        return {probe_type: probe for probe_type, probe in by_type.items() if probe}


class Waiting(WithMessage, frozen=True):
    reason: str = ""


class Running(Fields, frozen=True):
    started_at: Time | None = None


class Terminated(WithMessage, frozen=True):
    exit_code: int = 0
    reason: str = ""
    started_at: Time | None = None
    finished_at: Time | None = None
    # The program's own termination message. `message` is then empty: it is the runtime's.
    output: str = ""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.message and self.reason in PROGRAM_EXITS:
            force_setattr(self, "output", self.message[:_LONGEST_OUTPUT])
            force_setattr(self, "message", "")

    @property
    def duration(self) -> timedelta | None:
        return self.finished_at - self.started_at if self.started_at and self.finished_at else None

    @property
    def has_failed(self) -> bool:
        return self.exit_code != 0 and self.reason not in LOST

    @property
    def looks_cut_off(self) -> bool:
        """As a runtime reports a run that it finds gone when it starts. Docker's `Error` is also a program's own."""
        return self.exit_code == 255 and self.reason in ("Unknown", "Error")


class ContainerState(Fields, frozen=True):
    waiting: Waiting | None = None
    running: Running | None = None
    terminated: Terminated | None = None


_NO_STATE = ContainerState()


class ContainerStatus(Fields, frozen=True):
    name: str = ""
    ready: bool = False
    started: bool | None = None
    restart_count: int = 0
    state: ContainerState = ContainerState()
    last_state: ContainerState = _NO_STATE
    resources: Resources | None = None
    allocated_resources: ResourceList = {}

    def __post_init__(self) -> None:
        _SHARED_STATUS.share(self)
        if self.last_state == _NO_STATE:
            force_setattr(self, "last_state", _NO_STATE)

    @property
    def last_run(self) -> Terminated | None:
        """The latest run that has ended."""
        return self.state.terminated or self.last_state.terminated

    @property
    def running_since(self) -> Time | None:
        return self.state.running.started_at if self.state.running else None
