"""From a custom resource's JSON to what is kept of it. It goes by conventions, and any field may have any shape."""

from collections.abc import Iterator
from datetime import datetime
from functools import partial
from itertools import chain, islice
from typing import Any

import msgspec

from health.objects.custom_resource import CustomCondition, CustomResource, CustomStatus, Mention
from health.objects.decode import convert_object, parse_leniently
from health.objects.meta import Time
from health.objects.spec import KindSpec
from health.text.redaction import redacted
from health.util import lazy_re as re
from health.wordings.status_words import is_bad_state, tells_of_fault

_MOST_ITEMS = 30
_LONGEST_WORD = 100
_LONGEST_MESSAGE = 1000
_DEEPEST = 4
_NAME = re.compile(r"[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?")
_KIND = re.compile(r"[A-Za-z0-9]{1,63}")
_STATE = re.compile(
    r"(?!last|previous|desired|target|operation)[a-z]{0,30}(phase|state|status|health|compliant)", re.IGNORECASE
)
_WORKLOADS = ("Deployment", "StatefulSet", "DaemonSet", "Rollout")
_ERRORS = ("failureMessage", "errorMessage", "errorDescription", "error")
_MESSAGES = (*_ERRORS, "lastError", "message", "messages", "phaseReason", "description", "reason")
_FLAGS = ("ready", "readyToUse", "applied", "synced", "success")
# A route has conditions for each of its gateways or routers, and a gateway for each of its listeners.
_PARTS = ("parents", "ancestors", "ingress", "listeners")
_RUN_TIMES = ("completionTime", "completionTimestamp", "completedAt", "finishedAt", "stoppedAt", "terminationTime")
_PAUSES = ("paused", "pause", "suspend", "suspended", "hibernate", "hibernated", "stopped", "shutdown", "disabled")
_PAUSING_ANNOTATION = re.compile(
    r"(^|[/.-])(paused?|suspend(ed)?|stop(ped)?|hibernat\w+|fenced\w*)(-\w+)?$", re.IGNORECASE
)
_SECRET_NAMES = (
    "secretName",
    "target.name",
    "destination.name",
    "writeConnectionSecretToRef.name",
    "managedSecretReference.secretName",
)


def custom_spec(kind: str, version: str = "", resource: str = "", *, namespaced: bool = True) -> KindSpec:
    """`kind` has its group. A dump needs no more than that."""
    return KindSpec(
        CustomResource,
        f"{kind.partition('.')[2]}/{version}",
        resource,
        namespaced=namespaced,
        keeps_events=True,
        custom_kind=kind,
        reader=partial(_read, kind),
    )


def _read(kind: str, data: bytes | msgspec.Raw) -> CustomResource:
    """Raises `UnreadableObjectError` only if the metadata is unsound."""
    whole = parse_leniently(data)
    spec, annotations = _mapping(_at(whole, "spec")), _mapping(_at(whole, "metadata.annotations"))
    counts = (spec.get(key) for key in ("replicas", "instances"))
    return CustomResource(
        metadata=convert_object(CustomResource, {"metadata": _at(whole, "metadata")}).metadata,
        kind=kind,
        status=_status(_at(whole, "status")),
        replicas=next((count for count in counts if type(count) is int and 0 <= count < 2**31), None),
        is_paused=any(spec.get(key) is True for key in _PAUSES) or any(map(_pauses, annotations.items())),
        refers_to=tuple(dict.fromkeys(islice(chain(_mentions(spec, _DEEPEST), _deployed(whole)), _MOST_ITEMS))),
        secrets=tuple(name for path in _SECRET_NAMES if (name := _name(_at(spec, path)))),
    )


def _status(status: object) -> CustomStatus:
    fields = {"status": status} if isinstance(status, str) else _mapping(status)
    states = {key: _state(fields[key]) for key in islice(filter(_STATE.fullmatch, fields), _MOST_ITEMS)}
    # As Rook gives that of Ceph.
    states |= {
        f"{key} health": _text(_at(part, "health"))
        for key, part in islice(fields.items(), _MOST_ITEMS)
        if _KIND.fullmatch(key)
    }
    # One for each controller that has looked at it.
    reports = list(_mapping(fields.get("statuses")).values())[:_MOST_ITEMS]
    states |= {"state": refused} if (refused := next(filter(is_bad_state, map(_state, reports)), "")) else {}
    states = {key: word for key, word in states.items() if word}
    parts = [fields, *(_mapping(fields.get(key)) for key in (*states, "error")), *map(_mapping, reports)]
    message = next(filter(None, (_text(_last(p.get(key)), _LONGEST_MESSAGE) for p in parts for key in _MESSAGES)), "")
    # A message that only mentions a fault may be about anything, unless a flag is false too.
    is_denied = tells_of_fault(message if any(fields.get(key) is False for key in _FLAGS) else message[:6])
    if (is_denied or any(map(fields.get, _ERRORS))) and not (states or any(map(fields.get, ("conditions", *_FLAGS)))):
        states = {"status": "error"}
    return CustomStatus(
        message=message,
        conditions=conditions_in(fields),
        states=states,
        observed_generation=_number(fields.get("observedGeneration")),
        is_a_run=any(key in fields for key in _RUN_TIMES),
        node=_name(fields.get("nodeName") or _at(fields, "nodeRef.name")),
    )


def conditions_in(status: object) -> tuple[CustomCondition, ...]:
    """The last of a type counts, so those of its parts come first if they are well, and last if they are not."""

    def of(holder: object) -> list[CustomCondition]:
        return [_condition(each) for each in _items(_at(holder, "conditions")) if each.get("type")]

    parts = [each for key in _PARTS for part in _items(_at(status, key)) for each in of(part)]
    well, unwell = ([each for each in parts if (each.status == "False") is side] for side in (False, True))
    flag = _at(status, "healthy")
    as_flag = [CustomCondition(type="Healthy", status=str(flag))] if isinstance(flag, bool) else []
    return tuple([*as_flag, *well, *of(status), *unwell][-_MOST_ITEMS:])


def _state(value: object) -> str:
    inner = _mapping(value)
    keys = ("status", "state", "phase", *filter(_STATE.fullmatch, inner))
    return _text(next(filter(None, map(inner.get, keys)), value))


def _condition(fields: dict[str, Any]) -> CustomCondition:
    status = fields.get("status")
    return CustomCondition(
        type=_text(fields.get("type")),
        status=(str(status) if isinstance(status, bool) else _text(status)).capitalize(),
        reason=_text(fields.get("reason")),
        message=_text(fields.get("message"), _LONGEST_MESSAGE),
        last_transition_time=_time(fields.get("lastTransitionTime")),
        observed_generation=_number(fields.get("observedGeneration")),
        is_harmless=fields.get("severity") == "Info",
    )


def _pauses(annotation: tuple[str, object]) -> bool:
    key, value = annotation
    return _PAUSING_ANNOTATION.search(key) is not None and str(value).lower() not in ("false", "off", "no", "[]")


def _mentions(fields: dict[str, Any], depth: int) -> Iterator[Mention]:
    for key, value in fields.items() if depth else ():
        noun = key.removesuffix("s").removesuffix("erence")
        for item in [value] if isinstance(value, dict) else _items(value):
            if not noun.endswith("Ref"):
                yield from _mentions(item, depth - 1) if key != "template" else ()
            elif (name := _name(item.get("name"))) and _KIND.fullmatch(kind := str(item.get("kind") or noun[:-3])):
                yield Mention(kind, name, _name(item.get("namespace")))


def _deployed(whole: object) -> Iterator[Mention]:
    """The workloads that a GitOps tool lists as its own."""
    listed = _at(whole, "status.resources")
    for item in map(_mapping, listed if isinstance(listed, list) else ()):
        if item.get("kind") in _WORKLOADS and (name := _name(item.get("name"))):
            yield Mention(item["kind"], name, _name(item.get("namespace")))


def _at(value: object, path: str) -> object:
    for key in path.split("."):
        value = _mapping(value).get(key)
    return value


def _mapping(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _items(value: object) -> list[dict[str, Any]]:
    return [item for item in value[:_MOST_ITEMS] if isinstance(item, dict)] if isinstance(value, list) else []


def _last(value: object) -> object:
    return value[-1] if isinstance(value, list) and value else value


def _text(value: object, limit: int = _LONGEST_WORD) -> str:
    """Masked before the last cut, which could leave a credential that is no longer known for one."""
    return redacted(value[: 20 * limit]).strip()[:limit] if isinstance(value, str) else ""


def _name(value: object) -> str:
    return value if isinstance(value, str) and _NAME.fullmatch(value) else ""


def _number(value: object) -> int:
    """Argo Rollouts writes its generation as a string."""
    return int(text) if isinstance(value, int | str) and (text := str(value)).isdecimal() and len(text) < 19 else 0


def _time(value: object) -> datetime | None:
    try:
        moment: datetime = msgspec.convert(value, Time)
    except msgspec.ValidationError:
        return None
    return moment if 2000 < moment.year < 9000 else None
