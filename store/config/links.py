"""Links from a finding or an object to other tools, made from the templates in `kubevitals.yaml`."""

from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from fnmatch import fnmatchcase
from typing import NamedTuple
from urllib.parse import quote

from health.findings import Finding
from health.objects.meta import Ref
from store.config import Config
from store.config.route_checks import PLACEHOLDER, as_tuple

# A chart that starts a little before the trouble shows its onset.
_LEAD = timedelta(minutes=15)


class Link(NamedTuple):
    name: str
    url: str


def links_for(config: Config, cluster: str, finding: Finding, until: datetime) -> list[Link]:
    values = {"rule": finding.rule, "cause": finding.cause, "workload": finding.workload_name, "node": finding.node}
    return object_links(config, cluster, finding.ref, (finding.since - _LEAD, until), values)


def object_links(
    config: Config, cluster: str, subject: Ref, span: tuple[datetime, datetime], more: Mapping[str, str]
) -> list[Link]:
    """A template is left out if it needs a value that the subject doesn't have."""
    values = {"cluster": cluster, **subject._asdict(), "pod": subject.name if subject.kind == "Pod" else "", **more}
    for name, moment in zip(("from", "to"), span, strict=True):
        values |= {
            name: f"{moment.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}",
            f"{name}_ms": f"{moment.timestamp() * 1000:.0f}",
        }
    own = (template for entry in config.clusters if entry.name == cluster for template in entry.links)
    return [
        Link(template.name, PLACEHOLDER.sub(lambda found: quote(values[found[1]], safe=""), template.url))
        for template in {each.name: each for each in (*config.links, *own)}.values()
        if all(values.get(name) for name in PLACEHOLDER.findall(template.url))
        if not template.rule or any(fnmatchcase(values.get("rule", ""), each) for each in as_tuple(template.rule))
    ]
