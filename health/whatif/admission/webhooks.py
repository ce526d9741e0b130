"""The admission webhooks that a new pod, or an eviction, must pass. What they would answer is never known."""

from collections.abc import Collection, Iterator, Mapping
from datetime import datetime
from typing import NamedTuple

from health.engine.troubles import Trouble
from health.objects.control_plane import MutatingWebhookConfiguration, ValidatingWebhookConfiguration, Webhook
from health.objects.meta import Ref
from health.objects.service import Service
from health.state.snapshot import Snapshot

CONFIGURATIONS = (MutatingWebhookConfiguration, ValidatingWebhookConfiguration)
# The resources in a rule that stand for each request.
NEW_PODS = frozenset({"pods", "pods/*", "*", "*/*"})
EVICTIONS = frozenset({"pods/eviction", "pods/*", "*/eviction", "*/*"})


class PodWebhook(NamedTuple):
    """One that is called when pods are created, or evicted."""

    webhook: Webhook
    is_mutating: bool
    since: datetime | None

    @property
    def service(self) -> Ref | None:
        named = self.webhook.client_config.service
        return Ref(Service.kind, named.namespace, named.name) if named else None

    def called(self, *, by_name: bool) -> str:
        return f"the admission webhook {self.webhook.name}" if by_name else "an admission webhook"

    def sees(self, labels: Mapping[str, str], namespace_labels: Mapping[str, str]) -> bool:
        selectors = ((self.webhook.object_selector, labels), (self.webhook.namespace_selector, namespace_labels))
        return all(selector is None or selector.matches(some) for selector, some in selectors)


def pod_webhooks(snapshot: Snapshot, resources: frozenset[str] = NEW_PODS) -> Iterator[PodWebhook]:
    for kind in CONFIGURATIONS:
        for _, configuration in sorted(snapshot.all(kind).items()):
            for webhook in (each for each in configuration.webhooks if _takes(each, resources)):
                yield PodWebhook(
                    webhook, kind is MutatingWebhookConfiguration, configuration.metadata.creation_timestamp
                )


def _takes(webhook: Webhook, resources: frozenset[str]) -> bool:
    return any(
        {"CREATE", "*"} & {*rule.operations}
        and {"", "*"} & {*rule.api_groups}
        and resources & {*rule.resources}
        and rule.scope != "Cluster"
        for rule in webhook.rules
    )


class Fault(NamedTuple):
    # Follows the webhook's name.
    what: str
    is_sure: bool


def fault_of(hook: PodWebhook, snapshot: Snapshot, going: Collection[str]) -> Fault | None:
    """Why calls to it fail, or may once these nodes are gone, if that keeps pods out."""
    if hook.webhook.failure_policy == "Ignore":
        return None
    # They may exempt any pod.
    is_sure = not hook.webhook.match_conditions
    failing = {each.name for each in snapshot.open_findings.values() if each.trouble is Trouble.BLOCKS_REQUESTS}
    if hook.webhook.name in failing:
        return Fault("is failing", is_sure)
    if hook.service is None or not snapshot.knows(Service.kind):
        return None
    service = snapshot.all(Service).get(hook.service.key)
    if service is None:
        return Fault("has no Service", is_sure)
    if not service.spec.selector:
        return None
    pods = snapshot.service_index.selected(service.namespace, service.spec.selector)
    nodes = {pod.node for pod in pods if pod.is_serving}
    if not nodes:
        return Fault("has no Ready pod", is_sure)
    return None if nodes.difference(going) else Fault("has no Ready pod on another node", is_sure=False)
