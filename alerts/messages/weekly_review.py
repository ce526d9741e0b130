"""The weekly mail of the Review page, for the routes that ask for it."""

from collections import defaultdict
from datetime import datetime, time
from fnmatch import fnmatchcase
from glob import has_magic

from alerts.deciding.timing import Terms
from alerts.history.review.figures import query_of
from alerts.history.review.period import WEEK, Review
from alerts.history.review.sections import sections_of
from alerts.messages.letter import Letter, Line, link
from alerts.messages.rendering import render
from alerts.models import Message, Pulse
from health.text.words import one_line, some_of
from store.accounts.viewer import COMMAND_LINE, Viewer
from store.config.file import current_config
from store.config.route_checks import TEAM, as_tuple
from store.config.routes import Route
from store.config.team_templates import for_teams
from store.models import Role
from store.queries.parameters import TimeRange
from store.queries.teams import known_teams
from store.queries.viewpoint import Viewpoint

_MOST_OF_A_SECTION = 4


def is_review_due(terms: Terms) -> bool:
    if terms.now.weekday() or terms.now.hour < terms.settings.digest_hour or not any(r.review for r in terms.routes):
        return False
    return Pulse.objects.values_list("review_on", flat=True).first() != terms.now.date()


def post_reviews(terms: Terms) -> None:
    end = datetime.combine(terms.now.date(), time(), terms.now.tzinfo)
    for route in filter(lambda each: each.review, terms.routes):
        for teams, addresses in _readers_of(route).items():
            letter = _letter(route, teams, TimeRange(end - WEEK, end))
            if letter:
                Message.objects.bulk_create(render(letter, address, terms.now) for address in addresses)
    today = {"review_on": terms.now.date()}
    Pulse.objects.update_or_create(pk=1, defaults=today, create_defaults=today | {"cycled_at": terms.now})


def _readers_of(route: Route) -> dict[frozenset[str] | None, list[str]]:
    """Its addresses, by the teams that each one's review is about. None if it doesn't go by team."""
    teams = route.teams_among(known_teams(current_config())) if route.knows_of_teams else []
    readers: defaultdict[frozenset[str] | None, list[str]] = defaultdict(list)
    for to in as_tuple(route.to):
        if TEAM in to:
            for team in teams:
                readers[frozenset([team])] += for_teams(to, [team])
        elif teams or not route.match.team:
            readers[frozenset(teams) if route.match.team else None].append(to)
    return readers


def _letter(route: Route, teams: frozenset[str] | None, span: TimeRange) -> Letter | None:
    names = [cluster.name for cluster in Viewpoint(COMMAND_LINE).clusters.values()]
    patterns = as_tuple(route.match.cluster) or ("*",)
    clusters = frozenset(name for name in names if any(fnmatchcase(name, pattern) for pattern in patterns))
    reader = Viewer(route.name, Role.VIEWER, clusters, frozenset(as_tuple(route.match.namespace)) or None)
    if teams:
        reader = reader.within(Viewer(route.name, Role.VIEWER, None, frozenset(), teams))
        clusters &= reader.scope.clusters or frozenset()
    # The links carry the route's limits, as whoever follows them may see more. A list's filter takes no patterns.
    viewpoint = Viewpoint(reader, cluster_names=sorted(clusters) if len(clusters) < len(names) else ())
    namespaces = sorted({*(reader.namespaces or ()), *(each.namespace for each in reader.scope.places)})
    review = Review(viewpoint, span, [] if any(map(has_magic, namespaces)) else namespaces)
    lines = []
    for section in (each.cut(_MOST_OF_A_SECTION) for each in sections_of(review)):
        for figure in section.figures:
            text = "{}. {}: {} (before: {}). {}".format(section.title, figure.label, *figure.texts, figure.note.plain)
            lines.append(Line("info", one_line(text, 400), f"{link(figure.page)}?{figure.query}"))
        if section.left_out:
            whole = f"{link('review')}?{query_of(review.filters(span))}#{section.id}"
            lines.append(Line("info", f"{section.title}. {section.left_out}", whole))
    letter = Letter(
        kind=Message.Kind.DIGEST,
        subject=f"Review of {some_of(clusters, 2)}, for the week from {span.start:%Y-%m-%d}",
        clusters=clusters,
        introduction=f"Each figure is set against the week before, and links to its rows. More is at {link('review')}",
        lines=lines,
    )
    return letter if clusters else None
