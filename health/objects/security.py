"""The security contexts of pods and containers, as far as the Pod Security Standards look at them."""

from health.objects.meta import Fields


class Profile(Fields, frozen=True):
    type: str = ""


class Capabilities(Fields, frozen=True):
    add: tuple[str, ...] = ()
    drop: tuple[str, ...] = ()


class SeLinuxOptions(Fields, frozen=True):
    type: str = ""
    user: str = ""
    role: str = ""


class WindowsOptions(Fields, frozen=True):
    host_process: bool = False


class Sysctl(Fields, frozen=True):
    name: str = ""


class Security(Fields, frozen=True):
    """What a pod sets for all its containers, and each of them may set for itself."""

    run_as_non_root: bool | None = None
    run_as_user: int | None = None
    seccomp_profile: Profile | None = None
    app_armor_profile: Profile | None = None
    se_linux_options: SeLinuxOptions | None = None
    windows_options: WindowsOptions | None = None


class PodSecurity(Security, frozen=True):
    sysctls: tuple[Sysctl, ...] = ()


class ContainerSecurity(Security, frozen=True):
    privileged: bool = False
    allow_privilege_escalation: bool = True
    capabilities: Capabilities = Capabilities()
    proc_mount: str = "Default"
