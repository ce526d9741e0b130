"""List, preview, start and end silences."""

from collections.abc import Mapping
from dataclasses import fields
from datetime import datetime
from functools import cache
from itertools import islice
from typing import Any
from zoneinfo import available_timezones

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
from alerts.silenced_incidents import described, incidents_of_silences
from alerts.silences import LONGEST_REASON, Preview, draft_silence, end_silence, preview, silence_times, start_silence
from alerts.silencing import silenced_by_others
from dashboard.alerting.viewers import for_role
from dashboard.paging import page_of
from dashboard.templatetags.ui import when
from health.text.words import count_of
from store.accounts.viewer import Viewer
from store.config.file import current_config
from store.config.hours import DAYS, zone_named
from store.models import Role
from store.queries.parameters import ParameterError
from store.queries.viewpoint import Viewpoint

MATCHER_NAMES = [field.name for field in fields(Matchers)]
_WINDOWS_PREVIEWED = 3


@cache
def _zone_names() -> list[str]:
    return sorted(available_timezones())


def _time_of_day(label: str, help_text: str) -> forms.TimeField:
    return forms.TimeField(required=False, label=label, help_text=help_text, widget=forms.TimeInput({"type": "time"}))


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
    duration = forms.CharField(initial="2h", help_text="Such as 30m, 2h or 7d. At most a year.")
    reason = forms.CharField(required=False, max_length=LONGEST_REASON)
    days = forms.MultipleChoiceField(
        required=False,
        choices=[(day[:3], day[:3].capitalize()) for day in DAYS],
        widget=forms.CheckboxSelectMultiple,
    )
    opens = _time_of_day("From", "Empty for the start of the day.")
    closes = _time_of_day("To", "An earlier time is on the next day.")
    zone = forms.CharField(
        required=False,
        label="Time zone",
        help_text="Summer time is followed.",
        widget=forms.TextInput({"placeholder": "UTC", "data-own-zone": ""}),
    )

    REPEAT_FIELDS = ("days", "opens", "closes", "zone")

    def __init__(self, viewer: Viewer, given: Mapping[str, Any] | None) -> None:
        super().__init__(given, label_suffix="")
        self.viewer = viewer
        names = [(cluster.name, cluster.name) for cluster in Viewpoint(viewer).clusters.values()]
        choices = [("", "All"), *names] if viewer.scope.clusters is None else names
        self.fields["cluster"] = forms.ChoiceField(required=False, choices=choices)
        for name in ("node", "namespace", "name", "zone"):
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

    def clean_zone(self) -> str:
        try:
            return zone_named(self.cleaned_data["zone"] or "UTC").key
        except ValueError as error:
            raise forms.ValidationError(str(error)) from error

    def is_repeating(self) -> bool:
        """The zone doesn't count, as the page fills it in."""
        return any(self[name].value() for name in ("days", "opens", "closes"))

    def hours(self) -> dict[str, str] | None:
        if not self.is_repeating():
            return None
        chosen = self.cleaned_data
        if not chosen["days"]:
            raise ParameterError("days", "tick the days on which it repeats")
        times = {key: f"{chosen[name]:%H:%M}" for key, name in (("from", "opens"), ("to", "closes")) if chosen[name]}
        return {"days": ",".join(chosen["days"]), **times, "zone": chosen["zone"]}

    def matchers(self) -> Matchers:
        return Matchers(**{name: self.cleaned_data[name] for name in MATCHER_NAMES})

    def times(self, now: datetime) -> Silence:
        return silence_times(now, self.cleaned_data["starts_at"], None, self.cleaned_data["duration"], self.hours())

    def suggestions(self) -> dict[str, list[str]]:
        chosen = getattr(self, "cleaned_data", {})
        viewpoint = Viewpoint(self.viewer, cluster_names=[chosen["cluster"]] if chosen.get("cluster") else [])
        return suggested_names(viewpoint, Matchers(namespace=chosen.get("namespace", ""))) | {"zone": _zone_names()}

    def start(self, now: datetime) -> Silence:
        rest = {name: self.cleaned_data[name] for name in ("starts_at", "duration", "reason")}
        silence = draft_silence(self.viewer, self.matchers(), now, hours=self.hours(), **rest)
        start_silence(silence)
        return silence


@require_safe
@for_role(Role.VIEWER)
def silence_list(request: HttpRequest, viewer: Viewer) -> HttpResponse:
    page, now = page_of(visible_silences(viewer).order_by("-ends_at", "-pk"), request.GET), timezone.now()
    incidents = incidents_of_silences(page.rows, viewer)
    content = {
        "page": page,
        "rows": [(each, each.state_at(now), each.window_at(now), incidents.get(each.pk)) for each in page],
        "by_others": silenced_by_others(viewer),
        "may_operate": viewer.has_role(Role.OPERATOR),
    }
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
            named = Silence(pk=0, group=form.matchers().group, starts_at=now, ends_at=now)
            content["incident"] = incidents_of_silences([named], viewer).get(named.pk)
            timed = form.times(now)
            content |= {"timed": timed, "windows": list(islice(timed.windows(now), _WINDOWS_PREVIEWED))}
            # "Silence anyway" carries the warnings that it was shown with, so a new mistake is warned of too.
            if "start" in request.POST and doubts in ("", request.POST["start"]):
                _read_back(request, viewer, form.start(now), covered)
                return redirect("silences")
    except ParameterError as error:
        form.add_error("closes" if error.parameter == "hours" else error.parameter, error.problem)
    return render(request, "alerting/new_silence.html", content)


def _read_back(request: HttpRequest, viewer: Viewer, silence: Silence, covered: Preview) -> None:
    window = next(silence.windows(silence.starts_at))
    is_later = window.start > timezone.now()
    start = format_html("Will be silenced from {}", when(window.start)) if is_later else "Silenced from now"
    again = format_html(", and on {} up to {}", silence.repeats, when(silence.ends_at)) if silence.repeats else ""
    reach = count_of(covered.count, "open finding") if covered.count else "no open finding yet"
    about = " ".join([f"{described(silence, viewer)}. It matches {reach}.", *covered.warnings])
    sentence = format_html("{} until {}{}: {}", start, when(window.end), again, about)
    messages.add_message(request, messages.SUCCESS if covered.count else messages.WARNING, sentence)


@require_POST
@for_role(Role.OPERATOR)
def stop_silence(request: HttpRequest, viewer: Viewer, id: int) -> HttpResponse:
    silence = get_object_or_404(visible_silences(viewer), pk=id)
    end_silence(silence, viewer, timezone.now())
    ended = f"The silence by {silence.author} has ended: {described(silence, viewer)}."
    messages.success(request, f"{ended} What is still open will be mailed.")
    return redirect("silences")
