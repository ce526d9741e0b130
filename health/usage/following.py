"""Carry a node's trails, forecasts and peaks from one reading to the next."""

from collections.abc import Iterator, Mapping
from functools import partial
from operator import itemgetter

from msgspec.structs import replace

from health.objects.node import Node
from health.objects.pod import Pod
from health.state.snapshot import Snapshot
from health.usage.limits import IMAGE_DISK, Level, node_levels
from health.usage.readings import NodeReadings, NodeUsage
from health.usage.trends import Forecast, Trail, extended, forecast
from health.util.quantity import amounts_of

_DAY = 86400
_KEPT_SECONDS = 2 * _DAY
_SHORTEST_TREND_SECONDS = 240
# A forecast outlasts a few odd readings, and the time that the kubelet takes to notice that it came true.
_GRACE_SECONDS = 180
_MISSED_SECONDS = 600
_PEAK_DAYS = 7
PRESSURES = {"memory": "MemoryPressure", "disk": "DiskPressure", "inodes": "DiskPressure", IMAGE_DISK: "DiskPressure"}
IMAGES = "images"
CLAIM_SPACE, CLAIM_INODES = "claim-space", "claim-inodes"


def followed(name: str, before: NodeReadings | None, new: NodeReadings, snapshot: Snapshot) -> NodeReadings:
    """Trails and forecasts are keyed by a node's resource, `<resource> <pod or claim>` or `<pod>/<container>`."""
    before, node, usage = before or NodeReadings(), snapshot.nodes.get(name), new.usage
    new = replace(new, skipped=before.skipped)
    if usage is None or usage.at is None or usage is before.usage:
        return replace(new, trails=before.trails, forecasts=before.forecasts, peaks=before.peaks)
    now, levels = int(usage.at.timestamp()), node_levels(node, new) if node else {}
    # A reading can lack a figure now and then.
    trails = {key: trail for key, trail in before.trails.items() if now - trail.points[-1][0] <= _MISSED_SECONDS}
    found: dict[str, Forecast | None] = dict.fromkeys(before.forecasts.keys() & trails.keys())
    for key, run, level in _containers(usage, snapshot):
        trails[key] = extended(before.trails.get(key), run, *level, _KEPT_SECONDS)
        found[key] = forecast(trails[key], level.limit, _SHORTEST_TREND_SECONDS)
    leaks = [each for each in found.values() if each]
    for key, level in _claims(usage, now):
        trails[key] = extended(before.trails.get(key), "", *level, _KEPT_SECONDS)
        found[key] = forecast(trails[key], level.limit, _SHORTEST_TREND_SECONDS)
    for resource, level in levels.items():
        run = _since_pressure(node, resource)
        trails[resource] = extended(before.trails.get(resource), run, *level, _KEPT_SECONDS)
        for key, used in filter(itemgetter(1), _users(usage, resource)):
            if key in before.trails or 100 * used >= level.limit:
                trails[key] = extended(before.trails.get(key), "", now, used, level.limit, _KEPT_SECONDS)
        is_real = partial(_will_go_on, resource, trails, leaks, usage, snapshot)
        found[resource] = forecast(trails[resource], level.limit, _SHORTEST_TREND_SECONDS, is_real)
    forecasts = {
        key: settled
        for key, fresh in found.items()
        if (settled := _settled(before.forecasts.get(key), fresh, trails[key], now))
    }
    return replace(new, trails=trails, forecasts=forecasts, peaks=_with_peaks(before.peaks, usage, levels, now))


def _containers(usage: NodeUsage, snapshot: Snapshot) -> Iterator[tuple[str, str, Level]]:
    for key, (at, used) in usage.containers.items():
        pod_key, _, name = key.rpartition("/")
        if (pod := snapshot.pods.get(pod_key)) and (limit := memory_limit_of(pod, name)):
            started = next((each.running_since for each in pod.all_statuses if each.name == name), None)
            if started and (run := int(started.timestamp())) <= at:
                # Files in memory can't be dropped, and count only in the working set.
                has_tmpfs = len(pod.spec.containers) == 1 and any(each.is_in_memory for each in pod.spec.volumes)
                whole = usage.pods[pod_key].memory_bytes if has_tmpfs and pod_key in usage.pods else None
                yield key, str(run), Level(at, whole or used, limit)


def _claims(usage: NodeUsage, now: int) -> Iterator[tuple[str, Level]]:
    """A folder on the node's own disk is left to the node's forecast."""
    for key, fill in usage.claims.items():
        if not fill.is_nodes_disk:
            yield f"{CLAIM_SPACE} {key}", Level(now, fill.used_bytes, fill.capacity_bytes)
            if fill.inodes > 0:
                yield f"{CLAIM_INODES} {key}", Level(now, fill.used_inodes, fill.inodes)


def memory_limit_of(pod: Pod, container: str) -> int:
    return amounts_of(pod.container(container).resources.limits).get("memory", 0)


def _since_pressure(node: Node | None, resource: str) -> str:
    """What an eviction freed did not come down by itself, so each one starts a new trail."""
    condition = node.condition(PRESSURES[resource]) if node else None
    return str(condition.last_transition_time) if condition else ""


def _users(usage: NodeUsage, resource: str) -> Iterator[tuple[str, int]]:
    if resource == "memory":
        yield from ((f"memory {pod}", used.memory_bytes or 0) for pod, used in usage.pods.items())
    else:
        yield from ((f"{resource} {pod}", used[resource == "inodes"]) for pod, used in usage.pod_disks.items())
    if resource == "disk" and usage.disk and usage.disk.holds_images:
        yield IMAGES, usage.disk.image_bytes


def _will_go_on(
    resource: str,
    trails: Mapping[str, Trail],
    leaks: list[Forecast],
    usage: NodeUsage,
    snapshot: Snapshot,
    found: Forecast,
) -> bool:
    """The kubelet deletes old images, the scheduler stops adding pods, and a container is killed at its own limit."""
    began = found.start[0]
    if resource != "memory":
        return resource != "disk" or IMAGES not in trails or 2 * trails[IMAGES].rise_since(began) < found.rise
    arrivals = sum(
        used.memory_bytes or 0
        for key, used in usage.pods.items()
        if (pod := snapshot.pods.get(key)) and pod.status.start_time and pod.status.start_time.timestamp() > began
    )
    capped = sum(leak.rise for leak in leaks if leak.at < found.at)
    return 2 * (arrivals + capped) < found.rise


def _settled(earlier: Forecast | None, fresh: Forecast | None, trail: Trail, now: int) -> Forecast | None:
    """The earlier one stands while it is about right, since each change of a finding's text is stored."""
    if earlier is None:
        return fresh
    if fresh:
        is_alike = abs(fresh.at - earlier.at) <= max(20, (fresh.at - now) / 10)
        return replace(earlier, confirmed_at=now) if is_alike else fresh
    is_still_high = trail.points[0][0] <= earlier.end[0] and trail.value >= earlier.end[1] - earlier.rise / 4
    patience = max(_GRACE_SECONDS, (earlier.end[0] - earlier.start[0]) / 8)
    return earlier if is_still_high and now - max(earlier.confirmed_at, earlier.end[0]) <= patience else None


def _with_peaks(
    peaks: Mapping[str, dict[int, int]], usage: NodeUsage, levels: Mapping[str, Level], now: int
) -> dict[str, dict[int, int]]:
    figures = {resource: 1000 * level.used // level.limit for resource, level in levels.items()}
    system = {"system_memory": usage.system.memory_bytes, "system_cpu": usage.system.cpu_millicores}
    today = now // _DAY
    kept = {name: {day: peak for day, peak in days.items() if today - day < _PEAK_DAYS} for name, days in peaks.items()}
    for name, value in (figures | system).items():
        if value is not None:
            days = kept.setdefault(name, {})
            days[today] = max(days.get(today, 0), value)
    return {name: days for name, days in kept.items() if days}
