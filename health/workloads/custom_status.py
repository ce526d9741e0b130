"""What a custom resource's status says of its health, by the conventions that operators share."""

from collections.abc import Iterator
from datetime import datetime
from enum import Enum, auto
from typing import NamedTuple

from health.objects.custom_kinds import plain_kind
from health.objects.custom_resource import CustomCondition, CustomResource
from health.text.parts import NOTHING, Text
from health.text.saying import quote, say
from health.util import lazy_re as re
from health.wordings.status_words import (
    in_words,
    is_bad_state,
    is_final_state,
    is_good_state,
    is_passing_state,
    tells_of_a_part,
    tells_of_an_end,
    tells_of_fault,
    tells_of_progress,
    tells_of_rest,
)

# These are matched against a kind or a condition's type, `in_words`.
# To fail is part of the work of these, as of a pipeline that tests a change.
_TRIAL = re.compile(r"(?!scheduled|cron)(.* )?(run|workflow|task|build|experiment|report|revision)")
_RUNS_ONCE = re.compile(
    r"(?!scheduled|cron|scaled)(.* )?(job|backup|restore|request|order|challenge|migration|upload|download|operation"
    r"|promotion)"
)
_OVERALL = ("ready", "available", "healthy")
# False is a fault, whatever else is true.
_UPKEEP = re.compile(
    r"(resource )?synced|reconciled|reconcile (success|succeeded)|accepted|admitted|programmed|resolved refs"
)
# False is a fault, if no overall condition says otherwise. "UpdateAvailable" is not among them.
_WHOLE = re.compile(r"((cluster|all|replicas|pods|resources?|deployment) )+(ready|available|healthy)|valid|established")
# True is a fault. The first whatever else is true.
_LASTING = ("degraded", "stalled", "fallback", "invalid spec", "replica failure")
_FAILED = re.compile(
    r"(?!no |not |without )(.* )?(failed|failure|errors?|errored|degraded|unhealthy|terminal|invalid|conflicted)"
    r"|(failed(?! over)|invalid) .*|error occurred|not ready"
)
_AT_REST = re.compile(r"(?!no |not )(.* )?(paused|suspended|hibernat\w+|stopped)|deleting|terminating")
_UNDER_WAY = re.compile(
    r"progressing|reconciling|issuing|creating|provisioning|initializing|updating|upgrading|rolling update"
)


class Standing(Enum):
    # Or it says nothing that is known to be a fault.
    WELL = auto()
    # Paused, stopped or the like, on purpose; or something that runs once, and has not failed.
    AT_REST = auto()
    # Its status is older than its spec, or says that it doesn't know yet.
    UNSETTLED = auto()
    # It has no status.
    SILENT = auto()


class Ailment(NamedTuple):
    # It works in part, or only its upkeep fails.
    is_partial: bool
    # The condition or the field that says so, with its reason and message.
    said: str
    reason: str
    since: datetime | None
    # As opposed to saying only that it is not ready.
    has_error: bool
    # It says that it is still being made or changed, and tells of no fault.
    is_under_way: bool
    # It runs once, so it will not recover.
    is_over: bool


def standing_of(resource: CustomResource) -> Standing | Ailment:
    standing = _standing(resource)
    if _runs_once(resource) and not (isinstance(standing, Ailment) and standing.is_over):
        return Standing.AT_REST
    return standing


def has_overall_condition(resource: CustomResource) -> bool:
    return any(in_words(each.type) in _OVERALL for each in resource.status.conditions)


def _standing(resource: CustomResource) -> Standing | Ailment:
    status = resource.status
    # Some operators only ever add to their conditions, so the last of a type counts.
    by_type = {in_words(each.type): each for each in status.conditions}
    if _is_at_rest(resource, by_type):
        return Standing.AT_REST
    current = {in_words(c.type): c for c in status.conditions if _is_current(resource, c.observed_generation)}
    states = status.states if _is_current(resource) else {}
    overall = [current[name].status for name in _OVERALL if name in current]
    failing = list(_failing(current, states))
    bad = [f"{key} {word}" for key, word in states.items() if is_bad_state(word)]
    if not failing and not bad:
        if overall:
            return Standing.WELL if "True" in overall else Standing.UNSETTLED
        is_stale = any(name in by_type for name in _OVERALL) or not _is_current(resource)
        if is_stale or any(map(is_passing_state, states.values())):
            return Standing.UNSETTLED
        return Standing.WELL if current or states else Standing.SILENT
    if failing and not bad and tells_of_rest(failing[0].reason):
        return Standing.AT_REST
    # The first may only sum up another, which has the error.
    others = [each for each in current.values() if each.status == "False" and tells_of_fault(each.reason)]
    telling = [each for each in (*failing, *others) if tells_of_fault(f"{each.reason}. {each.message}")]
    is_stalled = any(each.is_true and tells_of_fault(each.type) for each in failing)
    has_fault = bool(telling) or is_stalled or any(map(tells_of_fault, bad))
    if not has_fault and not bad and any(map(is_final_state, states.values())):
        return Standing.AT_REST
    best = next(iter(telling or ([] if bad else failing)), None)
    is_whole = any(in_words(each.type) in (*_OVERALL, "not ready") for each in failing) or not (
        all(map(_is_of_a_part, failing)) and all(map(tells_of_a_part, bad))
    )
    return Ailment(
        is_partial="True" in overall or not is_whole,
        said="; ".join(filter(None, [*bad[:1], _said_by(best) if best else "", _message(resource, best)])),
        reason=best.reason if best else bad[0],
        since=min(filter(None, (each.last_transition_time for each in failing or others)), default=None),
        # "Failed" alone gives no cause, but "Not enough disk space" does.
        has_error=any(each.message or " " in in_words(each.reason) for each in telling)
        or (has_fault and (bool(status.message) or any(" " in word for word in states.values()))),
        is_under_way=not has_fault and _is_under_way(failing, current, states),
        is_over=has_fault and _runs_once(resource),
    )


def own_account(resource: CustomResource) -> Text:
    """A line of evidence."""
    standing = standing_of(resource)
    states = (f"{key} {word}" for key, word in resource.status.states.items())
    said = standing.said if isinstance(standing, Ailment) else "; ".join(states)
    return say("Its own status says: {said}", said=quote(resource, said)) if said else NOTHING


def _runs_once(resource: CustomResource) -> bool:
    types = {in_words(each.type) for each in resource.status.conditions}
    # By Knative's convention, what runs once has `Succeeded` in place of `Ready`.
    has_ended = (resource.status.is_a_run or "succeeded" in types) and "ready" not in types
    return has_ended or _RUNS_ONCE.fullmatch(in_words(plain_kind(resource.kind))) is not None


def _is_at_rest(resource: CustomResource, by_type: dict[str, CustomCondition]) -> bool:
    if resource.is_paused or resource.is_terminating or resource.replicas == 0:
        return True
    if _TRIAL.fullmatch(in_words(plain_kind(resource.kind))):
        return True
    is_paused = any(each.is_true and _AT_REST.fullmatch(name) for name, each in by_type.items())
    return is_paused or any(map(tells_of_rest, resource.status.states.values()))


def _is_of_a_part(condition: CustomCondition) -> bool:
    name = in_words(condition.type)
    return tells_of_a_part(name) or name == "progressing" or _UPKEEP.fullmatch(name) is not None


def _is_current(resource: CustomResource, observed: int = 0) -> bool:
    """A condition's own generation counts first: Flux moves the status's only once it has succeeded."""
    return not 0 < (observed or resource.status.observed_generation) < resource.metadata.generation


def _failing(conditions: dict[str, CustomCondition], states: dict[str, str]) -> Iterator[CustomCondition]:
    """The overall ones first."""
    overall = [conditions[name] for name in _OVERALL if name in conditions]
    yield from (each for each in overall if each.status == "False")
    is_well = any(each.is_true for each in overall) or any(map(is_good_state, states.values()))
    for name, each in conditions.items():
        if each.status == "False":
            # Of any other type, only its reason tells that false is bad.
            has_failed = not tells_of_fault(name) and tells_of_fault(each.reason)
            is_telling = _WHOLE.fullmatch(name) or (has_failed and not is_well and not each.is_harmless)
            is_stuck = name == "progressing" and has_failed
            is_fault = bool(_UPKEEP.fullmatch(name) or (is_telling and not overall) or is_stuck)
        else:
            # Argo CD's conditions have no status: they are there or not.
            is_bad = name in _LASTING or (_FAILED.fullmatch(name) is not None and not is_well)
            is_fault = is_bad and each.status in ("True", "")
        if is_fault:
            yield each


def _is_under_way(
    failing: list[CustomCondition], conditions: dict[str, CustomCondition], states: dict[str, str]
) -> bool:
    if any(
        each.is_harmless or tells_of_progress(each.reason or each.message.partition(" ")[0]) for each in failing[:1]
    ):
        return True
    # A Deployment's `Progressing`, which many copy, stays true once it is done.
    moving = (each for name, each in conditions.items() if _UNDER_WAY.fullmatch(name) and each.is_true)
    return any(not tells_of_an_end(each.reason) for each in moving) or any(map(tells_of_progress, states.values()))


def _said_by(condition: CustomCondition) -> str:
    reason = f" ({condition.reason})" if condition.reason else ""
    return f"{condition.type} is {condition.status or 'True'}{reason}: {condition.message}".removesuffix(": ")


def _message(resource: CustomResource, condition: CustomCondition | None) -> str:
    return "" if condition and resource.status.message in _said_by(condition) else resource.status.message
