"""What can keep a finalizer on a pod although its controller works."""

from health.engine.commands import kubectl
from health.engine.context import Context, once_per_poll
from health.engine.troubles import Trouble, TroubleOf
from health.objects.control_plane import (
    MutatingWebhookConfiguration,
    Namespace,
    ValidatingWebhookConfiguration,
    Webhook,
)
from health.objects.meta import Ref
from health.objects.pod import Pod
from health.text.words import some_of


def webhooks_on_updates(pod: Pod, context: Context) -> list[str]:
    """Removing a finalizer is an update of the pod, which each of these can refuse or make invalid."""
    namespace = context.snapshot.all(Namespace).get(pod.namespace)
    return sorted(
        webhook.name
        for webhook in _pod_update_webhooks(context)
        if (not webhook.object_selector or webhook.object_selector.matches(pod.metadata.labels))
        and not (namespace and (only := webhook.namespace_selector) and not only.matches(namespace.metadata.labels))
    )


@once_per_poll
def _pod_update_webhooks(context: Context) -> list[Webhook]:
    return [
        webhook
        for kind in (MutatingWebhookConfiguration, ValidatingWebhookConfiguration)
        for configuration in context.snapshot.all(kind).values()
        for webhook in configuration.webhooks
        if any(
            {"UPDATE", "*"} & {*rule.operations} and {"pods", "*", "*/*"} & {*rule.resources} for rule in webhook.rules
        )
    ]


def webhook_roots(webhooks: list[str]) -> list[TroubleOf]:
    return [(Trouble.BLOCKS_REQUESTS, Ref("Webhook", "", name)) for name in webhooks]


def webhook_evidence(webhooks: list[str]) -> list[str]:
    line = f"Removing a finalizer is an update, which admission webhook {some_of(webhooks)} may refuse or spoil."
    return [line] if webhooks else []


def webhook_test(pod: Pod, webhooks: list[str], context: Context) -> list[str]:
    step = (
        f"First try the removal as a dry run, which changes nothing. If it fails, webhook {some_of(webhooks)} is in "
        "the way: make it skip updates of pods that are being deleted."
    )
    return [step, remove_finalizers(pod, context, "--dry-run=server")] if webhooks else []


def remove_finalizers(pod: Pod, context: Context, *options: str) -> str:
    patch = '{"metadata":{"finalizers":null}}'
    return kubectl(context, "patch", "pod", pod.name, "--type=merge", "-p", patch, *options, namespace=pod.namespace)
