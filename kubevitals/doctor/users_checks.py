"""Try one of the user's `checks` on some of a cluster's objects."""

from collections.abc import Sequence

from health.blind_spots import how_to_grant
from health.checks.arrival import checked
from health.checks.problems import CHECKABLE, not_run
from health.checks.rule import failures_of
from health.objects.meta import KubeObject
from health.policy import Check
from health.text.words import count_of
from kubevitals.doctor.results import Result, ok, warning
from workers.client.connection import Connection
from workers.client.errors import ClusterError
from workers.reading.discovery import look_up, spec_of
from workers.reading.list_pages import list_pages

_SAMPLE = 100


def try_check(connection: Connection, check: Check, namespaces: Sequence[str]) -> list[Result]:
    if (spec := CHECKABLE.get(check.kind)) is None:
        try:
            served = look_up(connection, check.kind)
        except ClusterError as error:
            served = str(error)
        if isinstance(served, str):
            return [warning(_sentence(not_run(check, served)), "Write its `kind` as `kubectl get crd` does.")]
        spec = spec_of(served)
    objects: list[KubeObject] = []
    try:
        for namespace in namespaces if namespaces and spec.namespaced else [""]:
            objects += next(list_pages(connection, checked(spec, [check]), _SAMPLE, namespace)).objects
    except ClusterError as error:
        mend = how_to_grant(spec.kind) if error.cause == "forbidden" else "Look at the API server's health and load."
        return [warning(_sentence(not_run(check, str(error))), mend)]
    by_error: dict[str, list[KubeObject]] = {}
    for obj in objects:
        for outcome in obj.metadata.checks:
            by_error.setdefault(outcome.error, []).append(obj)
    matching = len(by_error.pop("", ()))
    return [
        warning(_sentence(failures_of(check, problem, failed, naming_one=True)), "Correct its `when`.")
        for problem, failed in by_error.items()
    ] or [ok(f"The check {check.id} was tried on {count_of(len(objects), 'object')}, and is true of {matching}.")]


def _sentence(text: str) -> str:
    return f"{text[0].upper()}{text[1:].removesuffix('.')}."
