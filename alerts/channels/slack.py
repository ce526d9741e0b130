"""The Slack channel: by incoming webhook or, with a token, with each incident's later messages in its thread.

Text from a cluster goes only into plain-text and rich-text blocks, in which Slack finds no mention or link.
"""

import html
from collections.abc import Iterator
from typing import Any

import msgspec

from alerts.channels.answers import reason_in
from alerts.channels.channel import Body, Channel
from alerts.channels.failures import DeliveryError, Fault
from alerts.channels.targets import inert, paragraphs_of, settings_for
from alerts.channels.web import ask
from alerts.messages.letter import Letter, Line, Section, link
from alerts.models import Message
from store.config.routes import Route, Slack
from store.config.secrets import secret, secret_url

_MOST_BLOCKS = 50
_LONGEST_TEXT = 3000
# Slack documents no such limit, but refuses blocks of about 13,000 characters in all.
_LONGEST_MESSAGE = 11_000
_LONGEST_ANSWER = 256 * 1024
_ABOUT_THE_MESSAGE = ("invalid_blocks", "invalid_blocks_format", "msg_too_long", "msg_blocks_too_long", "no_text")
_ABOUT_THE_CHANNEL = ("channel_not_found", "not_in_channel", "is_archived")
_FAULTS = dict.fromkeys(_ABOUT_THE_MESSAGE, Fault.PERMANENT) | dict.fromkeys(_ABOUT_THE_CHANNEL, Fault.MISSING)
_SIGNS = {
    "critical": "\N{LARGE RED CIRCLE}",
    "warning": "\N{LARGE ORANGE CIRCLE}",
    "resolved": "\N{LARGE GREEN CIRCLE}",
}

_Block = dict[str, Any]


class _Answer(msgspec.Struct):
    ok: bool = False
    error: str = ""
    ts: str = ""


def _render(letter: Letter, message: Message) -> Body:
    blocks: list[_Block] = []
    for block in _blocks(letter):
        if len(blocks) == _MOST_BLOCKS - 1 or len(msgspec.json.encode([*blocks, block])) > _LONGEST_MESSAGE:
            blocks.append(_links([("More is on the Incidents page", link("alerts"))]))
            break
        blocks.append(block)
    notification = html.escape(inert(message.subject), quote=False)
    body = {"text": notification, "blocks": blocks, "mrkdwn": False, "unfurl_links": False, "unfurl_media": False}
    return Body(msgspec.json.encode(body).decode())


def _blocks(letter: Letter) -> Iterator[_Block]:
    if not letter.sections:
        yield _plain(f"{letter.subject}\n{letter.introduction}".strip())
    for section in letter.sections:
        yield from _of_section(section)
    for line in letter.lines:
        yield _rich(
            _run(
                [_text(_signed(line) + " "), *([{"type": "link", "url": line.url, "text": "Open"}] if line.url else [])]
            )
        )
    if rest := " ".join(filter(None, (f"And {letter.left_out:,} more." if letter.left_out else "", letter.footnote))):
        yield _plain(rest)


def _of_section(section: Section) -> Iterator[_Block]:
    yield _rich(_run([_text(_signed(section.headline), bold=True), _text(f"\n{section.facts}")]))
    yield _links([("Timeline", section.incident_url), ("Finding", section.headline.url), *section.links])
    for heading, lines in paragraphs_of(section).items():
        parts = [_run([_text(heading, bold=True)])]
        for line in lines:
            is_code = line.startswith("$ ") or heading == "The end of its log"
            parts.append(
                _run([_text(line.removeprefix("$ "))], "rich_text_preformatted" if is_code else "rich_text_section")
            )
        yield _rich(*parts)


def _signed(line: Line) -> str:
    return f"{_SIGNS.get(line.tag, '')} {line.tag.upper()} {line.text}".strip()


def _text(text: str, *, bold: bool = False) -> _Block:
    return {"type": "text", "text": text[:_LONGEST_TEXT] or " "} | ({"style": {"bold": True}} if bold else {})


def _run(elements: list[_Block], kind: str = "rich_text_section") -> _Block:
    return {"type": kind, "elements": elements}


def _rich(*parts: _Block) -> _Block:
    return {"type": "rich_text", "elements": list(parts)}


def _plain(text: str) -> _Block:
    return {"type": "section", "text": {"type": "plain_text", "text": text[:_LONGEST_TEXT], "emoji": False}}


def _links(links: list[tuple[str, str]]) -> _Block:
    parts = [part for text, url in links if url for part in (_text(" · "), {"type": "link", "url": url, "text": text})]
    return _rich(_run(parts[1:]))


def _send(message: Message, route: Route | None) -> str | None:
    settings: Slack = settings_for(message, route)
    if settings.webhook:
        ask(secret_url(settings.webhook), message.text, {})
        return None
    body = msgspec.json.decode(message.text) | {"channel": settings.channel}
    thread = Message.objects.filter(message_id__in=message.references).exclude(receipt="").order_by("pk").first()
    if thread:
        # A reply shows only in its thread, where nobody would see a note, or that it has turned critical.
        is_news = message.kind == Message.Kind.NOTE or message.severity == "critical" != thread.severity
        body |= {"thread_ts": thread.receipt, "reply_broadcast": is_news}
    token = secret(settings.token)
    headers = {"Authorization": f"Bearer {token}"}
    said = ask(secret_url(settings.url), msgspec.json.encode(body).decode(), headers, _LONGEST_ANSWER).body
    try:
        answer = msgspec.json.decode(said, type=_Answer)
    except msgspec.DecodeError:
        raise DeliveryError("The answer is not Slack's", Fault.RECIPIENT) from None
    if not answer.ok:
        fault = _FAULTS.get(answer.error, Fault.RECIPIENT)
        raise DeliveryError(f"Slack refused it: {reason_in(answer.error, [token])}", fault)
    return thread.receipt if thread else answer.ts


CHANNEL = Channel(
    render=_render,
    send=_send,
    batches=True,
    is_capped=True,
    describe_success=lambda: "accepted by Slack",
    title="Slack on route {route}",
    has_threads=True,
)
