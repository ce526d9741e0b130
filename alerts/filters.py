"""Filters of the lists of incidents and messages, for pages and the API alike."""

from typing import Any

from django.db.models import OuterRef, Q, Subquery

from alerts.deciding.state import Standing
from alerts.models import IncidentRecord, Message
from store.models import FindingVersion
from store.queries.filter_types import AnyOf, OneOf, Rows, Search, StrictFilterSet, Time
from store.scope.grants import Scope
from store.scope.rows import limited_reader_of


class _InNamespace(AnyOf):
    def filter(self, rows: Rows, value: Any) -> Rows:
        # A match in another team's finding would give away what its namespace is called.
        own = (limited_reader_of(rows) or Scope()).covering()
        return rows.filter(IncidentRecord.having_a_finding(own & Q(namespace__in=value))) if value else rows


class _AlsoInFindings(Search):
    """A title is too short to hold a pod's name or an error."""

    def elsewhere(self, word: str, reader: Scope | None) -> Q:
        named = Q(name__contains=word) | Q(title__icontains=word)
        found = named & (reader.covering() | Q(namespace="")) if reader else named | Q(summary__icontains=word)
        return IncidentRecord.having_a_finding(found)


class IncidentFilter(StrictFilterSet):
    state = OneOf(
        {"open": Q(ended_at=None), "ended": ~Q(ended_at=None), "all": Q()},
        default="open",
        help_text="Open ones by default, and all if `since` or `until` is given.",
    )
    since = Time("ended_at", "gte", or_unset=True, help_text="Leave out those that ended before")
    until = Time("opened_at", "lte", help_text="Leave out those opened after")
    rule = AnyOf(help_text="The rule of its leading finding.")
    cause = AnyOf(help_text="The cause of its leading finding, when it opened.")
    namespace = _InNamespace(help_text="The namespace of one of its findings.")
    search = _AlsoInFindings(texts=["title", "rule"], scoped="title")
    severity = AnyOf(choices=["warning", "critical"], help_text="That of its worst alarm.")
    standing = AnyOf(choices=[standing.value for standing in Standing], help_text="Whether it was sent, or why not.")

    def filter_queryset(self, queryset: Rows) -> Any:
        first = FindingVersion.objects.filter(finding_id=OuterRef("finding_id"), valid_from__lte=OuterRef("opened_at"))
        return super().filter_queryset(
            queryset.alias(cause=Subquery(first.order_by("-valid_from").values("cause")[:1]))
        )

    def filtered(self) -> Rows:
        if not self.errors and (self.form.cleaned_data["since"] or self.form.cleaned_data["until"]):
            self.form.cleaned_data["state"] = self.form.cleaned_data["state"] or "all"
        return super().filtered()


class MessageFilter(StrictFilterSet):
    state = AnyOf(choices=Message.State.values, help_text="Where it stands in the outbox.")
    search = Search(texts=["subject", "recipient"])
    kind = AnyOf(choices=Message.Kind.values, help_text="What it tells.")
    recipient = AnyOf(help_text="An address, or `webhook:` and a route's name.")
    since = Time("created_at", "gte", help_text="The earliest time it was written")
