"""The Alertmanager channel: its v2 API. An alert is sent again each minute for as long as its incident is open."""

from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime
from typing import Any
from urllib.parse import urlencode

import msgspec
from django.utils import timezone

from alerts.channels.alert_history import alarms_before, alarms_of_other_routes
from alerts.channels.channel import Body, Channel
from alerts.channels.failures import DeliveryError
from alerts.channels.targets import inert, inert_lines, paragraphs_of, settings_for
from alerts.channels.web import ask, call
from alerts.messages.letter import Letter
from alerts.models import Message
from health.findings import Severity
from store.config.file import current_config
from store.config.routes import Route
from store.config.secrets import secret_url

_REFRESH_EVERY = timedelta(minutes=1)
# It sends "resolved" when this runs out, so it must outlast any outage of ours. Only a forgotten alert ends so.
_VALID_FOR = timedelta(days=30)
_SURELY_PAST = timedelta(minutes=1)
_LONGEST_ANSWER = 1024 * 1024
_TEST_VALID_FOR = timedelta(minutes=1)
_ALERTS, _STATUS = "/api/v2/alerts", "/api/v2/status"

_Alert = dict[str, Any]


class _Held(msgspec.Struct, rename="camel"):
    labels: dict[str, str]
    starts_at: str


class _Update(msgspec.Struct):
    firing: list[_Alert]
    ended: list[_Alert]


class _Status(msgspec.Struct):
    # The time at which it started.
    uptime: str


class _Receipt(msgspec.Struct):
    """Of an ending. When that is sent again, the alerts that it ended are no longer listed."""

    ended: list[_Alert] = []
    # When the Alertmanager that took it had started. Empty if it didn't say.
    running_since: str = ""


def _render(letter: Letter, message: Message) -> Body:
    """Alertmanager knows an alert by all its labels. So later messages keep the first one's, but for the severity.

    A warning that turns critical keeps firing beside the critical alert, because its end would be sent as "resolved".
    """
    bodies, alert = alarms_before(message), _alert(letter, message)
    live = msgspec.json.decode(bodies[-1], type=_Update).firing if bodies else []
    if live:
        alert |= _identity(live[-1])
    if letter.kind in Message.ENDINGS:
        update = _Update(firing=[], ended=[each | {"annotations": alert["annotations"]} for each in live])
    else:
        if alert["labels"].get("severity") != Severity.CRITICAL:
            alert["labels"] = alert["labels"] | {"severity": letter.severity or Severity.INFO}
        update = _Update(firing=[*(each for each in live if each["labels"] != alert["labels"]), alert], ended=[])
    return Body(msgspec.json.encode(update).decode())


def _alert(letter: Letter, message: Message) -> _Alert:
    labels: dict[str, Any] = {"alertname": "kubevitals-test", "source": "kubevitals", "cluster": message.cluster}
    annotations, url = {"summary": inert(message.subject)}, ""
    for section, incident in zip(letter.sections, letter.incidents, strict=False):
        labels |= {"alertname": "kubevitals", "incident": incident["id"], "alert_key": message.alert_key}
        if isinstance(finding := incident["finding"], dict):
            labels |= {name: finding[name] for name in ("cause", "kind", "namespace", "name", "node")}
            labels["team"] = finding["team"] if _is_for_a_team(message.recipient) else ""
            labels["alertname"] = finding["rule"]
        paragraphs = (
            "\n".join([f"{heading}:", *inert_lines(lines)]) for heading, lines in paragraphs_of(section).items()
        )
        annotations["description"], url = (
            "\n\n".join([f"{inert(section.headline.text)}\n{section.facts}", *paragraphs]),
            section.incident_url,
        )
    alert = {"labels": {name: value for name, value in labels.items() if value}, "annotations": annotations}
    return alert | {"startsAt": message.created_at} | ({"generatorURL": url} if url else {})


def _is_for_a_team(recipient: str) -> bool:
    return any(route.reaches(recipient) and route.is_for_teams(recipient) for route in current_config().alerts.routes)


def _send(message: Message, route: Route | None) -> str | None:
    base = secret_url(settings_for(message, route)).rstrip("/").removesuffix(_ALERTS)
    update = msgspec.json.decode(message.text, type=_Update)
    if not (ours := update.firing or update.ended):
        return None
    listed, now = _look_up(base + _ALERTS, ours[0]["labels"])
    held = _own(listed, ours, message)
    receipt = None
    if update.firing:
        until = now + (_TEST_VALID_FOR if message.kind == Message.Kind.TEST else _VALID_FOR)
        alerts = [_timed(_as_held(alert, held), now, until) for alert in ours]
    else:
        before, running_since = msgspec.json.decode(message.receipt or "{}", type=_Receipt), _running_since(base)
        # Only a restart makes it forget an end. Told twice, it would send "resolved" again when the group next changes.
        if running_since and running_since == before.running_since and not held:
            return message.receipt
        # It judges an end by its own clock, and one that is a moment ahead ends nothing.
        end = min(now, message.created_at) - _SURELY_PAST
        ended = held or before.ended or [_identity(alert) for alert in ours]
        alerts = [_timed(ours[0] | alert, end, end) for alert in ended]
        receipt = msgspec.json.encode(_Receipt(ended, running_since)).decode()
    call(base + _ALERTS, msgspec.json.encode(alerts).decode(), message.message_id.strip("<>"))
    return receipt


def _running_since(base: str) -> str:
    try:
        return msgspec.json.decode(ask(base + _STATUS, None, {}, _LONGEST_ANSWER).body, type=_Status).uptime
    except (DeliveryError, ValueError):
        return ""


def _look_up(url: str, labels: dict[str, str]) -> tuple[list[_Alert], datetime]:
    """What it holds under the same key, which after a restore may differ from what we remember, and its time."""
    # The alerts of earlier releases have no key, and a test alert has neither.
    name = next(name for name in ("alert_key", "incident", "alertname") if name in labels)
    try:
        answer = ask(f"{url}?{urlencode({'filter': f'{name}={labels[name]}'})}", None, {}, _LONGEST_ANSWER)
        listed, now = msgspec.json.decode(answer.body, type=list[_Held]), parsedate_to_datetime(answer.headers["Date"])
    except (DeliveryError, ValueError, KeyError):
        # A proxy may let only posts through. If it is down, the post says so.
        return [], timezone.now()
    return msgspec.to_builtins(listed), now.replace(tzinfo=now.tzinfo or UTC)


def _own(listed: list[_Alert], ours: list[_Alert], message: Message) -> list[_Alert]:
    """Several routes can lead to one Alertmanager, and each has its own alerts about an incident."""
    sent = [alert["labels"] for alert in ours]
    if "alert_key" not in sent[0]:
        return [alert for alert in listed if _but_severity(alert["labels"]) in map(_but_severity, sent)]
    updates = (msgspec.json.decode(body, type=_Update) for body in alarms_of_other_routes(message))
    theirs = [alert["labels"] for update in updates for alert in update.firing if alert["labels"] not in sent]
    same_key = (alert for alert in listed if alert["labels"].get("alert_key") == sent[0]["alert_key"])
    return [alert for alert in same_key if alert["labels"] not in theirs]


def _but_severity(labels: dict[str, str]) -> dict[str, str]:
    return labels | {"severity": ""}


def _as_held(alert: _Alert, held: list[_Alert]) -> _Alert:
    """With other labels it would be a second alert, and notify again."""
    alike = (each for each in held if each["labels"].get("severity") == alert["labels"]["severity"])
    return alert | _identity(next(alike, alert))


def _identity(alert: _Alert) -> _Alert:
    return {"labels": alert["labels"], "startsAt": alert["startsAt"]}


def _timed(alert: _Alert, latest_start: datetime, end: datetime) -> _Alert:
    """It refuses an end before the start, which clocks that differ would give."""
    return alert | {"startsAt": min(datetime.fromisoformat(alert["startsAt"]), latest_start), "endsAt": end}


CHANNEL = Channel(
    render=_render,
    send=_send,
    batches=False,
    is_capped=False,
    describe_success=lambda: "Alertmanager took the alert kubevitals-test, which ends in a minute",
    title="Alertmanager on route {route}",
    keeps_state=True,
    refresh_every=_REFRESH_EVERY,
)
