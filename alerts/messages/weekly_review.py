"""The weekly mail of the Review page, for the routes that ask for it."""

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
from store.config.route_checks import as_tuple
from store.config.routes import Route
from store.models import Role
from store.queries.parameters import TimeRange
from store.queries.viewpoint import Viewpoint

_MOST_OF_A_SECTION = 4


def is_review_due(terms: Terms) -> bool:
    if terms.now.weekday() or terms.now.hour < terms.settings.digest_hour or not any(r.review for r in terms.routes):
        return False
    return Pulse.objects.values_list("review_on", flat=True).first() != terms.now.date()


def post_reviews(terms: Terms) -> None:
    end = datetime.combine(terms.now.date(), time(), terms.now.tzinfo)
    for route in terms.routes:
        if route.review and (letter := _letter(route, TimeRange(end - WEEK, end))):
            for address in as_tuple(route.to):
                render(letter, address, terms.now).save()
    today = {"review_on": terms.now.date()}
    Pulse.objects.update_or_create(pk=1, defaults=today, create_defaults=today | {"cycled_at": terms.now})


def _letter(route: Route, span: TimeRange) -> Letter | None:
    names = [cluster.name for cluster in Viewpoint(COMMAND_LINE).clusters.values()]
    patterns = as_tuple(route.match.cluster) or ("*",)
    clusters = frozenset(name for name in names if any(fnmatchcase(name, pattern) for pattern in patterns))
    reader = Viewer(route.name, Role.VIEWER, clusters, frozenset(as_tuple(route.match.namespace)) or None)
    # The links carry the route's limits, as whoever follows them may see more. A list's filter takes no patterns.
    viewpoint = Viewpoint(reader, cluster_names=sorted(clusters) if len(clusters) < len(names) else ())
    namespaces = sorted(reader.namespaces or ())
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
