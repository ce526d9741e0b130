"""Which errors point at the node rather than at the pod, across runtimes and network plugins."""

from functools import lru_cache

from health.util import lazy_re as re
from health.wordings.error_chains import LONGEST_ERROR, Wording, innermost
from health.wordings.lookups import LOOKUP_FAILED

_CANNOT_RUN = r"(executable file not found|(stat \S+ )?no such file|permission denied).*"
_MISSING_PROGRAM = (
    None,
    "its node can't run {name}",
    "The runtime needs that program on the node, and the image is not at fault. Install {name} on the node, or move "
    "the pod to another one.",
)
# These are the node's at any step, although "not found" and "denied" sound like a mistake in the pod.
NODE_WORDINGS = (
    # Only what is run as the container's process is the pod's command. The runtime runs all else for itself.
    # So this takes `get apparmor_parser version: exec: …`, and not `starting container process: exec: …`.
    Wording(
        r'(?<!process)(?<!container init)(?<!caused)(?<!runtime error): exec: "(?P<name>[^"]{1,200})": ' + _CANNOT_RUN,
        *_MISSING_PROGRAM,
    ),
    Wording(r'exec: "(?P<name>runc|crun|containerd-shim[\w-]*)": ' + _CANNOT_RUN, *_MISSING_PROGRAM),
    Wording(r"fork/exec (?P<name>\S{1,200}): " + _CANNOT_RUN, *_MISSING_PROGRAM),
    Wording(
        r"(content digest \S+|blob) not found.*|(snapshot \S+|lease) does not exist.*"
        r"|(\blease \S+|\bbucket): not found.*",
        None,
        "its node's runtime has lost a part of the image",
        "The image's name is not at fault. Remove the image from the node with `crictl rmi`, so that it is pulled "
        "whole. If that recurs under containerd, turn off discard_unpacked_layers there.",
    ),
    Wording(
        r"no space left|disk quota exceeded",
        None,
        "its node is out of space",
        "The node is out of disk space, inodes or cgroups. Free some there, or move the pod to another node.",
    ),
    Wording(
        r"input/output error",
        None,
        "its node can't read or write a disk",
        "Look for disk errors in the node's kernel log, or move the pod to another node.",
    ),
)
TOO_LITTLE_MEMORY = r"memory limit (\d+ )?too low|minimum memory limit|unable to set memory limit"
# The same pod would meet these on any node.
_THE_PODS_OWN = re.compile(
    rf"network-?attachment-?definition|{TOO_LITTLE_MEMORY}"
    r"|OOM-killed|no runtime for|RuntimeHandler|runtime handler|sysctl|/proc/sys/|seccomp|apparmor|sethostname"
    r"|user namespace|hostport|port is already allocated|address already in use|cpu\.(cfs_quota_us|max)"
    r"|executable file|exec: |(pods?|namespaces?|secrets?|configmaps?) \\*\"[^\"]*\" not found",
    re.I,
)
FILESYSTEM_FAILS = (
    r"no space left|read-only file system|input/output error|disk quota exceeded|structure needs cleaning"
    r"|too many open files"
)
# The first that fits is the cause: a full disk also makes the network plugin fail, for one.
_WORDINGS = {
    "cgroup": r"/sys/fs/cgroup\S* (cannot allocate|no space|no such file|read-only)|unable to ensure pod container"
    r"|(apply|applying|setting|set) cgroup|cgroupsPath|cgroup mountpoint|unable to start unit|freedesktop\.systemd1",
    "pids": r"(fork|clone|pthread_create|new OS thread|newosproc).*(temporarily unavailable|errno=11)"
    r"|can(no|')t fork|unable to create (new )?native thread",
    "memory": r"cannot allocate memory",
    "filesystem": FILESYSTEM_FAILS + "|inotify",
    "addresses": r"no (more |free |available )*IP(s| addresses)? (are )?available|no (available|free) (IP|address)"
    r"|failed to assign an IP|range is full|(addresses|IPs|pools?|ranges?|subnet) (are |is |has been )?exhausted"
    r"|InsufficientFreeAddresses|not enough (free )?IPs|Assigned 0 out of|could not allocate IP|no more free"
    r"|NoAvailableAddress|failed to allocate (address|for range \d+: no)|pool is empty",
    "device": r"nvidia-container|\bnvml\b|CDI device|gathering device information|device plugin|healthy devices"
    r"|devices unavailable|Allocate failed due to (rpc error|.*device)|prepare dynamic resources",
    "network": r"(set ?up|destroy|tear ?down|remove|create) (pod )?network|network ?plugin|\bcni\b|plugin type="
    r"|network is not ready",
    "runtime": r"reserve (sandbox|container) name|name is reserved|is already in use by container|ttrpc|dial unix"
    r"|(containerd|crio|docker|dockershim)\.sock|Docker daemon|start shim|shim disconnected|sandbox image"
    r"|deadline exceeded|DeadlineExceeded|operation timeout|snapshot\b.*(not exist|not found|already exists)"
    r"|layer not known|runc did not terminate|(runc|crun)\\*\"?: executable|transport is closing"
    r"|error reading from server|create (pod )?sandbox.*OCI runtime",
}
_PATTERNS = {cause: re.compile(wording, re.I) for cause, wording in _WORDINGS.items()}
# A mount's own errors, such as a read-only export or a time-out, are the volume's. These are not.
_NO_STORAGE_TOOL = re.compile(
    r"/sbin/mount\.<type> helper|unknown filesystem type|iscsiadm.*(not found|no such file)|modprobe.*(rbd|nfs|ceph)"
    r"|dial unix \S*(csi|plugins)\S* connect",
    re.I,
)
_FULL_KUBELET_DISK = re.compile(r"(mkdir|write|open) /\S*kubelet/pods/\S+ (no space left|read-only file system)")
_CUT_OFF = re.compile(
    r"i/o timeout|no route to host|network is unreachable|host is unreachable|EHOSTUNREACH|ETIMEDOUT"
    rf"|connect(ion)? timed out|{LOOKUP_FAILED}",
    re.I,
)


@lru_cache(maxsize=4096)
def cause_in_error(message: str) -> str:
    """The cause of `node-failing-pods` that a kubelet's or runtime's error points at, if any."""
    message = message[:LONGEST_ERROR]
    if is_the_nodes_own(message):
        return _first_in(message, *_PATTERNS) or "runtime"
    return "" if is_the_pods_own(message) else _first_in(message, *_PATTERNS)


@lru_cache(maxsize=4096)
def is_the_nodes_own(message: str) -> bool:
    return innermost(message, NODE_WORDINGS) is not None


def is_the_pods_own(message: str) -> bool:
    return _THE_PODS_OWN.search(message[:LONGEST_ERROR]) is not None and not is_the_nodes_own(message)


def blames_network_plugin(message: str) -> bool:
    return bool(_first_in(message[:LONGEST_ERROR], "network"))


def cause_in_start_error(message: str) -> str:
    """A mount point that can't be made in a read-only volume is the mistake of the pod's author."""
    is_mounting = "mount" in message and "read-only file system" in message
    return "" if is_mounting else cause_in_error(message)


def cause_in_mount_error(message: str) -> str:
    if _NO_STORAGE_TOOL.search(message):
        return "storage-driver"
    return "filesystem" if _FULL_KUBELET_DISK.search(message) else ""


def hint_in_output(output: str) -> str:
    """What a program's or a probe's own words suggest. It is too little to blame a node, but can name its fault."""
    return _first_in(output, "pids", "memory", "filesystem") or ("network" if _CUT_OFF.search(output) else "")


def _first_in(message: str, *causes: str) -> str:
    return next((cause for cause in causes if _PATTERNS[cause].search(message)), "")
