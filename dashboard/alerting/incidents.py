"""Acknowledging an incident, closing its alerts, and writing a note on it."""

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.urls import reverse
from django.utils import timezone
from django.utils.html import format_html
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.http import require_POST

from alerts.acknowledgements import (
    LONGEST_COMMENT,
    AlreadyAcknowledgedError,
    acknowledge,
    withdraw_acknowledgement,
)
from alerts.left_open import close_alerts
from alerts.models import IncidentRecord
from alerts.notes import add_note
from alerts.queries import visible_incidents
from dashboard.alerting.viewers import for_role
from dashboard.templatetags.ui import when
from health.text.words import count_of, one_line, some_of
from store.accounts.viewer import Viewer
from store.models import Role
from store.queries.parameters import ParameterError
from store.queries.viewpoint import Viewpoint


@require_POST
@for_role(Role.OPERATOR)
def set_acknowledgement(request: HttpRequest, viewer: Viewer, id: str) -> HttpResponse:
    incident = get_object_or_404(visible_incidents(Viewpoint(viewer)), pk=id)
    try:
        _change_acknowledgement(request, incident, viewer)
    except AlreadyAcknowledgedError as error:
        given, comment = error.standing, one_line(request.POST.get("comment", ""), LONGEST_COMMENT)
        said = f": “{given.comment}”" if given.comment else ""
        unsaved = f" Your comment was not saved: “{comment}”." if comment else ""
        refusal = "Nothing was changed, because {} has acknowledged it meanwhile, at {}{}.{}"
        messages.warning(request, format_html(refusal, given.author, when(given.at), said, unsaved))
    return _back(request)


@require_POST
@for_role(Role.OPERATOR)
def close_left_open(request: HttpRequest, viewer: Viewer, id: str) -> HttpResponse:
    try:
        close_alerts(get_object_or_404(visible_incidents(Viewpoint(viewer)), pk=id), viewer, timezone.now())
    except ParameterError as error:
        messages.info(request, f"Nothing was changed: {error.problem}.")
    else:
        messages.success(request, "Its alerts are being closed.")
    return _back(request)


def _back(request: HttpRequest) -> HttpResponse:
    back = request.POST.get("next", "")
    return redirect(back if back.startswith("/") and url_has_allowed_host_and_scheme(back, None) else "alerts")


@require_POST
@for_role(Role.OPERATOR)
def write_note(request: HttpRequest, viewer: Viewer, id: str) -> HttpResponse:
    incident, text = get_object_or_404(visible_incidents(Viewpoint(viewer)), pk=id), request.POST.get("text", "")
    try:
        note, sent = add_note(incident, viewer, timezone.now(), text, notify="notify" in request.POST)
    except ParameterError as error:
        messages.error(request, f"Not saved: {error.problem}. You wrote: {one_line(text, 5000)}")
    else:
        if note.notify:
            went = f"is on its way in {count_of(sent, 'message')}" if sent else "has nobody to go to yet"
            messages.success(request, f"The note {went}. Later alarms about this incident will quote it.")
    return redirect(f"{reverse('incident', args=[id])}#timeline")


def _change_acknowledgement(request: HttpRequest, incident: IncidentRecord, viewer: Viewer) -> None:
    """The form names the author that its page showed, so that nobody undoes what they have not seen."""
    if "withdraw" in request.POST:
        withdraw_acknowledgement(incident, viewer, seen=request.POST.get("seen"))
        messages.success(request, "The acknowledgement is withdrawn.")
    elif incident.ended_at:
        messages.info(request, "That incident has already ended.")
    else:
        comment, seen = request.POST.get("comment", ""), request.POST.get("seen", "")
        given = acknowledge(incident, viewer, timezone.now(), comment, seen=seen)
        done = f"You have taken over from {given.replaced['author']}" if given.replaced else "Acknowledged"
        done += f" for {some_of(given.namespaces)}" if incident.is_shared and given.namespaces else ""
        messages.success(request, f"{done}. It is mailed again only if it gets worse, and when it resolves.")
