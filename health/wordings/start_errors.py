"""Why a container can't be created or started, from the wordings of the kubelet, containerd, CRI-O and Docker."""

from functools import lru_cache

from health.wordings.error_chains import Reading, Wording, innermost
from health.wordings.node_errors import NODE_WORDINGS

_COMMAND = r'exec: "(?P<name>[^"]{1,200})": '
_FIX_COMMAND = "Correct the container's `command` (or its `args`, if the image has no entrypoint), or the image."
# Where `why` is empty, the summary quotes the error.
START_WORDINGS = (
    *NODE_WORDINGS,
    Wording(
        r"couldn't find key (?P<key>\S+) in (?P<kind>Secret|ConfigMap) (?P<name>\S+)",
        "reference",
        "",
        "Add the key {key} to {missing:kind}, or correct the key in the container's env. The kubelet retries by "
        "itself.",
    ),
    Wording(
        r'\b(?P<kind>secret|configmap)s? "(?P<name>[^"]+)" not found',
        "reference",
        "",
        "Create the {missing:kind name} in the pod's namespace, or correct its name in the container's env. The "
        "kubelet retries by itself.",
    ),
    Wording(
        _COMMAND + "permission denied",
        "permission",
        "it has no permission to run its command {name}",
        "Make {name} executable for the container's user: in the image, or with defaultMode 0755 if a volume holds it.",
    ),
    Wording(
        _COMMAND + r"(executable file not found|stat .{1,200}no such file|is a directory)",
        "command",
        "its command {name} is not found in the image",
        _FIX_COMMAND + " The first entry must be the program alone, without its arguments.",
    ),
    Wording(
        r"executable file `(?P<name>[^`']{1,200})[`'] not found",
        "command",
        "its command {name} is not found in the image",
        _FIX_COMMAND,
    ),
    Wording(
        "exec format error",
        "command",
        "its command can't run on this node (exec format error)",
        "Use an image that is built for this node's architecture. If the command is a script, give it a `#!` line.",
    ),
    Wording(
        r"no command specified|executable file not found|\bexec \S+: no such file|CreateProcess.{1,300}cannot find",
        "command",
        "",
        _FIX_COMMAND,
    ),
    Wording(
        r"runAsNonRoot and image has non-numeric user \((?P<name>[^)]*)\)",
        "permission",
        "it sets runAsNonRoot, and the image's user {name} is no number that the kubelet could check",
        "Set securityContext.runAsUser to the numeric id of {name}.",
    ),
    Wording(
        "runAsNonRoot and image will run as root|runAsUser breaks non-root policy",
        "permission",
        "it sets runAsNonRoot, but would run as root",
        "Set securityContext.runAsUser to an id other than 0, or use an image that does not run as root.",
    ),
    Wording(
        r'seccomp profile.{0,200}?(?P<name>/[^\s":]+).{0,400}no such file',
        "seccomp",
        "its seccomp profile {name} is not on the node",
        "Put the profile at {name} on each node that may run the pod, or correct seccompProfile.localhostProfile. "
        "The type RuntimeDefault needs no file.",
    ),
    Wording(
        "seccomp.{0,100}errno 524",
        "seccomp",
        "the node's kernel refuses to load another seccomp filter",
        "The node has probably used up net.core.bpf_jit_limit. Raise that sysctl, or drain and reboot the node.",
    ),
    Wording(
        r"(?<![\w/-])seccomp(?![\w/-])",
        "seccomp",
        "",
        "Correct the profile that securityContext.seccompProfile names, or use the type RuntimeDefault.",
    ),
    Wording(
        r"user.?namespaces?\b|\buserns\b|hostUsers|id-?map|mapped mount|[ug]id_map|[ug]id mappings?",
        "user-namespace",
        "the node can't give it a user namespace",
        "Run it on a node whose runtime and kernel support user namespaces, with volumes that allow idmap mounts "
        "(NFS does not). Or remove `hostUsers: false`, which gives up that isolation.",
    ),
    Wording(
        r"(?<![\w/-])apparmor(?![\w/-])",
        None,
        "",
        "Load its AppArmor profile on the node, or correct the name in securityContext.appArmorProfile.",
    ),
    Wording(
        r"unable to find (user|group)|no users found",
        "permission",
        "",
        "The image does not know its user. Set securityContext.runAsUser and runAsGroup to numeric ids.",
    ),
    Wording(
        r"error mounting|subPath|not a directory",
        None,
        "",
        "Correct the container's volumeMounts. A subPath must exist in its volume, a file can be mounted only on a "
        "file, and nothing can be mounted inside a read-only mount.",
    ),
    Wording(
        # It matches no text, and so ranks as outermost: any clause that says what was denied is more telling.
        r"^(?!.*(network|dial unix|cgroup))(?=.*(permission denied|operation not permitted))",
        "permission",
        "",
        "Compare its securityContext (runAsUser, capabilities, SELinux options) with what the image and its "
        "workingDir need.",
    ),
    Wording(
        r"failed to sync \w+ cache",
        None,
        "",
        "The kubelet could not read a Secret or ConfigMap in time. If that lasts, check the node's link to the API "
        "server.",
    ),
)


@lru_cache(maxsize=4096)
def read_start_error(message: str) -> Reading | None:
    return innermost(message, START_WORDINGS)


def start_detail(message: str) -> str | None:
    reading = read_start_error(message)
    return reading.wording.detail if reading else None
