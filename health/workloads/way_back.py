"""The steps that take a workload from a failing revision back to one that served."""

from collections.abc import Iterator

from health.engine.commands import kubectl
from health.engine.context import Context
from health.objects.pod import Pod
from health.text.words import some_of
from health.workloads.revisions import Revision
from health.workloads.rollouts import Rollout, keeps_failing_pods

_MOST_PODS = 10


def way_back(rollout: Rollout, failing: list[Pod], context: Context) -> Iterator[str]:
    good, waiting = rollout.good, rollout.waiting
    if waiting and waiting is good:
        yield f"It is already back at {good.title}. Delete the failing pods: the controller doesn't replace them."
        yield _delete(rollout, failing, context)
        return
    if waiting:
        yield f"If {waiting.title}, which has no pod yet, corrects it, only delete the failing pods. Otherwise:"
    if good:
        yield f"Go back to {good.title}, or correct the change. If Helm or a GitOps tool applies it, revert it there."
        if skipped := rollout.older[rollout.older.index(good) + 1 :]:
            yield f"That also undoes what was not seen to serve: {some_of(each.title for each in skipped)}."
        yield from _undo(rollout, good, context)
    else:
        yield "No earlier revision is known to have served. Correct the change, or go back to one that you know did:"
        yield _command(rollout, context, "history")
    if failing and keeps_failing_pods(rollout.workload):
        yield "Then delete the failing pods: the controller doesn't replace them by itself."
        yield _delete(rollout, failing, context)


def comparison(rollout: Rollout, context: Context) -> Iterator[str]:
    """For a rollout in which no change is known."""
    yield "Compare the two revisions. If it was only a restart, look at what the pods read when they start."
    for revision in filter(None, (rollout.before, rollout.new)):
        yield _command(rollout, context, "history", *([f"--revision={revision.number}"] if revision.number else []))


def _undo(rollout: Rollout, good: Revision, context: Context) -> Iterator[str]:
    if good.number is None:
        # With no number, kubectl would take the revision before, whichever that is.
        yield "Its number was not read. Find it here, and give it to `kubectl rollout undo` as --to-revision:"
        yield _command(rollout, context, "history")
        return
    if rollout.workload.spec.paused:
        yield "It is paused, and kubectl undoes a rollout only once it is resumed."
        yield _command(rollout, context, "resume")
    yield _command(rollout, context, "undo", f"--to-revision={good.number}")


def _command(rollout: Rollout, context: Context, verb: str, *options: str) -> str:
    workload = rollout.workload
    target = f"{workload.kind.lower()}/{workload.name}"
    return kubectl(context, "rollout", verb, target, *options, namespace=workload.namespace)


def _delete(rollout: Rollout, pods: list[Pod], context: Context) -> str:
    names = (pod.name for pod in pods[:_MOST_PODS])
    return kubectl(context, "delete", "pod", *names, namespace=rollout.workload.namespace)
