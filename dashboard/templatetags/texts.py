"""A `Text` as HTML: each object that it names is a link, and each time is in the reader's zone."""

from django import template
from django.template import RequestContext
from django.utils.html import format_html, format_html_join

from dashboard.templatetags.ui import when
from health.text.parts import Name, Part, Text, Time

register = template.Library()


@register.simple_tag(takes_context=True)
def worded(context: RequestContext, text: Text, cluster_id: int | None = None) -> str:
    """Without a cluster there are no links, as inside another link."""

    def html_of(part: Part) -> str:
        if isinstance(part, Time):
            return when(part.at)
        if isinstance(part, Name) and cluster_id is not None:
            url = context["visit"].links.to_reference(cluster_id, part.ref)
            return format_html('<a class="reference" href="{}">{}</a>', url, part.words)
        return part if isinstance(part, str) else part.words

    return format_html_join("", "{}", ((html_of(part),) for part in text.parts))
