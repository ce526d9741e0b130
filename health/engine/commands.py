"""The commands that remedies offer, aimed at the cluster that was read."""

from health.engine.context import Context
from health.objects.meta import Ref
from health.objects.pod import Pod
from health.text.parts import PLATFORM_TEAM, Text
from health.text.saying import command


def kubectl(context: Context, *arguments: str, namespace: str = "") -> Text:
    where = ("-n", namespace) if namespace else ()
    return command("kubectl", *_context_option(context), *where, *arguments, namespace=namespace)


def change_node(context: Context, *arguments: str) -> Text:
    return command("kubectl", *_context_option(context), *arguments, namespace=PLATFORM_TEAM)


def whatif(context: Context, *arguments: str) -> Text:
    return command("kubevitals", "whatif", *arguments, *_context_option(context))


def describe(subject: Ref, context: Context) -> Text:
    return kubectl(context, "describe", subject.kind.lower(), subject.name, namespace=subject.namespace)


def edit(subject: Ref, context: Context) -> Text:
    return kubectl(context, "edit", subject.kind.lower(), subject.name, namespace=subject.namespace)


def logs(pod: Pod, container: str, context: Context, *, previous: bool = False) -> Text:
    which = ("--previous",) if previous else ()
    return kubectl(context, "logs", pod.name, "-c", container, *which, "--tail=100", namespace=pod.namespace)


def _context_option(context: Context) -> tuple[str, ...]:
    return ("--context", context.snapshot.context) if context.snapshot.context else ()
