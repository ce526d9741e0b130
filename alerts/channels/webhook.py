"""The webhook channel: a POST of JSON to a route's `webhook`. Its `text` is written for Slack."""

import html
from collections.abc import Iterator

import msgspec

from alerts.channels.channel import Body, Channel
from alerts.channels.targets import settings_for
from alerts.channels.web import call
from alerts.messages.letter import Letter, Line
from alerts.models import Message
from health.text.words import one_line
from store.config.routes import Route
from store.config.secrets import secret_url


def _render(letter: Letter, message: Message) -> Body:
    body = {
        "id": message.message_id.strip("<>"),
        "kind": letter.kind.value,
        "subject": message.subject,
        "text": "\n".join(_slack_lines(letter)),
        "incidents": letter.incidents,
        "left_out": letter.left_out,
    }
    return Body(msgspec.json.encode(body).decode())


def _send(message: Message, route: Route | None) -> None:
    call(secret_url(settings_for(message, route)), message.text, message.message_id.strip("<>"))


def _slack_lines(letter: Letter) -> Iterator[str]:
    yield _slack_text(letter.subject)
    if letter.introduction:
        yield _slack_text(letter.introduction)
    for section in letter.sections:
        yield _slack_link(section.headline)
        causes = [f"Caused by: {root.text}" for root in section.roots]
        yield from (f"• {_slack_text(line)}" for line in (section.facts, *section.impact, *causes, *section.evidence))
        for step in section.remedy:
            yield f"`{_slack_text(step.plain)}`" if step.is_command else _slack_text(step.plain)
    yield from map(_slack_link, letter.lines)
    if letter.left_out:
        yield f"and {letter.left_out:,} more"


def _slack_link(line: Line) -> str:
    return f"{line.tag.upper()} <{line.url}|{_slack_text(line.text)}>"


def _slack_text(text: str) -> str:
    """Slack's links and mentions are all in angle brackets."""
    return html.escape(one_line(text, 4000), quote=False)


CHANNEL = Channel(render=_render, send=_send, batches=True, is_capped=False, title="The webhook of route {route}")
