"""What stands between a controller and its pods: namespaces, admission webhooks, and the controllers' own Leases."""

from typing import ClassVar

from health.objects.index import Subset
from health.objects.meta import Condition, Fields, KubeObject, LabelSelector
from health.objects.node import Lease
from health.objects.pod import NamedEntry
from health.objects.spec import KindSpec


class NamespaceSpec(Fields, frozen=True):
    finalizers: tuple[str, ...] = ()


class NamespaceStatus(Fields, frozen=True):
    # It has none until it is deleted. Each is True while something keeps it.
    conditions: tuple[Condition, ...] = ()


class Namespace(KubeObject, frozen=True):
    kind: ClassVar[str] = "Namespace"
    spec: NamespaceSpec = NamespaceSpec()
    status: NamespaceStatus = NamespaceStatus()

    def trouble(self, *condition_types: str) -> Condition | None:
        return next((each for each in self.status.conditions if each.is_true and each.type in condition_types), None)


class ServiceReference(Fields, frozen=True):
    namespace: str = ""
    name: str = ""


class WebhookClient(Fields, frozen=True):
    # None for a webhook that is called by URL, which is not kept: it may hold a credential.
    service: ServiceReference | None = None


class WebhookRule(Fields, frozen=True):
    operations: tuple[str, ...] = ()
    api_groups: tuple[str, ...] = ("",)
    resources: tuple[str, ...] = ()
    scope: str = "*"


class Webhook(Fields, frozen=True):
    name: str = ""
    client_config: WebhookClient = WebhookClient()
    rules: tuple[WebhookRule, ...] = ()
    namespace_selector: LabelSelector | None = None
    object_selector: LabelSelector | None = None
    failure_policy: str = "Fail"
    match_conditions: tuple[NamedEntry, ...] = ()


class WebhookConfiguration(KubeObject, frozen=True):
    webhooks: tuple[Webhook, ...] = ()


class ValidatingWebhookConfiguration(WebhookConfiguration, frozen=True):
    kind: ClassVar[str] = "ValidatingWebhookConfiguration"


class MutatingWebhookConfiguration(WebhookConfiguration, frozen=True):
    kind: ClassVar[str] = "MutatingWebhookConfiguration"


class LeaderLease(Lease, frozen=True):
    """The scheduler and the controller manager each renew one for as long as they work."""

    kind: ClassVar[str] = "LeaderLease"


TERMINATING_NAMESPACES = Subset(Namespace, where=lambda namespace: namespace.is_terminating)

NAMESPACE = KindSpec(
    Namespace,
    "v1",
    "namespaces",
    namespaced=False,
    without="a namespace's labels, such as its Pod Security level, were not known",
)
VALIDATING_WEBHOOKS, MUTATING_WEBHOOKS = (
    KindSpec(
        configuration,
        "admissionregistration.k8s.io/v1",
        f"{configuration.kind.lower()}s",
        namespaced=False,
        without="a failing webhook was known only from its errors",
    )
    for configuration in (ValidatingWebhookConfiguration, MutatingWebhookConfiguration)
)
LEADER_LEASE = KindSpec(
    LeaderLease,
    "coordination.k8s.io/v1",
    "leases",
    only_in="kube-system",
    served_as="Lease",
    without="a stalled scheduler was known only from waiting pods",
    watched=False,
)
