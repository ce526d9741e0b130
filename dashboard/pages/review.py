"""A week, or any range, against the one before."""

import re

from django.urls import reverse

from alerts.history.review.figures import query_of
from alerts.history.review.period import review_from
from alerts.history.review.sections import sections_of
from dashboard.page_context import Content, Visit, page
from store.queries.parameters import local_period_from, value_of

_DATE = re.compile(r"\d{4}-\d\d-\d\d")


@page("review.html")
def review(visit: Visit) -> Content:
    parameters = visit.parameters.copy()
    parameters.update(local_period_from(visit.parameters))
    found = review_from(visit.viewpoint, parameters)
    # A link can give a time, which a field for a date would drop.
    given = {name: value_of(visit.parameters, name) for name in ("since", "until")}
    return {
        "review": found,
        "sections": [section.cut() for section in sections_of(found)],
        "types": {name: "search" if text and not _DATE.fullmatch(text) else "date" for name, text in given.items()},
        "address": f"{reverse('review')}?{query_of(found.filters(found.span))}",
    }
