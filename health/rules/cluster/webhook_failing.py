"""`webhook-failing`."""

import re
from typing import ClassVar, NamedTuple

from health.engine.commands import kubectl
from health.engine.context import Context
from health.engine.rule import Cause, Rule, Verdict
from health.engine.troubles import POD_TROUBLES, Layer, Trouble, TroubleOf, shown
from health.facts import Facts
from health.findings import Finding
from health.objects.control_plane import MutatingWebhookConfiguration, ValidatingWebhookConfiguration, Webhook
from health.objects.meta import Ref
from health.objects.pod import Pod
from health.objects.service import Service
from health.pods.displacement import alarms_on
from health.pods.status import on_silent_node
from health.state.snapshot import OTHER_PODS
from health.text.shortening import shortened
from health.text.words import count_of, format_time
from health.workloads.pod_findings import keys_of, pods_of, troubles_of
from health.workloads.refusals import RETRY, RefusalThresholds, refusals, refusals_by_culprit, workloads_named
from health.workloads.selector_misses import idle_workloads


class _Thresholds(RefusalThresholds, frozen=True):
    rule: ClassVar[str] = "webhook-failing"


_SEVERITY = "info; warning once it lasts"
_CAUSES = {
    "tls": Cause(
        _SEVERITY,
        "The API server does not accept its certificate.",
        "Renew its certificate if that has expired. It must name the Service, and match the configuration's caBundle.",
    ),
    "timeout": Cause(
        _SEVERITY,
        "It does not answer in time.",
        "Check that no firewall or NetworkPolicy keeps the API server from its port, and that it is not overloaded.",
    ),
    "unreachable": Cause(
        _SEVERITY,
        "Its Service or its pods are missing, the connection fails, or it answers with an error.",
        "Check that it listens on the port that is called, and that the API server has a route to it.",
    ),
}
_TLS = re.compile(r"x509|tls: |HTTP response to HTTPS|root certificates|as PEM")
_TIMEOUT = re.compile(r"deadline exceeded|Client\.Timeout|i/o timeout|handshake timeout|timed out|Timeout: ")
_EFFECTS = {"tls": "fails its TLS check", "timeout": "does not answer in time", "unreachable": "can't be called"}
_SERVICE_HOST = re.compile(r"https://([\w-]+)\.([\w-]+)\.svc\b")
_CONFIGURATIONS = (ValidatingWebhookConfiguration, MutatingWebhookConfiguration)


class _Backend(NamedTuple):
    """What is known of the pods behind a webhook."""

    # As a clause. Empty if nothing is wrong with them, or nothing is known.
    fault: str = ""
    steps: tuple[str, ...] = ()
    roots: tuple[TroubleOf, ...] = ()
    evidence: tuple[str, ...] = ()


def _judge(subject: Ref, context: Context) -> Verdict:
    refused = refusals_by_culprit(context)[subject]
    since, said = refused[0].since, refused[-1].reason.said
    cause = "tls" if _TLS.search(said) else "timeout" if _TIMEOUT.search(said) else "unreachable"
    configuration, webhook = _configured(subject.name, context)
    service = _service_of(webhook, said)
    # A certificate was shown, so some pod has answered.
    backend = _backend(subject, service, said, context) if service and cause != "tls" else _Backend()
    evidence = [f"Failing since {format_time(since)}: {shortened(said, 600)}", *backend.evidence]
    steps = list(backend.steps or [_CAUSES[cause].action, *_to_see_pods(service, context)])
    if service:
        evidence.append(f"It is served by Service {service.key}.")
    if configuration:
        evidence.append(f"It is set up in {configuration.kind} {configuration.name}.")
        steps += [
            "If pods can't wait, set its failurePolicy to Ignore until it is mended. Pods then get in without its "
            "checks or changes. If it was uninstalled, remove it here:",
            kubectl(context, "edit", configuration.kind.lower(), configuration.name),
        ]
    elif all(context.snapshot.knows(each.kind) for each in _CONFIGURATIONS):
        evidence.append("No configuration has it any more, so the next try should pass.")
    return Verdict(
        cause=cause,
        severity=context.thresholds(_Thresholds).severity(subject, since, context),
        since=since,
        summary=f"Webhook {subject.name} {_EFFECTS[cause]}, so no pod can be created for "
        + workloads_named([each.ref for each in refused])
        + (f": {backend.fault}" if backend.fault else ""),
        evidence=evidence,
        remedy=[*steps, RETRY],
        explained_by=shown(backend.roots),
        # Webhooks with one Service are one incident.
        facts=Facts(group_key=service.key if service else subject.name),
    )


def _configured(name: str, context: Context) -> tuple[Ref | None, Webhook | None]:
    for kind in _CONFIGURATIONS:
        for configuration in context.snapshot.all(kind).values():
            if webhook := next((each for each in configuration.webhooks if each.name == name), None):
                return configuration.ref, webhook
    return None, None


def _service_of(webhook: Webhook | None, said: str) -> Ref | None:
    if webhook and (service := webhook.client_config.service):
        return Ref("Service", service.namespace, service.name)
    host = _SERVICE_HOST.search(said)
    return Ref("Service", host[2], host[1]) if host else None


def _to_see_pods(service: Ref | None, context: Context) -> list[str]:
    return [kubectl(context, "get", "service,pods", "-o", "wide", namespace=service.namespace)] if service else []


def _backend(subject: Ref, named: Ref, said: str, context: Context) -> _Backend:
    snapshot, look = context.snapshot, _to_see_pods(named, context)
    service = snapshot.all(Service).get(named.key)
    is_known = snapshot.knows(Service.kind) and snapshot.knows(OTHER_PODS)
    if service is None and (is_known or f'service "{named.name}" not found' in said):
        return _Backend(f"its Service {named.key} does not exist", ("Install it again, if it is still wanted.", *look))
    if service is None:
        # Without Services, a Deployment of the same name is the best guide.
        owners = [Ref("Deployment", named.namespace, named.name)]
        pods = [pod for pod in pods_of(owners[0], context) if not pod.is_finished]
        if not pods:
            return _Backend()
    elif service.spec.selector and snapshot.knows("Pod"):
        pods = list(snapshot.service_index.selected(service.namespace, service.spec.selector))
        owners = [workload.ref for workload in idle_workloads(service, context)]
    else:
        return _Backend()
    if well := [pod for pod in pods if _is_well(pod, context)]:
        return _Backend(evidence=(f"Behind it, {len(well)} of {count_of(len(pods), 'pod')} Ready.",))
    troubles = [each for each in troubles_of(pods, context) if each.severity.is_alarm]
    silent = alarms_on([pod.node for pod in pods if on_silent_node(pod, context)], context, [Trouble.KUBELET_AWAY])
    refused = [each for owner in owners if (each := refusals(context).get(owner))]
    roots = [
        *silent,
        *keys_of(troubles),
        *((Trouble.CANNOT_CREATE_PODS, r.ref) for r in refused if r.reason.culprit != subject),
    ]
    step = f"Get a Ready pod behind Service {named.key}. Its workload may be missing, or its selector wrong."
    if any(each.reason.culprit == subject for each in refused):
        step = "It blocks its own pods, so it can't recover until it is bypassed, or skips its own namespace."
    elif pods:
        step = f"Mend pod {troubles[0].name if troubles else min(pod.name for pod in pods)}, which serves it."
    elif stopped := [each for each in (idle_workloads(service, context) if service else ()) if not each.desired]:
        step = f"{stopped[0].kind} {stopped[0].key}, which serves it, is scaled to zero. Scale it up."
    fault = f"its Service {named.key} has no {'healthy pod' if pods else 'pod'}"
    return _Backend(fault, (step, *look), tuple(roots), tuple(f"{each.summary}." for each in troubles[:1]))


def _is_well(pod: Pod, context: Context) -> bool:
    """A crash-looping pod is Ready for a moment after each restart."""
    is_failing = any(each.severity.is_alarm for each in troubles_of([pod], context))
    return pod.is_ready and not (pod.is_terminating or is_failing or on_silent_node(pod, context))


def _explains(finding: Finding, context: Context) -> list[TroubleOf]:
    explained: list[TroubleOf] = [
        (Trouble.CANNOT_CREATE_PODS, r.ref) for r in refusals_by_culprit(context).get(finding.ref, ())
    ]
    namespace, _, name = finding.facts.group_key.rpartition("/")
    return [*explained, (Trouble.NO_ENDPOINTS, Ref("Service", namespace, name))]


WEBHOOK_FAILING = Rule[Ref](
    id=_Thresholds.rule,
    applies_to="Webhook",
    when="Pods can't be created, because the API server's calls to an admission webhook fail. That is a service which "
    "checks or changes each new pod. If none of its own pods is healthy, their finding is its root. A webhook that "
    "answers and denies a pod is reported by `pods-refused` alone.",
    causes=_CAUSES,
    thresholds=_Thresholds,
    needs=(),
    candidates=lambda context: [culprit for culprit in refusals_by_culprit(context) if culprit.kind == "Webhook"],
    judge=_judge,
    reports=Trouble.BLOCKS_REQUESTS,
    after=(*POD_TROUBLES, Trouble.KUBELET_AWAY),
    explains=_explains,
    layer=Layer.SHARED_SERVICE,
)
