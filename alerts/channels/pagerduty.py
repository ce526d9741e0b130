"""The PagerDuty channel: Events API v2, with one dedup key for each incident."""

from typing import Any

import msgspec

from alerts.channels._targets import earlier_bodies, inert, inert_lines, paragraphs_of, settings_for
from alerts.channels.channel import Body, Channel
from alerts.channels.web import call
from alerts.messages.content import Letter, link
from alerts.models import Message
from store.config import PagerDuty, Route
from store.config._secrets import secret, secret_url

_LONGEST_SUMMARY = 1024


def _render(letter: Letter, message: Message) -> Body:
    """A list of events. An incident that others were folded into closes their alerts with its own."""
    keys = [msgspec.json.decode(body)[0]["dedup_key"] for body in earlier_bodies(message)]
    keys = keys or [f"kubevitals-{letter.incidents[0]['id']}" if letter.incidents else message.message_id.strip("<>")]
    action = "acknowledge" if letter.kind == Message.Kind.ACKNOWLEDGED else "resolve"
    events: list[dict[str, Any]] = []
    if letter.kind in (Message.Kind.ALARM, Message.Kind.TEST):
        events.append({"event_action": "trigger", "dedup_key": keys[0], **_alert(letter, message)})
    if letter.kind != Message.Kind.ALARM:
        events += [{"event_action": action, "dedup_key": key} for key in keys]
    return Body(msgspec.json.encode(events).decode())


def _alert(letter: Letter, message: Message) -> dict[str, Any]:
    payload: dict[str, Any] = {
        "summary": inert(message.subject)[:_LONGEST_SUMMARY],
        "source": message.cluster or "kubevitals",
        "severity": letter.severity or "info",
    }
    links = []
    for section, incident in zip(letter.sections, letter.incidents, strict=False):
        details = {heading: inert_lines(lines) for heading, lines in paragraphs_of(section).items()}
        payload["custom_details"] = details | {"incident": incident["id"]}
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
        call(url, msgspec.json.encode({"routing_key": key, **event}).decode(), message.message_id.strip("<>"))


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
