"""The Pod Security Standards, as a namespace's labels enforce them."""

from collections.abc import Iterator, Mapping, Sequence

from health.objects.container import Container, Hook, Probe
from health.objects.node import minor_version
from health.objects.pod import PodSpec, Volume
from health.objects.security import ContainerSecurity, PodSecurity
from health.objects.template import TemplateVolume
from health.text.words import some_of

_ENFORCE = "pod-security.kubernetes.io/enforce"
_NEWEST = 999
_BASELINE_CAPABILITIES = frozenset(
    "AUDIT_WRITE CHOWN DAC_OVERRIDE FOWNER FSETID KILL MKNOD NET_BIND_SERVICE SETFCAP SETGID SETPCAP SETUID "  # noqa: SIM905
    "SYS_CHROOT".split()
)
# Each with the minor version from which it is allowed.
_SYSCTLS = {
    "kernel.shm_rmid_forced": 0,
    "net.ipv4.ip_local_port_range": 0,
    "net.ipv4.ip_unprivileged_port_start": 0,
    "net.ipv4.ping_group_range": 0,
    "net.ipv4.tcp_syncookies": 0,
    "net.ipv4.ip_local_reserved_ports": 27,
    "net.ipv4.tcp_fin_timeout": 29,
    "net.ipv4.tcp_keepalive_intvl": 29,
    "net.ipv4.tcp_keepalive_probes": 29,
    "net.ipv4.tcp_keepalive_time": 29,
    "net.ipv4.tcp_rmem": 32,
    "net.ipv4.tcp_wmem": 32,
}
_SELINUX_TYPES = {"": 0, "container_t": 0, "container_init_t": 0, "container_kvm_t": 0, "container_engine_t": 31}
_CONFINED = ("RuntimeDefault", "Localhost")


def refusal(spec: PodSpec, volumes: Sequence[Volume], labels: Mapping[str, str], server_version: str) -> str:
    """`volumes` are those of its template, since a pod keeps only some. `labels` are its namespace's."""
    level = labels.get(_ENFORCE, "privileged")
    if level == "privileged":
        return ""
    versions = (minor_version(each) for each in (labels.get(f"{_ENFORCE}-version", ""), server_version))
    minor = min([each for each in versions if each is not None], default=_NEWEST)
    standard = _Standard(spec, (*spec.volumes, *volumes), minor)
    checks = dict(standard.baseline()) | ({} if level == "baseline" else dict(standard.restricted()))
    failed = [what for what, is_so in checks.items() if is_so]
    return f"its namespace enforces the Pod Security level {level}, and it {some_of(failed, 3)}" if failed else ""


class _Standard:
    """Each level gives what it forbids, and whether the pod does that."""

    def __init__(self, spec: PodSpec, volumes: Sequence[Volume], minor: int) -> None:
        self.spec, self.volumes, self.minor = spec, volumes, minor
        self.containers = spec.init_containers + spec.containers
        self.of_pod = spec.security_context or PodSecurity()
        self.of_containers = [each.security_context or ContainerSecurity() for each in self.containers]
        self.of_all = [self.of_pod, *self.of_containers]
        self.added = {name for each in self.of_containers for name in each.capabilities.add}
        self.unmasks_proc = any(each.proc_mount != "Default" for each in self.of_containers)
        # In a user namespace of its own, root is not the node's root.
        self.is_remapped = minor >= 35 and not spec.host_users

    def baseline(self) -> Iterator[tuple[str, bool]]:
        spec, minor = self.spec, self.minor
        yield "shares a namespace with its host", spec.host_network or spec.host_pid or spec.host_ipc
        yield "is privileged", any(each.privileged for each in self.of_containers)
        yield "adds capabilities", not self.added <= _BASELINE_CAPABILITIES
        yield "has a hostPath volume", any(volume.host_path for volume in self.volumes)
        yield "takes a host port", any(port.host_port for each in self.containers for port in each.ports)
        yield "aims a probe or hook at another host", minor >= 34 and any(map(_names_a_host, self.containers))
        yield "unmasks /proc", self.unmasks_proc and not self.is_remapped
        yield "sets an unsafe sysctl", any(_SYSCTLS.get(each.name, _NEWEST + 1) > minor for each in self.of_pod.sysctls)
        windows = [each.windows_options for each in self.of_all if each.windows_options]
        yield "is a host process", any(each.host_process for each in windows)
        profiles = [profile for each in self.of_all for profile in (each.seccomp_profile, each.app_armor_profile)]
        yield "turns off seccomp or AppArmor", any(each.type not in _CONFINED for each in profiles if each)
        labels = [each.se_linux_options for each in self.of_all if each.se_linux_options]
        is_custom = any(each.user or each.role or _SELINUX_TYPES.get(each.type, _NEWEST + 1) > minor for each in labels)
        yield "has its own SELinux options", is_custom

    def restricted(self) -> Iterator[tuple[str, bool]]:
        minor, pod, containers = self.minor, self.of_pod, self.of_containers
        yield "has a type of volume that is not allowed", not all(map(_is_allowed, self.volumes))
        yield "unmasks /proc", self.unmasks_proc
        may_be_root = any(each.run_as_non_root is False for each in self.of_all) or not (
            pod.run_as_non_root or all(each.run_as_non_root for each in containers)
        )
        is_root = minor >= 23 and any(each.run_as_user == 0 for each in self.of_all)
        yield "may run as root", (may_be_root or is_root) and not self.is_remapped
        if minor >= 25 and self.spec.os and self.spec.os.name == "windows":
            return
        yield "allows privilege escalation", minor >= 8 and any(each.allow_privilege_escalation for each in containers)
        drops_all = all("ALL" in each.capabilities.drop for each in containers) and self.added <= {"NET_BIND_SERVICE"}
        yield "keeps capabilities", minor >= 22 and not drops_all
        has_profile = pod.seccomp_profile or all(each.seccomp_profile for each in containers)
        yield "has no seccomp profile", minor >= 19 and not has_profile


def _names_a_host(container: Container) -> bool:
    hooks = (container.lifecycle.post_start, container.lifecycle.pre_stop) if container.lifecycle else ()
    handlers: list[Probe | Hook] = [*container.probes.values(), *filter(None, hooks)]
    return any(action.host for each in handlers for action in (each.http_get, each.tcp_socket) if action)


def _is_allowed(volume: Volume) -> bool:
    if volume.persistent_volume_claim or volume.ephemeral or volume.empty_dir:
        return True
    return isinstance(volume, TemplateVolume) and any(
        (volume.config_map, volume.secret, volume.projected, volume.csi, volume.downward_api, volume.image)
    )
