"""Icons, badges, times and navigation, for any page."""

from collections.abc import Mapping
from datetime import datetime

from django import template
from django.conf import settings
from django.template import RequestContext
from django.templatetags.static import static
from django.urls import reverse
from django.utils import timezone
from django.utils.html import format_html, format_html_join

from health.text.words import format_duration, format_time

register = template.Library()

TONES_WITH_ICONS = ("critical", "warning", "info", "healthy", "unknown", "past")
NO_VALUE = "\N{EN DASH}"


@register.simple_tag
def is_demo() -> bool:
    return bool(settings.DEMO)


@register.simple_tag
def icon(name: str) -> str:
    return format_html('<svg class="icon" aria-hidden="true"><use href="{}#{}"/></svg>', static("icons.svg"), name)


@register.simple_tag
def badge(tone: str, label: str = "") -> str:
    """A severity is a tone. Each tone has its own icon, so that colour is never the only sign."""
    sign = icon(tone) if tone in TONES_WITH_ICONS else ""
    return format_html('<span class="badge {}">{}{}</span>', tone, sign, label or tone.capitalize())


@register.filter
def when(moment: datetime | None) -> str:
    """The browser turns it into local time, and keeps UTC for hovering."""
    if not moment:
        return NO_VALUE
    return format_html(
        '<time data-local datetime="{0}" title="{1}">{1}</time>', moment.isoformat(), format_time(moment)
    )


@register.simple_tag
def current_time() -> str:
    return when(timezone.now())


@register.filter
def value_for(mapping: Mapping[str, object], key: str) -> object:
    return mapping.get(key)


@register.filter
def with_code(sentence: str) -> str:
    """The rules' descriptions mark code with backticks."""
    parts = sentence.split("`")
    marked = [format_html("<code>{}</code>", part) if index % 2 else part for index, part in enumerate(parts)]
    return format_html_join("", "{}", [(part,) for part in marked])


@register.filter
def ago(moment: datetime | None, now: datetime | None = None) -> str:
    """`3 min ago` or `in 3 min`."""
    if not moment:
        return NO_VALUE
    elapsed = (now or timezone.now()) - moment
    text = ("{} ago" if elapsed.total_seconds() > -1 else "in {}").format(format_duration(elapsed))
    return format_html('<time datetime="{}" title="{}">{}</time>', moment.isoformat(), format_time(moment), text)


@register.simple_tag(takes_context=True)
def nav_item(context: RequestContext, url_name: str, label: str, icon_name: str) -> str:
    """Where `keep_view` is set, the link keeps the rewind time and the choice of clusters."""
    path, here = reverse(url_name), context.request.path
    is_current = here == path or (url_name != "fleet" and here.startswith(path))
    # An incident's page is not under its list's address.
    is_current |= url_name == "alerts" and getattr(context.request.resolver_match, "url_name", "") == "incident"
    current = format_html(' aria-current="{}"', "page") if is_current else ""
    if context.get("keep_view") and (visit := context.get("visit")):
        path = visit.links.to_page(url_name) if url_name == "fleet" else visit.links.to_list(url_name)
    return format_html('<li><a href="{}"{}>{}{}</a></li>', path, current, icon(icon_name), label)
