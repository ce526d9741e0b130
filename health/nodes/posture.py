"""The settings of a node that matter to its pods, in words, so that nodes can be compared."""

from contextlib import suppress

from health.objects.node import Node, minor_version
from health.usage.readings import KubeletConfig, NodeReadings
from health.util.quantity import amount_of, format_amount

SETTINGS = ("Swap", "Default seccomp", "Unsafe sysctls", "Logs of one container", "cgroup", "User namespaces")


def swap_bytes(node: Node) -> int:
    return node.status.node_info.swap.capacity if node.status.node_info.swap else 0


def log_bytes(config: KubeletConfig) -> int:
    """The most that one container's logs may take. Zero if that is not known."""
    with suppress(ValueError):
        return amount_of("memory", config.container_log_max_size) * config.container_log_max_files
    return 0


def settings_of(node: Node, readings: NodeReadings | None, *, has_cgroup_v1: bool) -> list[str]:
    """One for each of `SETTINGS`. Empty is unknown."""
    config, usage = (readings.config, readings.usage) if readings else (None, None)
    swap = ""
    if size := swap_bytes(node):
        swap = format_amount("memory", size) + (f", {config.memory_swap.swap_behavior or 'NoSwap'}" if config else "")
    elif node.status.node_info.swap or (minor_version(node.status.node_info.kubelet_version) or 0) >= 33:
        swap = "none"
    handler = next((each for each in node.status.runtime_handlers if not each.name), None)
    return [
        swap,
        _on_or_off(config.seccomp_default if config else None),
        (", ".join(sorted(config.allowed_unsafe_sysctls)) or "none") if config else "",
        format_amount("memory", log_bytes(config)) if config and log_bytes(config) else "",
        # Only cgroup v2 has pressure stall figures.
        "v1" if has_cgroup_v1 else "v2" if usage and usage.stalls else "",
        _on_or_off(handler.features.user_namespaces if handler else None),
    ]


def _on_or_off(setting: bool | None) -> str:
    return "" if setting is None else "on" if setting else "off"
