"""Test each object as it arrives, while all of it is at hand."""

from collections.abc import Iterable
from dataclasses import replace as with_fields
from typing import Any
from zlib import crc32

from msgspec import Raw
from msgspec.structs import replace

from health.checks.problems import MOST_STEPS, TOO_COSTLY
from health.objects.custom_kinds import is_custom
from health.objects.custom_reading import conditions_in
from health.objects.decode import parse_leniently
from health.objects.meta import CheckOutcome, KubeObject
from health.objects.spec import KindSpec
from health.policy import Check

# What one check may spend in one poll or dump: a few seconds, and a few milliseconds more for each object.
_STEPS_AT_FIRST = 10 * MOST_STEPS
_STEPS_FOR_EACH = 500
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


def checked(spec: KindSpec, checks: Iterable[Check]) -> KindSpec:
    """The same kind, whose objects get the outcomes of those checks that are for it. Good for one poll or dump."""
    own = [each for each in checks if spec.goes_by(each.kind)]
    if not own:
        return spec
    # A new revision has the kind listed again, so that an edit doesn't wait for objects to change.
    edition = crc32(repr(sorted((each.id, each.when) for each in own)).encode())
    return with_fields(spec, reader=_Tester(spec, own).read, revision=spec.revision + edition)


class _Tester:
    def __init__(self, spec: KindSpec, checks: list[Check]) -> None:
        from health.checks.answers import Answers

        self._spec, self._checks, self._answers = spec, checks, Answers()
        self._steps_left = {each.id: _STEPS_AT_FIRST for each in checks}

    def read(self, data: bytes | Raw) -> KubeObject:
        obj, fields = self._spec.read(data), self._visible(parse_leniently(data))
        outcomes = tuple(filter(None, (self._outcome(each, obj, fields) for each in self._checks)))
        return replace(obj, metadata=replace(obj.metadata, checks=outcomes))

    def _visible(self, whole: Any) -> dict[str, Any]:
        """The same from a list, whose items don't say their kind, from a watch and from a dump."""
        spec = self._spec
        if spec.metadata_only:
            whole = {"metadata": whole["metadata"]}
            if isinstance(annotations := whole["metadata"].get("annotations"), dict):
                annotations.pop(_LAST_APPLIED, None)
        return {**whole} if is_custom(spec.kind) else {**whole, "apiVersion": spec.api_version, "kind": spec.kind}

    def _outcome(self, check: Check, obj: KubeObject, fields: dict[str, Any]) -> CheckOutcome | None:
        if self._steps_left[check.id] < 0:
            return CheckOutcome(check.id, error=TOO_COSTLY)
        holds, error, steps = self._answers.of(check.when, fields)
        self._steps_left[check.id] += _STEPS_FOR_EACH - steps
        if not holds:
            return CheckOutcome(check.id, error=error) if error else None
        named = check.when.replace("'", '"')
        changes = (
            each.last_transition_time for each in conditions_in(fields.get("status")) if f'"{each.type}"' in named
        )
        return CheckOutcome(check.id, max(filter(None, (obj.metadata.creation_timestamp, *changes)), default=None))
