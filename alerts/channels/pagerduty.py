"""The PagerDuty channel: Events API v2, with a dedup key for each incident and severity."""

from datetime import datetime, timedelta
from typing import Any, cast

import msgspec

from alerts.channels.alert_history import alarms_before
from alerts.channels.channel import Body, Channel
from alerts.channels.targets import inert, inert_lines, paragraphs_of, settings_for
from alerts.channels.web import call
from alerts.messages.letter import Letter, link
from alerts.models import Message
from health.findings import Severity
from store.config.routes import PagerDuty, Route
from store.config.secrets import secret, secret_url
from store.models import Gap

_LONGEST_SUMMARY = 1024
# After a restore, some rules need this long to raise their alarm again.
_FOUND_AGAIN_WITHIN = timedelta(minutes=15)


def _render(letter: Letter, message: Message) -> Body:
    """A list of events."""
    if letter.kind == Message.Kind.TEST:
        key = message.message_id.strip("<>")
        events = [_event("trigger", key) | _alert(letter, message), _event("resolve", key)]
    elif letter.kind == Message.Kind.ALARM:
        events = [_event("trigger", _key_to_trigger(letter, message)) | _alert(letter, message)]
    elif letter.kind == Message.Kind.ACKNOWLEDGED:
        events = [_event("acknowledge", key) for key in _triggered(letter, message)]
    else:
        keys = dict.fromkeys([*_triggered(letter, message), *_perhaps_forgotten(letter, message)])
        events = [_event("resolve", key) for key in keys]
    return Body(msgspec.json.encode(events).decode())


def _event(action: str, key: str) -> dict[str, Any]:
    return {"event_action": action, "dedup_key": key}


def _dedup_key(message: Message, severity: str) -> str:
    return f"kubevitals-{message.alert_key}-{severity}"


def _key_to_trigger(letter: Letter, message: Message) -> str:
    """PagerDuty pages nobody for an alert that is acknowledged, and we can't see if it is. So critical is a new one."""
    for key, severity in _triggered(letter, message).items():
        if severity in (message.severity, Severity.CRITICAL):
            return key
    return _dedup_key(message, message.severity)


def _triggered(letter: Letter, message: Message) -> dict[str, str]:
    """The severity of each of the alert's dedup keys."""
    events = [msgspec.json.decode(body)[0] for body in alarms_before(message)]
    if not events and message.alert_key == letter.incidents[0]["id"]:
        # An earlier release opened it, and its message is gone.
        return {f"kubevitals-{message.alert_key}": message.severity}
    return {event["dedup_key"]: event["payload"]["severity"] for event in events}


def _perhaps_forgotten(letter: Letter, message: Message) -> list[str]:
    """A gap in our history may be a restore, which has lost a page. PagerDuty ignores a key that it doesn't know."""
    opened_at = cast(datetime, letter.incidents[0]["opened_at"])
    if Gap.objects.filter(cluster__name=message.cluster, end__gte=opened_at - _FOUND_AGAIN_WITHIN).exists():
        return [_dedup_key(message, severity) for severity in (Severity.WARNING, Severity.CRITICAL)]
    return []


def _alert(letter: Letter, message: Message) -> dict[str, Any]:
    payload: dict[str, Any] = {
        "summary": inert(message.subject)[:_LONGEST_SUMMARY],
        "source": message.cluster or "kubevitals",
        "severity": letter.severity or "info",
    }
    links = []
    for section, incident in zip(letter.sections, letter.incidents, strict=False):
        details = {heading: inert_lines(lines) for heading, lines in paragraphs_of(section).items()}
        payload["custom_details"] = (
            {"What is wrong": inert(section.headline.text)} | details | {"incident": incident["id"]}
        )
        if isinstance(finding := incident["finding"], dict):
            named = {"class": finding["rule"], "component": finding["name"], "group": finding["namespace"]}
            payload |= {field: value for field, value in named.items() if value}
        links = [("Timeline", section.incident_url), ("Finding", section.headline.url), *section.links]
    return {
        "payload": payload,
        "client": "kubevitals",
        "client_url": link("alerts"),
        "links": [{"text": text, "href": url} for text, url in links if url],
    }


def _send(message: Message, route: Route | None) -> None:
    settings: PagerDuty = settings_for(message, route)
    url, key = secret_url(settings.url), secret(settings.routing_key)
    for event in msgspec.json.decode(message.text):
        call(url, msgspec.json.encode({"routing_key": key, **event}).decode(), message.message_id.strip("<>"), [key])


CHANNEL = Channel(
    render=_render,
    send=_send,
    batches=False,
    is_capped=False,
    describe_success=lambda: "PagerDuty took an alert of severity info, and its resolution",
    title="PagerDuty on route {route}",
    keeps_state=True,
    takes_acknowledgements=True,
)
