"""Why a placeholder image was never replaced. Istio's gateways have `auto`, for its injector to fill in."""

from health.engine.commands import kubectl
from health.engine.context import Context
from health.objects.control_plane import MutatingWebhookConfiguration, Namespace, Webhook
from health.objects.pod import Pod
from health.pods.explanation import Explanation
from health.text.parts import NOTHING, Text
from health.text.saying import listed, quote, say
from health.util import lazy_re as re

_PLACEHOLDER = re.compile(r"(docker\.io/(library/)?)?auto(:latest)?")
_POD_LABEL, _NAMESPACE_LABEL, _REVISION_LABEL = "sidecar.istio.io/inject", "istio-injection", "istio.io/rev"
_THEN = say("Then delete the pod: an injector sees a pod only as it is created, so this one will never start.")


def is_placeholder(image: str) -> bool:
    return _PLACEHOLDER.fullmatch(image) is not None


def not_injected(pod: Pod, context: Context) -> Explanation:
    reason, step = _reason(pod, context)
    why = say("that is a placeholder, which no injector has replaced{reason}", reason=reason and say(", as ") + reason)
    return Explanation("not-injected", why, [step, _THEN, kubectl(context, "get", "mutatingwebhookconfigurations")])


def _reason(pod: Pod, context: Context) -> tuple[Text, Text]:
    """A clause, empty if the objects don't show why, and the step to take."""
    snapshot, labels = context.snapshot, pod.metadata.labels
    namespace = snapshot.all(Namespace).get(pod.namespace)
    if labels.get(_POD_LABEL) == "false":
        label = quote(pod, f"{_POD_LABEL}=false")
        return say("the pod has the label {label}", label=label), say("Set that label to `true` in its pod template.")
    if namespace and namespace.metadata.labels.get(_NAMESPACE_LABEL) == "disabled":
        label = quote(namespace, f"{_NAMESPACE_LABEL}=disabled")
        return say("{namespace:namespace} has the label {label}", namespace=namespace, label=label), say(
            "That label turns injection off whatever a pod asks for. Remove it, or run this in another namespace."
        )
    if pod.spec.host_network:
        return say("injection skips pods with hostNetwork"), say("Drop hostNetwork, or name the proxy's real image.")
    if pod.namespace in ("kube-system", "kube-public"):
        return say("Istio injects nothing in that namespace"), say("Run this in another namespace.")
    injectors = [
        (configuration, webhook)
        for configuration in snapshot.all(MutatingWebhookConfiguration).values()
        for webhook in configuration.webhooks
        if "sidecar-injector" in webhook.name or "istio" in webhook.name
    ]
    if not injectors and snapshot.knows(MutatingWebhookConfiguration.kind):
        return say("no injector's webhook is installed"), say("Install the injector first. For Istio, that is istiod.")
    if injectors and namespace and not any(_selects(webhook, pod, namespace) for _, webhook in injectors):
        names = listed({configuration.ref for configuration, _ in injectors}, 2)
        return say("no webhook of {names} selects the pod", names=names), say(
            "Compare the selectors of those webhooks with the labels of the pod ({on_pod}) and of its namespace "
            "({on_namespace}, {revision}), and correct the labels.",
            on_pod=_POD_LABEL,
            on_namespace=_NAMESPACE_LABEL,
            revision=_REVISION_LABEL,
        )
    return NOTHING, say("Check that the injector runs and selects this pod. The pod may be older than the injector.")


def _selects(webhook: Webhook, pod: Pod, namespace: Namespace) -> bool:
    pairs = ((webhook.namespace_selector, namespace), (webhook.object_selector, pod))
    return all(selector is None or selector.matches(obj.metadata.labels) for selector, obj in pairs)
