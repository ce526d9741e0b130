"""A week, or any range, against the one before."""

from alerts.history.review.period import review_from
from alerts.history.review.sections import sections_of
from dashboard.page_context import Content, Visit, page


@page("review.html")
def review(visit: Visit) -> Content:
    found = review_from(visit.viewpoint, visit.parameters)
    return {"review": found, "sections": sections_of(found)}
