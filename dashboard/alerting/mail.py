"""The mail log, one message, and the buttons to test and to send again."""

from collections.abc import Sequence

from django.conf import settings
from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.db.models import Q
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils import timezone
from django.views.decorators.http import require_POST, require_safe

from alerts.channels.eml_files import mail_folder
from alerts.deciding.matching import all_routes
from alerts.failed_messages import dismiss, send_again
from alerts.filters import MessageFilter
from alerts.messages.test_message import outcome_of, send_test
from alerts.models import Message
from alerts.queries import is_given_up, visible_messages
from dashboard.alerting.viewers import for_role
from dashboard.listing import form_of
from dashboard.paging import page_of
from health.errors import InputError
from health.text.words import count_of
from store.accounts.viewer import Viewer, audit
from store.config import Config
from store.config.file import current_config
from store.config.routes import Route
from store.config.team_warnings import team_warnings
from store.config.warnings import ConfigWarning, config_warnings
from store.models import Role
from store.queries.teams import teams_by_cluster
from store.queries.viewpoint import Viewpoint

TABS = {"": "All", "sent": "Sent", "pending": "Pending", "failed": "Failed", "held,summarized": "Over the cap"}


def mail_setup(viewer: Viewer) -> dict[str, object]:
    if settings.DEMO:
        return {}
    config = current_config()
    routes = all_routes(config.alerts, settings.ALERT_TO)
    clusters = [cluster.name for cluster in Viewpoint(viewer).clusters.values() if not cluster.removed_at]
    return {
        "has_no_routes": not routes,
        "mail_folder": mail_folder() if any(route.to for route in routes) else None,
        "may_test": routes and _may_test(viewer),
        "config_warnings": _warnings(config, routes, clusters) if viewer.scope.is_everything else [],
    }


def _warnings(config: Config, routes: Sequence[Route], clusters: Sequence[str]) -> list[ConfigWarning]:
    warnings = config_warnings(config, clusters)
    if any(route.knows_of_teams for route in routes):
        for cluster, teams in teams_by_cluster(config).items():
            warnings += team_warnings(routes, cluster, teams, config.policy_for(cluster).team_label)
    # Clusters often have the same teams.
    return list(dict.fromkeys(warnings))


@require_safe
@for_role(Role.VIEWER)
def mail_log(request: HttpRequest, viewer: Viewer) -> HttpResponse:
    rows = MessageFilter(request.GET, visible_messages(viewer).defer("text")).filtered()
    content = {"page": page_of(rows, request.GET), "tabs": TABS.items(), "state": request.GET.get("state", "")}
    content["form"] = form_of(request.GET, MessageFilter)
    if viewer.has_role(Role.OPERATOR):
        content["given_up"] = visible_messages(viewer).filter(is_given_up(timezone.now())).count()
    return render(request, "alerting/mail_log.html", content | mail_setup(viewer))


@require_safe
@for_role(Role.VIEWER)
def message_page(request: HttpRequest, viewer: Viewer, id: int) -> HttpResponse:
    mail = get_object_or_404(visible_messages(viewer), pk=id)
    return render(request, "alerting/message.html", {"mail": mail, "may_operate": viewer.has_role(Role.OPERATOR)})


@require_POST
@for_role(Role.OPERATOR)
def retry_mail(request: HttpRequest, viewer: Viewer) -> HttpResponse:
    now, id = timezone.now(), request.POST.get("id", "")
    if id and not (id.isdecimal() and len(id) < 19):
        raise Http404
    chosen = visible_messages(viewer).filter(Q(pk=id) if id else is_given_up(now))
    if "dismiss" in request.POST:
        count, done = dismiss(chosen, viewer), "taken off the banner"
    else:
        count, done = send_again(chosen, viewer, now), "put back in the outbox"
    if count:
        messages.success(request, f"{count_of(count, 'message')} {done}.")
    else:
        messages.info(request, "There was no failed message left to change.")
    return redirect("mail-log")


@require_POST
@for_role(Role.OPERATOR)
def send_test_mail(request: HttpRequest, viewer: Viewer) -> HttpResponse:
    if not _may_test(viewer):
        raise PermissionDenied
    try:
        results = send_test(viewer.name)
    except InputError as error:
        messages.error(request, f"Nothing was sent: {error}.")
    else:
        audit(viewer.name, "mail.test", "all routes")
        for result in results:
            level = messages.SUCCESS if result.state == Message.State.SENT else messages.ERROR
            messages.add_message(request, level, outcome_of(result))
    return redirect("alerts")


def _may_test(viewer: Viewer) -> bool:
    """It reaches, and names, the recipients of every cluster."""
    return viewer.has_role(Role.OPERATOR) and viewer.scope.is_everything
