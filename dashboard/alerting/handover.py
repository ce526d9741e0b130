"""What one shift tells the next."""

from django.conf import settings

from alerts.history.handover.contents import handover_of
from alerts.history.handover.report import report_of_handover
from alerts.history.handover.shift import shift_from
from dashboard.page_context import Content, Visit, page
from store.models import Role

_RANGES = ("8h", "12h", "24h", "3d", "7d")


@page("handover.html")
def handover(visit: Visit) -> Content:
    shift = shift_from(visit.viewpoint, visit.parameters)
    found = handover_of(shift)
    return {
        "shift": shift,
        "handover": found,
        "markdown": report_of_handover(found),
        "ranges": _RANGES,
        "began": shift.span.start.isoformat() if visit.parameters.get("since") else "",
        "may_operate": visit.viewpoint.viewer.has_role(Role.OPERATOR) and not settings.DEMO,
    }
