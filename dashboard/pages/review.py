"""A week, or any range, against the one before."""

from alerts.history.review import review_from
from dashboard.page_context import Content, Visit, page


@page("review.html")
def review(visit: Visit) -> Content:
    found = review_from(visit.viewpoint, visit.parameters)
    return {"review": found, "sections": found.sections()}
