"""List, preview, start and end silences."""

from collections.abc import Mapping
from dataclasses import fields
from datetime import datetime
from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils import timezone
from django.utils.html import format_html
from django.utils.safestring import mark_safe
from django.views.decorators.http import require_http_methods, require_POST, require_safe

from alerts.deciding.matching import Matchers
from alerts.known_names import suggested_names
from alerts.models import Silence
from alerts.queries import visible_silences
from alerts.silences import LONGEST_REASON, Preview, draft_silence, end_silence, preview, silence_window, start_silence
from dashboard.alerting.viewers import for_role
from dashboard.paging import page_of
from dashboard.templatetags.ui import when
from health.text.words import count_of
from store.accounts.viewer import Viewer
from store.config.file import current_config
from store.models import Role
from store.queries.parameters import ParameterError
from store.queries.viewpoint import Viewpoint

MATCHER_NAMES = [field.name for field in fields(Matchers)]


def _rule_choices() -> list[tuple[str, str]]:
    return [("", "Any"), *((rule, rule) for rule in sorted(current_config().all_rules))]


class SilenceForm(forms.Form):
    cluster = forms.ChoiceField(required=False)
    node = forms.CharField(required=False, help_text="With its pods. Names may hold *.")
    namespace = forms.CharField(required=False)
    name = forms.CharField(required=False, label="Object or workload")
    rule = forms.ChoiceField(required=False, choices=_rule_choices)
    severity = forms.ChoiceField(
        required=False, choices=[("", "Any"), ("warning", "Only warnings"), ("critical", "Only critical")]
    )
    labels = forms.CharField(required=False, help_text="Such as app=web, tier=batch.")
    group = forms.CharField(required=False, label="Incident", help_text="Filled in by an incident's Silence link.")
    starts_at = forms.DateTimeField(
        required=False,
        label="Start",
        # The page's script names the browser's zone here, and sends the time with it.
        help_text=mark_safe("In <span data-time-zone>UTC</span>. Empty for now."),
        widget=forms.DateTimeInput({"type": "datetime-local"}),
    )
    duration = forms.CharField(initial="2h", help_text="Such as 30m, 2h or 7d.")
    reason = forms.CharField(required=False, max_length=LONGEST_REASON)

    def __init__(self, viewer: Viewer, given: Mapping[str, Any] | None) -> None:
        super().__init__(given, label_suffix="")
        self.viewer = viewer
        names = [(cluster.name, cluster.name) for cluster in Viewpoint(viewer).clusters.values()]
        choices = [("", "All"), *names] if viewer.clusters is None else names
        self.fields["cluster"] = forms.ChoiceField(required=False, choices=choices)
        for name in ("node", "namespace", "name"):
            self.fields[name].widget.attrs |= {"list": f"known-{name}", "autocomplete": "off", "autocapitalize": "off"}

    def clean_starts_at(self) -> datetime | None:
        starts_at: datetime | None = self.cleaned_data["starts_at"]
        if starts_at:
            self.fields["starts_at"].widget.attrs["data-at"] = starts_at.isoformat()
        return starts_at

    def clean_labels(self) -> dict[str, str]:
        pairs = [pair.partition("=") for pair in self.cleaned_data["labels"].replace(",", " ").split()]
        if not all(equals for _, equals, _ in pairs):
            raise forms.ValidationError("Write each as key=value.")
        return {key: value for key, _, value in pairs}

    def matchers(self) -> Matchers:
        return Matchers(**{name: self.cleaned_data[name] for name in MATCHER_NAMES})

    def window(self, now: datetime) -> tuple[datetime, datetime]:
        return silence_window(now, self.cleaned_data["starts_at"], None, self.cleaned_data["duration"])

    def suggestions(self) -> dict[str, list[str]]:
        chosen = getattr(self, "cleaned_data", {})
        viewpoint = Viewpoint(self.viewer, cluster_names=[chosen["cluster"]] if chosen.get("cluster") else [])
        return suggested_names(viewpoint, Matchers(namespace=chosen.get("namespace", "")))

    def start(self, now: datetime) -> Silence:
        rest = {name: value for name, value in self.cleaned_data.items() if name not in MATCHER_NAMES}
        silence = draft_silence(self.viewer, self.matchers(), now, **rest)
        start_silence(silence)
        return silence


@require_safe
@for_role(Role.VIEWER)
def silence_list(request: HttpRequest, viewer: Viewer) -> HttpResponse:
    page, now = page_of(visible_silences(viewer).order_by("-ends_at", "-pk"), request.GET), timezone.now()
    rows = [(silence, silence.state_at(now)) for silence in page]
    content = {"page": page, "rows": rows, "may_operate": viewer.has_role(Role.OPERATOR)}
    return render(request, "alerting/silences.html", content)


@require_http_methods(["GET", "HEAD", "POST"])
@for_role(Role.OPERATOR)
def new_silence(request: HttpRequest, viewer: Viewer) -> HttpResponse:
    """A link may fill in the matchers, which are then previewed at once."""
    linked = {name: request.GET[name] for name in MATCHER_NAMES if name in request.GET}
    form = SilenceForm(viewer, request.POST or (linked and linked | {"duration": "2h"}) or None)
    content: dict[str, object] = {"form": form}
    try:
        if form.is_valid():
            now, covered = timezone.now(), preview(viewer, form.matchers())
            doubts = " ".join(covered.warnings)
            content |= {"covered": covered, "doubts": doubts}
            content["window"] = form.window(now)
            # "Silence anyway" carries the warnings that it was shown with, so a new mistake is warned of too.
            if "start" in request.POST and doubts in ("", request.POST["start"]):
                _read_back(request, form.start(now), covered)
                return redirect("silences")
    except ParameterError as error:
        form.add_error(error.parameter, str(error).removeprefix(f"{error.parameter}: "))
    return render(request, "alerting/new_silence.html", content)


def _read_back(request: HttpRequest, silence: Silence, covered: Preview) -> None:
    is_later = silence.state_at(timezone.now()) == "scheduled"
    start = format_html("Will be silenced from {}", when(silence.starts_at)) if is_later else "Silenced from now"
    reach = count_of(covered.count, "open finding") if covered.count else "no open finding yet"
    about = " ".join([f"{silence}. It matches {reach}.", *covered.warnings])
    sentence = format_html("{} until {}: {}", start, when(silence.ends_at), about)
    messages.add_message(request, messages.SUCCESS if covered.count else messages.WARNING, sentence)


@require_POST
@for_role(Role.OPERATOR)
def stop_silence(request: HttpRequest, viewer: Viewer, id: int) -> HttpResponse:
    silence = get_object_or_404(visible_silences(viewer), pk=id)
    end_silence(silence, viewer, timezone.now())
    ended = f"The silence by {silence.author} has ended: {silence}."
    messages.success(request, f"{ended} What is still open will be mailed.")
    return redirect("silences")
