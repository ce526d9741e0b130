"""Why a check can't run at all. Such a check stops nothing else."""

from difflib import get_close_matches
from functools import lru_cache

from health.objects.custom_kinds import is_custom_resource_name
from health.objects.kinds import SPECS
from health.objects.other_kinds import OTHER_SPECS
from health.policy import Check, Policy

MOST_STEPS = 20_000
TOO_COSTLY = "it takes too many steps"
# By their names in `kind`. Only some Events and Leases are read.
CHECKABLE = {
    spec.full_name: spec for spec in (SPECS | OTHER_SPECS).values() if spec.resource not in ("events", "leases")
}


@lru_cache(maxsize=256)
def problem_with(check: Check) -> str:
    """Empty if it can run."""
    problem = _with_kind(check.kind) or _with_expression(check.when)
    return problem and not_run(check, problem)


def sound_checks(policy: Policy) -> list[Check]:
    """Those that can run, and are not turned off everywhere."""
    return [each for each in policy.checks.values() if policy.is_enabled_anywhere(each.id) and not problem_with(each)]


def not_run(check: Check, why: str) -> str:
    return f"the check {check.id} does not run: {why}"


def _with_kind(kind: str) -> str:
    if kind in CHECKABLE or is_custom_resource_name(kind):
        return ""
    if kind.lower().partition(".")[0] in ("secret", "secrets"):
        return "Secrets are never read"
    if nearest := get_close_matches(kind.lower(), CHECKABLE, n=1, cutoff=0.7):
        return f"unknown kind {kind!r}; did you mean {nearest[0]!r}?"
    return (
        f"unknown kind {kind!r}; name a custom one as `kubectl get crd` does, or one of {', '.join(sorted(CHECKABLE))}"
    )


def _with_expression(source: str) -> str:
    from health.checks.expression import ExpressionError, Run, holds

    try:
        # What fails with no field to look at would fail on most objects.
        holds(source, {}, Run(MOST_STEPS))
    except ExpressionError as error:
        return f"its `when` is wrong: {error}"
    return ""
