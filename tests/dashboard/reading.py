"""Read pages as a person would: their text, their links and their charts."""

import json
import re
from html import unescape

from django.urls import reverse
from django.utils import timezone
from django.utils.html import strip_tags

from alerts.cycle import follow_without_sending
from alerts.models import IncidentRecord
from store.models import Cluster, FindingVersion

LISTS = (
    *("fleet", "findings", "nodes", "pods", "workloads", "changes", "leases"),
    *("terminations", "evictions", "probes", "reservations", "shutdowns", "versions", "restarts", "downtime"),
)
DOWN = "worker-2.example.com"


def finding_url(rule, name):
    return reverse("finding", args=[FindingVersion.objects.filter(rule=rule, name=name).first().finding_id])


def every_page():
    """Of `tests.support.fleet`."""
    follow_without_sending(Cluster.objects.get(name="prod"), timezone.now())
    return [
        *map(reverse, LISTS),
        reverse(
            "incident",
            args=[IncidentRecord.objects.filter(rule="node-down", cluster__name="prod").earliest("opened_at").pk],
        ),
        "/search/?search=w",
        "/review/",
        *(f"/clusters/prod/?colour={colouring}" for colouring in ("state", "lease", "commitment")),
        finding_url("node-down", DOWN),
        f"/nodes/prod/{DOWN}/",
        *(f"/nodes/prod/worker-1/?what_if={question}" for question in ("", "drain", "node-loss")),
        "/pods/prod/db/pg-0/",
        "/pods/prod/shop/gone.v1/",
        "/workloads/prod/shop/Deployment/web/",
    ]


def html_of(client, url, **parameters):
    response = client.get(url, parameters)
    assert response.status_code == 200, url
    return response.content.decode()


def text_of(client, url, part=None, **parameters):
    """`part` is the id of a section."""
    html = html_of(client, url, **parameters)
    html = re.search(rf'<section[^>]* id="{part}".*?</section>', html, re.DOTALL)[0] if part else html
    html = re.sub(r"<script.*?</script>", "", html, flags=re.DOTALL)
    return " ".join(unescape(strip_tags(re.sub(r"</?(td|dt|dd|li|span|div)\b", r" \g<0>", html))).split())


def links_in(html):
    return [unescape(link) for link in re.findall(r'<a [^>]*href="([^"]*)"', html)]


def data_in(html):
    """Each `json_script`, by its id."""
    return {
        name: json.loads(data) for name, data in re.findall(r'<script id="(.*?)" type=".*?json">(.*?)</script>', html)
    }


def figure_of(client, url, slug, **parameters):
    return data_in(html_of(client, url, **parameters))[f"chart-{slug}-figure"]


def bars_of(client, url, slug, **parameters):
    """Each label with its value in each series."""
    figure = figure_of(client, url, slug, **parameters)
    return {
        label: values
        for label, *values in zip(
            figure["layout"]["yaxis"]["ticktext"], *(trace["x"] for trace in figure["data"]), strict=True
        )
    }


def names_on(client, url, **parameters):
    return [row.name for row in client.get(url, parameters).context["page"]]
