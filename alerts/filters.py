"""Filters of the lists of incidents and messages, for pages and the API alike."""

from datetime import datetime
from typing import Any

from django.db.models import Case, F, OuterRef, Q, Subquery, TextField, Value, When
from django.db.models.functions import Coalesce

from alerts.deciding.state import Standing
from alerts.models import IncidentRecord, Message
from alerts.scope import findings_while_open, foremost_first
from store.queries.filter_types import AnyOf, OfTeam, OneOf, Rows, Search, StrictFilterSet, Time
from store.queries.parameters import time_from
from store.scope.findings import of_teams
from store.scope.grants import Scope
from store.scope.rows import limited_reader_of, restricted

_EXPIRED = "not-kept"


class _InNamespace(AnyOf):
    def filter(self, rows: Rows, value: Any) -> Rows:
        if not value:
            return rows
        # A match in another team's finding would give away what its namespace is called.
        wanted = (limited_reader_of(rows) or Scope()).covering() & Q(namespace__in=value)
        return rows.filter(IncidentRecord.having_a_finding(wanted) | IncidentRecord.having_a_loss(wanted))


class _ConcerningTeam(OfTeam):
    def matching(self, teams: list[str], reader: Scope) -> Q:
        is_affected = IncidentRecord.having_a_loss(super().matching(teams, reader))
        # Its findings expire a little before it does.
        is_named = Q(team__in=teams) if reader.namespaces is None else Q()
        return is_named | IncidentRecord.having_a_finding(of_teams(teams, reader)) | is_affected


class _AlsoInFindings(Search):
    """A title is too short to hold a pod's name or an error."""

    def elsewhere(self, word: str, reader: Scope | None) -> Q:
        named = Q(name__contains=word) | Q(title__icontains=word)
        found = named & (reader.covering() | Q(namespace="")) if reader else named | Q(summary__icontains=word)
        return IncidentRecord.having_a_finding(found)


def _has_passed(column: str, at: datetime | None) -> Q:
    return Q((f"{column}__isnull", False)) & (Q((f"{column}__lte", at)) if at else Q())


def _lead_columns(reader: Scope | None, at: datetime | None) -> dict[str, Coalesce]:
    """Both are of one finding. For a reader who may not see the leading one, it is the foremost that they may see."""
    during = findings_while_open()
    during = restricted(during.filter(valid_from__lte=at) if at else during, reader or Scope())
    choices = [during.filter(finding_id=OuterRef("finding_id")).order_by("-severity_rank", "-valid_from")]
    if reader:
        choices.append(foremost_first(during.filter(group=OuterRef("group")), reader))
    # Findings expire a little before their incident does.
    defaults = {"rule": Value(_EXPIRED) if reader else F("rule"), "cause": Value(_EXPIRED)}
    return {
        f"lead_{name}": Coalesce(
            *(Subquery(each.values(name)[:1]) for each in choices), default, output_field=TextField()
        )
        for name, default in defaults.items()
    }


class IncidentFilter(StrictFilterSet):
    state = OneOf(
        {"open": Q(is_over=False), "ended": Q(is_over=True), "all": Q()},
        default="open",
        help_text="Open ones by default, and all if `since` or `until` is given.",
    )
    since = Time("closed_at", "gte", or_unset=True, help_text="Leave out those that were no longer open at")
    until = Time("opened_at", "lte", help_text="Leave out those opened after")
    rule = AnyOf("lead_rule", help_text="The rule of its leading finding.")
    cause = AnyOf("lead_cause", help_text="The cause of its leading finding, at its worst.")
    namespace = _InNamespace(help_text="The namespace of one of its findings, or of a workload that it hit.")
    team = _ConcerningTeam("The team of one of its findings, or of a workload that it hit.")
    search = _AlsoInFindings(texts=["title", "rule"], scoped="title")
    severity = AnyOf("worst_severity", choices=["warning", "critical"], help_text="The worst that it has ever had.")
    standing = AnyOf(choices=[standing.value for standing in Standing], help_text="Whether it was sent, or why not.")

    def filter_queryset(self, queryset: Rows) -> Any:
        """A rewound list goes by what was known of each incident at that time."""
        at = time_from(self.data, "at")
        worst = Case(When(_has_passed("critical_at", at), then=Value("critical")), default=Value("warning"))
        leads = _lead_columns(limited_reader_of(queryset), at) if self.needs_leads() else {}
        known = queryset.alias(is_over=_has_passed("closed_at", at), worst_severity=worst, **leads)
        return super().filter_queryset(known)

    def needs_leads(self) -> bool:
        """For a team's viewer, those columns take longer to build than the rest takes to run."""
        return bool(self.form.cleaned_data.get("rule") or self.form.cleaned_data.get("cause"))

    def filtered(self) -> Rows:
        if not self.errors and (self.form.cleaned_data["since"] or self.form.cleaned_data["until"]):
            self.form.cleaned_data["state"] = self.form.cleaned_data["state"] or "all"
        return super().filtered()


class IncidentFilterWithLeads(IncidentFilter):
    """Its rows can always be asked for their `lead_rule` and `lead_cause`."""

    def needs_leads(self) -> bool:
        return True


class MessageFilter(StrictFilterSet):
    state = AnyOf(choices=Message.State.values, help_text="Where it stands in the outbox.")
    search = Search(texts=["subject", "recipient"])
    kind = AnyOf(choices=Message.Kind.values, help_text="What it tells.")
    recipient = AnyOf(help_text="An address, or `webhook:` and a route's name.")
    since = Time("created_at", "gte", help_text="The earliest time it was written")
