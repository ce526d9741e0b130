"""What the channels that post to a service share."""

import re
from typing import Any

from alerts.channels.failures import DeliveryError, Fault
from alerts.messages.letter import Section
from alerts.models import Message
from store.config.routes import Route

_ZERO_WIDTH_SPACE = "\u200b"
# The bracket of "[CRITICAL] " makes no link, and one zero-width space would halve the room in an SMS.
_START_OF_MARKUP = re.compile(r"[@<]|\](?! )|www|:(?=//)")


def settings_for(message: Message, route: Route | None) -> Any:
    if route is None:
        raise DeliveryError("Its route no longer has this channel", Fault.PERMANENT)
    return route.target_of(message.recipient)


def inert(text: str) -> str:
    """Text from a cluster that no chat or pager turns into a mention or a link. It looks the same."""
    return _START_OF_MARKUP.sub(rf"\g<0>{_ZERO_WIDTH_SPACE}", text)


def paragraphs_of(section: Section) -> dict[str, list[str]]:
    """The body of one incident by heading, what matters most first. A command starts with `$ `."""
    paragraphs = {
        "Impact": list(section.impact),
        "Caused by": [root.text for root in section.roots],
        "Changed just before": list(section.changes),
        "What to do": [f"$ {step.plain}" if step.is_command else step.plain for step in section.remedy],
        "Evidence": list(section.evidence),
        "The end of its log": list(section.log),
        "Also in this incident": [section.related_counts] if section.related_counts else [],
    }
    return {heading: lines for heading, lines in paragraphs.items() if lines}


def inert_lines(lines: list[str]) -> list[str]:
    """Commands are ours, and must stay fit to paste."""
    return [
        line if line.startswith("$ kube") and not set(line) & set("@<") and "://" not in line else inert(line)
        for line in lines
    ]
