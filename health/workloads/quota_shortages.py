"""What a ResourceQuota has run out of, and who lacks it."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from health.engine.context import Context, once_per_poll
from health.objects.meta import Ref
from health.objects.quota import ResourceQuota
from health.objects.service import Service
from health.objects.workloads import Workload
from health.pods.missing_references import needs_by_object
from health.text.parts import Text
from health.text.saying import quote, say
from health.util import lazy_re as re
from health.util.quantity import Amounts, amounts_of, format_amount
from health.workloads.long_running import long_running
from health.workloads.refusals import lacks_pods, refusals

_FIGURES = re.compile(r"requested: (\S+), used: (\S+), limited: (\S+)")
_KIND_COUNTED = {
    "services": "Service",
    "secrets": "Secret",
    "configmaps": "ConfigMap",
    "serviceaccounts": "ServiceAccount",
    "persistentvolumeclaims": "PersistentVolumeClaim",
    "storage": "PersistentVolumeClaim",
    **dict.fromkeys(("pods", "cpu", "memory", "ephemeral-storage"), "Pod"),
}


class Shortage(NamedTuple):
    """One resource of a quota, such as `requests.cpu`. The amounts are in the units of `health.util.quantity`."""

    name: str
    requested: int
    used: int
    hard: int

    def shown(self, amount: int) -> str:
        resource = resource_of(self.name)
        return format_amount("memory" if resource == "storage" else resource, amount)

    def described(self, quota: Ref) -> Text:
        used, hard = self.shown(self.used), self.shown(self.hard)
        return say("{name} ({used} of {hard} used)", name=quote(quota, self.name), used=used, hard=hard)


def resource_of(name: str) -> str:
    """`cpu` for a quota's `requests.cpu`, and `pods` for its `count/pods`."""
    return re.sub(r"^(count/|[\w.-]+\.storageclass\.storage\.k8s\.io/)?(requests\.|limits\.)?", "", name)


def _amount(name: str, quantity: str | float | None) -> int | None:
    return None if quantity is None else amounts_of({resource_of(name): quantity}).get(resource_of(name))


def shortages_in(said: str) -> list[Shortage]:
    """As they were when a pod was refused."""
    match = _FIGURES.search(said)
    if match is None:
        return []
    lists = [dict(re.findall(r"([^=,]+)=([^,]+)", part)) for part in match.groups()]
    return [Shortage(name, *(_amount(name, each.get(name)) or 0 for each in lists)) for name in lists[0]]


def as_it_stands(quota: ResourceQuota, name: str, requested: int = 0) -> Shortage | None:
    """None if the quota does not limit this resource."""
    hard, used = _amount(name, quota.status.hard.get(name)), _amount(name, quota.status.used.get(name))
    return None if hard is None else Shortage(name, requested, used or 0, hard)


def is_made_up_by(shortage: Shortage, requests: Amounts, limits: Amounts) -> bool:
    """Whether the refused pod would fit once pods with these totals are gone."""
    freed = (limits if shortage.name.startswith("limits.") else requests).get(resource_of(shortage.name), 0)
    return shortage.used - freed + shortage.requested <= shortage.hard


def used_up(quota: ResourceQuota) -> Iterator[tuple[Shortage, str]]:
    """Each resource with nothing left, and the kind of object that needs it."""
    for name in sorted(quota.status.hard):
        kind = _KIND_COUNTED.get(resource_of(name))
        if kind and (shortage := as_it_stands(quota, name)) and shortage.used >= shortage.hard:
            yield shortage, kind


def lacking(kind: str, namespace: str, context: Context) -> list[Ref]:
    """The workloads that lack an object of this kind, leaving out those whose pods are refused for a known reason."""
    if kind not in ("Pod", "Service"):
        return _lacking_references(context).get((kind, namespace), [])
    workloads = [each for each in _workloads(context).get(namespace, ()) if each.ref not in refusals(context)]
    if kind == "Pod":
        return [each.ref for each in workloads if each.available < each.desired and lacks_pods(each, context)]
    if not context.snapshot.knows(Service.kind):
        return []
    return [each.ref for each in workloads if _lacks_service(each, _selectors(context).get(namespace, []))]


def _lacks_service(workload: Workload, selectors: list[dict[str, str]]) -> bool:
    template = workload.spec.template
    if template is None or not workload.desired or not any(each.ports for each in template.spec.containers):
        return False
    return not any(selector.items() <= template.metadata.labels.items() for selector in selectors)


@once_per_poll
def _lacking_references(context: Context) -> dict[tuple[str, str], list[Ref]]:
    users: defaultdict[tuple[str, str], set[Ref]] = defaultdict(set)
    for absent, needs in needs_by_object(context).items():
        users[absent.kind, absent.namespace].update(need.workload for need in needs if not need.key)
    return {key: sorted(workloads) for key, workloads in users.items()}


@once_per_poll
def _workloads(context: Context) -> dict[str, list[Workload]]:
    by_namespace = defaultdict(list)
    for workload in long_running(context):
        by_namespace[workload.namespace].append(workload)
    return by_namespace


@once_per_poll
def _selectors(context: Context) -> dict[str, list[dict[str, str]]]:
    by_namespace = defaultdict(list)
    for service in context.snapshot.all(Service).values():
        if service.spec.selector:
            by_namespace[service.namespace].append(service.spec.selector)
    return by_namespace
