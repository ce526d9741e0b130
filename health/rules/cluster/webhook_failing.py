"""`webhook-failing`."""

from collections.abc import Sequence
from typing import ClassVar, NamedTuple

from health.engine.commands import edit, kubectl
from health.engine.context import Context
from health.engine.rule import Cause, Rule, Verdict
from health.engine.troubles import POD_TROUBLES, Layer, Trouble, TroubleOf, shown
from health.facts import Facts
from health.findings import Finding
from health.objects.control_plane import MutatingWebhookConfiguration, ValidatingWebhookConfiguration, Webhook
from health.objects.meta import Ref
from health.objects.service import Service
from health.pods.displacement import alarms_on
from health.pods.status import on_silent_node
from health.state.snapshot import OTHER_PODS
from health.text.parts import NOTHING, Text
from health.text.saying import as_sentence, listed, say, with_aside
from health.text.words import count_of
from health.util import lazy_re as re
from health.workloads.backends import behind, is_well
from health.workloads.pod_findings import findings_on, summaries_of, troubles_in
from health.workloads.refusals import RETRY, Refusal, RefusalThresholds, refusals, refusals_by_culprit, workloads_named


class _Thresholds(RefusalThresholds, frozen=True):
    rule: ClassVar[str] = "webhook-failing"


_CAUSES = {
    "tls": Cause(
        "The API server does not accept its certificate.",
        "Renew its certificate if that has expired. It must name the Service, and match the configuration's caBundle.",
        title="webhook failing its TLS check",
    ),
    "timeout": Cause(
        "It does not answer in time.",
        "Check that no firewall or NetworkPolicy keeps the API server from its port, and that it is not overloaded.",
        title="webhook timing out",
    ),
    "unreachable": Cause(
        "Its Service or its pods are missing, the connection fails, or it answers with an error.",
        "Check that it listens on the port that is called, and that the API server has a route to it.",
        title="webhook calls failing",
    ),
}
_TLS = re.compile(r"x509|tls: |HTTP response to HTTPS|root certificates|as PEM")
_TIMEOUT = re.compile(r"deadline exceeded|Client\.Timeout|i/o timeout|handshake timeout|timed out|Timeout: ")
_EFFECTS = {"tls": "fails its TLS check", "timeout": "does not answer in time", "unreachable": "can't be called"}
_SERVICE_HOST = re.compile(r"https://([\w-]+)\.([\w-]+)\.svc\b")
_CONFIGURATIONS = (ValidatingWebhookConfiguration, MutatingWebhookConfiguration)
_BYPASS = say(
    "If pods can't wait, set its failurePolicy to Ignore until it is mended. Pods then get in without its checks or "
    "changes. If it was uninstalled, remove it here:"
)


class _Backend(NamedTuple):
    """What is known of the pods behind a webhook."""

    # Follows the Service's name. Empty if nothing is wrong with them, or nothing is known.
    fault: str = ""
    step: Text = NOTHING
    roots: Sequence[TroubleOf] = ()
    evidence: Sequence[Text] = ()


def _judge(subject: Ref, context: Context) -> Verdict:
    refused = refusals_by_culprit(context)[subject]
    since, reason = refused[0].since, refused[-1].reason
    cause = "tls" if _TLS.search(reason.said) else "timeout" if _TIMEOUT.search(reason.said) else "unreachable"
    configuration, webhook = _configured(subject.name, context)
    service = _service_of(webhook, refused)
    # A certificate was shown, so some pod has answered.
    backend = _backend(subject, service, reason.said, context) if service and cause != "tls" else _Backend()
    whom = workloads_named([each.ref for each in refused])
    summary = say(
        "{it:kind} {fails}, so no pod can be created for {whom}", it=subject, fails=_EFFECTS[cause], whom=whom
    )
    evidence = [say("Failing since {since}: {error}", since=since, error=reason.quoted(600)), *backend.evidence]
    steps = [backend.step or _CAUSES[cause].step]
    if service:
        if backend.fault:
            summary += say(": {service:its Service} {fault}", service=service, fault=backend.fault)
        else:
            summary += say("; it is served by {service:kind}", service=service)
        evidence.insert(0, _served_by(service, context))
        steps.append(kubectl(context, "get", "service,pods", "-o", "wide", namespace=service.namespace))
    if configuration:
        evidence.append(say("It is set up in {configuration:kind}.", configuration=configuration))
        steps += [_BYPASS, edit(configuration, context)]
    elif all(context.snapshot.knows(each.kind) for each in _CONFIGURATIONS):
        evidence.append(say("No configuration has it any more, so the next try should pass."))
    return Verdict(
        cause=cause,
        severity=context.thresholds(_Thresholds).severity(subject, since, context),
        since=since,
        summary=summary,
        evidence=evidence,
        remedy=[*steps, RETRY],
        explained_by=shown(backend.roots),
        backed_by=service.namespace if service else "",
        # Webhooks with one Service are one incident.
        facts=Facts(group_key=service.key if service else subject.name),
    )


def _configured(name: str, context: Context) -> tuple[Ref | None, Webhook | None]:
    for kind in _CONFIGURATIONS:
        for configuration in context.snapshot.all(kind).values():
            if webhook := next((each for each in configuration.webhooks if each.name == name), None):
                return configuration.ref, webhook
    return None, None


def _service_of(webhook: Webhook | None, refused: list[Refusal]) -> Ref | None:
    if webhook and (service := webhook.client_config.service):
        return Ref("Service", service.namespace, service.name)
    host = next(filter(None, (_SERVICE_HOST.search(each.reason.said) for each in reversed(refused))), None)
    return Ref("Service", host[2], host[1]) if host else None


def _served_by(service: Ref, context: Context) -> Text:
    """It names what the Service's own team must look at."""
    pods, idle = behind(service, context) or ([], [])
    owners = {context.snapshot.top_owner(pod) or pod.ref for pod in pods} or {each.ref for each in idle}
    served = say("It is served by {service:kind}", service=service)
    return as_sentence(with_aside(served, listed(owners, 3, named="kind")))


def _backend(subject: Ref, named: Ref, said: str, context: Context) -> _Backend:
    snapshot = context.snapshot
    is_known = snapshot.knows(Service.kind) and snapshot.knows(OTHER_PODS)
    is_unread = named.key not in snapshot.all(Service)
    if is_unread and (is_known or f'service "{named.name}" not found' in said):
        return _Backend("does not exist", say("Install it again, if it is still wanted."))
    if (known := behind(named, context)) is None:
        return _Backend()
    pods, idle = known
    owners = [named._replace(kind="Deployment")] if is_unread else [workload.ref for workload in idle]
    if well := [pod for pod in pods if is_well(pod, context)]:
        return _Backend(evidence=[say("Behind it, {n} of {all} Ready.", n=len(well), all=count_of(len(pods), "pod"))])
    findings = [each for each in findings_on(pods, context) if each.severity.is_alarm]
    silent = alarms_on([pod.node for pod in pods if on_silent_node(pod, context)], context, [Trouble.KUBELET_AWAY])
    refused = [each for owner in owners if (each := refusals(context).get(owner))]
    roots = [
        *silent,
        *troubles_in(findings),
        *((Trouble.CANNOT_CREATE_PODS, r.ref) for r in refused if r.reason.culprit != subject),
    ]
    step = say("Get a Ready pod behind {it:kind}. Its workload may be missing, or its selector wrong.", it=named)
    if any(each.reason.culprit == subject for each in refused):
        step = say("It blocks its own pods, so it can't recover until it is bypassed, or skips its own namespace.")
    elif pods:
        first = findings[0].ref if findings else min(pod.ref for pod in pods)
        step = say("Mend {pod:pod name}, which serves it.", pod=first)
    elif stopped := [each for each in idle if not each.desired]:
        step = say("{workload:kind}, which serves it, is scaled to zero. Scale it up.", workload=stopped[0])
    return _Backend("has no healthy pod" if pods else "has no pod", step, roots, summaries_of(findings[:1]))


def _explains(finding: Finding, context: Context) -> list[TroubleOf]:
    explained: list[TroubleOf] = [
        (Trouble.CANNOT_CREATE_PODS, r.ref) for r in refusals_by_culprit(context).get(finding.ref, ())
    ]
    namespace, _, name = finding.facts.group_key.rpartition("/")
    return [*explained, (Trouble.NO_ENDPOINTS, Ref("Service", namespace, name))]


WEBHOOK_FAILING = Rule[Ref](
    id=_Thresholds.rule,
    kinds=("Webhook",),
    when="Pods can't be created, because the API server's calls to an admission webhook fail. That is a service which "
    "checks or changes each new pod. If none of its own pods is healthy, their finding is its root. A webhook that "
    "answers and denies a pod is reported by `pods-refused` alone.",
    severity="info; warning once it lasts",
    causes=_CAUSES,
    thresholds=_Thresholds,
    candidates=lambda context: [culprit for culprit in refusals_by_culprit(context) if culprit.kind == "Webhook"],
    judge=_judge,
    reports=Trouble.BLOCKS_REQUESTS,
    after=(*POD_TROUBLES, Trouble.KUBELET_AWAY),
    explains=_explains,
    layer=Layer.SHARED_SERVICE,
)
