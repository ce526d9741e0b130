"""What can keep a finalizer on a pod although its controller works."""

from health.engine.commands import kubectl
from health.engine.context import Context, once_per_poll
from health.objects.control_plane import (
    MutatingWebhookConfiguration,
    Namespace,
    ValidatingWebhookConfiguration,
    Webhook,
)
from health.objects.meta import Ref
from health.objects.pod import Pod
from health.text.parts import Text
from health.text.saying import listed, say


def webhooks_on_updates(pod: Pod, context: Context) -> list[Ref]:
    """Removing a finalizer is an update of the pod, which each of these can refuse or make invalid."""
    namespace = context.snapshot.all(Namespace).get(pod.namespace)
    return sorted(
        Ref("Webhook", "", webhook.name)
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


def webhook_evidence(webhooks: list[Ref]) -> Text:
    names = listed(webhooks)
    return names and say(
        "Removing a finalizer is an update, which admission webhook {it} may refuse or spoil.", it=names
    )


def finalizer_steps(pod: Pod, webhooks: list[Ref], action: Text, context: Context) -> list[Text]:
    caution = say("Only if that controller is gone for good, remove the finalizers. Their clean-up is then skipped.")
    steps = [action, caution, _remove_finalizers(pod, context)]
    if not webhooks:
        return steps
    test = say(
        "First try the removal as a dry run, which changes nothing. If it fails, webhook {names} is in the way: make "
        "it skip updates of pods that are being deleted.",
        names=listed(webhooks),
    )
    return [test, _remove_finalizers(pod, context, "--dry-run=server"), *steps]


def _remove_finalizers(pod: Pod, context: Context, *options: str) -> Text:
    patch = '{"metadata":{"finalizers":null}}'
    return kubectl(context, "patch", "pod", pod.name, "--type=merge", "-p", patch, *options, namespace=pod.namespace)
