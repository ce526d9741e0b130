"""The daily mail of advice, for the routes that ask for it."""

from collections import Counter, defaultdict
from datetime import datetime, time, timedelta
from urllib.parse import urlencode

from alerts.deciding.matching import concerns, is_silenced, team_of
from alerts.deciding.state import Alarm
from alerts.deciding.timing import Terms
from alerts.liveness.cycle_failures import Failures
from alerts.messages.content import MOST_LINES
from alerts.messages.letter import Letter, Line, link
from alerts.messages.rendering import render
from alerts.models import Message, Pulse
from alerts.state.load_and_save import namespace_labels_of, read_alarms
from health.findings import Severity
from health.text.words import count_of, one_line, some_of
from store.config.route_checks import as_tuple
from store.config.team_templates import for_teams
from store.models import FindingVersion
from store.models.findings import OPEN
from store.models.versions import CURRENT
from store.our_clock import age_of
from store.polls.cluster_sync import watched_clusters

_DAY = timedelta(days=1)
# A cluster, a rule and a cause.
Topic = tuple[str, str, str]


def is_digest_due(terms: Terms) -> bool:
    if terms.now.hour < terms.settings.digest_hour or not any(route.digest for route in terms.routes):
        return False
    sent_on = Pulse.objects.values_list("digest_on", flat=True).first()
    midnight = datetime.combine(sent_on, time(), terms.now.tzinfo) if sent_on else None
    # With the leeway, a clock that is set back over midnight doesn't repeat the digest.
    return age_of(midnight, terms.now, leeway=_DAY) >= _DAY


def post_digests(terms: Terms, failures: Failures) -> None:
    """A cluster whose advice can't be read is noted in `failures` and left out."""
    counts: defaultdict[str, Counter[Topic]] = defaultdict(Counter)
    examples: dict[tuple[str, Topic], Alarm] = {}
    routes = [route for route in terms.routes if route.digest]
    advice = FindingVersion.objects.filter(CURRENT, OPEN, severity_rank=Severity.INFO.rank)
    for cluster_id, cluster in watched_clusters().values_list("pk", "name"):
        findings: list[Alarm] = []
        with failures.caught(cluster):
            findings = list(read_alarms(advice.filter(cluster=cluster_id)))
        labels = namespace_labels_of(cluster_id) if any(route.reads_namespace_labels for route in routes) else {}
        for finding in findings:
            if is_silenced(terms.silences, cluster, finding):
                continue
            topic = (cluster, finding.rule, finding.cause)
            about = (cluster, finding, labels.get(finding.namespace, {}))
            wanting = (route for route in routes if concerns(route, *about))
            templates = (to for route in wanting for to in as_tuple(route.to))
            for address in {each for to in templates for each in for_teams(to, [team_of(finding)])}:
                counts[address][topic] += 1
                examples.setdefault((address, topic), finding)
    for address, topics in counts.items():
        clusters = frozenset(topic[0] for topic in topics)
        shown = sorted(topics.most_common(MOST_LINES))
        letter = Letter(
            kind=Message.Kind.DIGEST,
            subject=f"Daily advice for {some_of(clusters, 2)}: {count_of(topics.total(), 'finding')}",
            clusters=clusters,
            introduction="None of this is urgent. Each link leads to the evidence and what to do.",
            lines=[_line(topic[0], examples[address, topic], count) for topic, count in shown],
            left_out=topics.total() - sum(count for _, count in shown),
        )
        render(letter, address, terms.now).save()
    today = {"digest_on": terms.now.date()}
    Pulse.objects.update_or_create(pk=1, defaults=today, create_defaults=today | {"cycled_at": terms.now})


def _line(cluster: str, example: Alarm, count: int) -> Line:
    text = one_line(f"{cluster}: {example.title}", 400)
    if count == 1:
        return Line(example.severity, text, link("findings", example.id))
    alike = urlencode({"cluster": cluster, "rule": example.rule, "cause": example.cause, "severity": example.severity})
    return Line(example.severity, f"{text}, and {count - 1:,} more like it", f"{link('findings')}?{alike}")
