"""The Alertmanager channel: its v2 API. An alert is sent again each minute for as long as its incident is open."""

from datetime import datetime, timedelta
from typing import Any

import msgspec
from django.utils import timezone

from alerts.channels._targets import earlier_bodies, inert, inert_lines, paragraphs_of, settings_for
from alerts.channels.channel import Body, Channel
from alerts.channels.web import call
from alerts.messages.content import Letter
from alerts.models import Message
from store.config import Route
from store.config._secrets import secret_url

_REFRESH_EVERY = timedelta(minutes=1)
# Long enough for a restart of kubevitals not to resolve anything.
_VALID_FOR = timedelta(minutes=15)
_TEST_VALID_FOR = timedelta(minutes=1)
_PATH = "/api/v2/alerts"

_Alert = dict[str, Any]


class _Update(msgspec.Struct):
    firing: list[_Alert]
    ended: list[_Alert]


def _render(letter: Letter, message: Message) -> Body:
    """Alertmanager knows an alert by all its labels. So later messages keep the first one's, but for the severity."""
    earlier = [msgspec.json.decode(body, type=_Update).firing[0] for body in earlier_bodies(message)]
    alert, firing = _alert(letter, message), []
    if letter.kind in (Message.Kind.ALARM, Message.Kind.TEST):
        identity = {name: earlier[0][name] for name in ("labels", "startsAt")} if earlier else {}
        firing = [_with_severity(alert | identity, letter.severity or "info")]
    both = [_with_severity(each, severity) for each in earlier for severity in ("warning", "critical")]
    ended = [
        each | {"annotations": alert["annotations"]}
        for each in both
        if not firing or each["labels"] != firing[0]["labels"]
    ]
    return Body(msgspec.json.encode(_Update(firing, ended)).decode())


def _with_severity(alert: _Alert, severity: str) -> _Alert:
    return alert | {"labels": alert["labels"] | {"severity": severity}}


def _alert(letter: Letter, message: Message) -> _Alert:
    labels: dict[str, Any] = {"alertname": "kubevitals-test", "source": "kubevitals", "cluster": message.cluster}
    annotations, url = {"summary": inert(message.subject)}, ""
    for section, incident in zip(letter.sections, letter.incidents, strict=False):
        labels |= {"alertname": "kubevitals", "incident": incident["id"]}
        if isinstance(finding := incident["finding"], dict):
            labels |= {name: finding[name] for name in ("cause", "kind", "namespace", "name", "node")}
            labels["alertname"] = finding["rule"]
        paragraphs = (
            "\n".join([f"{heading}:", *inert_lines(lines)]) for heading, lines in paragraphs_of(section).items()
        )
        annotations["description"], url = "\n\n".join([section.facts, *paragraphs]), section.incident_url
    alert = {"labels": {name: value for name, value in labels.items() if value}, "annotations": annotations}
    return alert | {"startsAt": message.created_at} | ({"generatorURL": url} if url else {})


def _send(message: Message, route: Route | None) -> None:
    url = secret_url(settings_for(message, route)).rstrip("/").removesuffix(_PATH) + _PATH
    update, now = msgspec.json.decode(message.text, type=_Update), timezone.now()
    valid_until = now + (_TEST_VALID_FOR if message.kind == Message.Kind.TEST else _VALID_FOR)
    alerts = [*(_ending(each, valid_until) for each in update.firing), *(_ending(each, now) for each in update.ended)]
    call(url, msgspec.json.encode(alerts).decode(), message.message_id.strip("<>"))


def _ending(alert: _Alert, at: datetime) -> _Alert:
    """It refuses an end before the start, which a clock that was set back would give."""
    return alert | {"startsAt": min(datetime.fromisoformat(alert["startsAt"]), at), "endsAt": at}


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
