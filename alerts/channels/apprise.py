"""The Apprise channel, for the many services that its library knows, such as Teams, Discord and ntfy."""

import logging
from collections.abc import Iterator
from typing import TYPE_CHECKING

from alerts.channels.answers import reason_in
from alerts.channels.channel import Body, Channel
from alerts.channels.failures import DeliveryError, Fault
from alerts.channels.fitting import leading_lines, without_its_middle
from alerts.channels.targets import inert, inert_lines, paragraphs_of, settings_for
from alerts.channels.web import ANSWER_SECONDS, failure_from, unlogged
from alerts.messages.letter import Letter
from alerts.models import Message
from store.config.routes import Route
from store.config.secrets import secret

if TYPE_CHECKING:
    from apprise import NotifyBase

# Even where a service takes more, nobody reads more in a chat.
_LONGEST_BODY = 1650
# Where a service has no title, Apprise puts it before the body, with CR LF between.
_BETWEEN_TITLE_AND_BODY = 2
_TYPES = {"critical": "failure", "warning": "warning"}


def _render(letter: Letter, message: Message) -> Body:
    return Body(leading_lines("\n".join(_lines(letter)), _LONGEST_BODY))


def _lines(letter: Letter) -> Iterator[str]:
    """What matters most comes first, since the end may be cut off: which incidents there are, then each one's facts."""
    is_batch = len(letter.sections) + len(letter.lines) > 1
    yield from [inert(letter.introduction)] if letter.introduction else []
    yield from [letter.footnote] if letter.footnote else []
    headlines = [section.headline for section in letter.sections] if is_batch else []
    yield from (f"{line.tag.upper()} {inert(line.text)}" for line in (*headlines, *letter.lines))
    for section in letter.sections:
        paragraphs = paragraphs_of(section)
        yield from ("", inert(section.headline.text)) if is_batch else ()
        yield from inert_lines(paragraphs.pop("Impact", []))
        yield from (section.facts, section.incident_url or section.headline.url)
        for heading, lines in paragraphs.items():
            yield from ("", f"{heading}:", *inert_lines(lines))


def _send(message: Message, route: Route | None) -> None:
    # It loads some hundred services, which few installations need.
    import apprise

    url, services = secret(settings_for(message, route)), apprise.Apprise()
    kind = _TYPES.get(message.severity, "success" if message.kind == Message.Kind.RESOLVED else "info")
    with unlogged() as withheld:
        if not services.add(url):
            raise DeliveryError("Apprise knows no service with such a URL", Fault.RECIPIENT)
        for service in services:
            if service.socket_read_timeout == type(service).socket_read_timeout:
                service.socket_read_timeout = max(service.socket_read_timeout, ANSWER_SECONDS)
            title, body = inert(message.subject), message.text
            if service.overflow_mode != apprise.OverflowMode.SPLIT:
                title, body = _fitted(title, body, service)
                # For text that grows as Apprise turns it into the service's markup.
                service.overflow_mode = apprise.OverflowMode.TRUNCATE
            if not apprise.Apprise(service).notify(body, title, apprise.NotifyType(kind), apprise.NotifyFormat.TEXT):
                raise _failure(withheld, url)


def _fitted(title: str, body: str, service: "NotifyBase") -> tuple[str, str]:
    """Apprise would cut in mid-command, and drop the end of a subject, which names the workloads that are down."""
    room = service.body_maxlen
    if service.title_maxlen <= 0:
        room -= len(title) + _BETWEEN_TITLE_AND_BODY
    else:
        title = without_its_middle(title, service.title_maxlen)
        if service.overflow_amalgamate_title:
            room -= len(title) + service.overflow_max_display_count_width + service.overflow_buffer
    if fitted := leading_lines(body, room):
        return title, fitted
    # Apprise sends nothing without a body.
    return "", without_its_middle(title, service.body_maxlen - service.overflow_buffer)


def _failure(withheld: list[logging.LogRecord], url: str) -> DeliveryError:
    """Apprise gives the reason only to its log."""
    warnings = [record for record in withheld if record.name == "apprise" and record.levelno >= logging.WARNING]
    errors = (record.exc_info[1] for record in warnings if record.exc_info)
    if error := next((each for each in errors if isinstance(each, OSError)), None):
        return failure_from(error)
    reason = reason_in(" ".join(record.getMessage() for record in warnings), [url])
    return DeliveryError(f"The service refused it: {reason or 'try its URL with `apprise -vv`'}", Fault.RECIPIENT)


CHANNEL = Channel(
    render=_render,
    send=_send,
    batches=True,
    is_capped=True,
    describe_success=lambda: "accepted by the service",
    title="Apprise on route {route}",
)
