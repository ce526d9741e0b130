"""The boxes of an incident's chain. There can be a thousand, which a template is slow to fill in."""

from django import template
from django.template import RequestContext
from django.utils.html import format_html_join

from dashboard.chain_diagram import Box
from dashboard.templatetags.ui import icon

register = template.Library()

_BOX = '<a class="box {}" href="{}"><span class="kind">{}{}</span><strong>{}</strong><span>{}</span></a>\n'


@register.simple_tag(takes_context=True)
def chain_boxes(context: RequestContext, given: Box | list[Box]) -> str:
    boxes, links = given if isinstance(given, list) else [given], context["visit"].links
    icons = {severity: icon(severity) for severity in {box.severity for box in boxes}}
    rows = (
        (
            box.severity,
            links.to_page("finding", box.finding.id),
            icons[box.severity],
            box.subject.kind,
            box.subject.key,
            box.words,
        )
        for box in boxes
    )
    return format_html_join("", _BOX, rows)
