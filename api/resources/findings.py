"""Findings, and each one's timeline."""

from collections.abc import Mapping
from itertools import groupby
from operator import attrgetter

from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from api.base import DetailView, ListView
from api.resources.fields import Answer, InCluster, TextOrNull, Texts
from health.findings import Severity
from store.models import FindingVersion
from store.queries.filters import FindingFilter

LONGEST_TIMELINE = 200
SEVERITIES = [severity.value for severity in Severity]


class ReferenceSerializer(Answer):
    kind = serializers.CharField()
    namespace = TextOrNull()
    name = serializers.CharField()


class FindingSerializer(InCluster):
    id = serializers.CharField(source="finding_id", help_text="The same for as long as cluster, rule and object are.")
    rule = serializers.CharField()
    cause = serializers.CharField()
    detail = TextOrNull(help_text="A finer code under its cause.")
    severity = serializers.ChoiceField(SEVERITIES)
    certainty = TextOrNull(help_text="How sure it is of the cause: `shown`, `likely` or `unknown`.")
    kind = serializers.CharField()
    namespace = TextOrNull()
    name = serializers.CharField()
    node = TextOrNull()
    since = serializers.DateTimeField(help_text="When the trouble began.")
    title = serializers.CharField(help_text="A few words, subject first, such as `shop/cart: crash loop`.")
    summary = serializers.CharField()
    evidence = Texts()
    remedy = serializers.CharField(help_text="One step a line. A line that starts with `$ ` is a command.")
    references = ReferenceSerializer(many=True, help_text="The objects that its summary, evidence and remedy name.")
    caused_by = TextOrNull(help_text="The id of the finding that explains this one.")
    group = serializers.CharField(help_text="Equal for all findings of one incident.")
    workload_kind = TextOrNull()
    workload_name = TextOrNull()
    opened_at = serializers.DateTimeField()
    resolved_at = serializers.DateTimeField(allow_null=True)
    ending = TextOrNull(help_text="Why it ended, if that was no recovery, such as `turned-off` or `deleted`.")
    team = TextOrNull(help_text="The team of its namespace, if you may see that.")


class FindingStateSerializer(Answer):
    at = serializers.DateTimeField(source="valid_from")
    state = serializers.SerializerMethodField(help_text="`open` or `resolved`.")
    cause = serializers.CharField()
    severity = serializers.ChoiceField(SEVERITIES)
    summary = serializers.CharField()

    def get_state(self, version: FindingVersion) -> str:
        return "resolved" if version.resolved_at else "open"


class FindingDetailSerializer(FindingSerializer):
    commands = Texts(source="as_finding.commands", help_text="The remedy's commands alone.")
    timeline = serializers.SerializerMethodField(help_text="Its recent states, oldest first.")
    log = Texts(source="log_lines", help_text="The last lines of the failed run, if logs are read.")

    @extend_schema_field(FindingStateSerializer(many=True))
    def get_timeline(self, finding: FindingVersion) -> object:
        states = self.viewpoint.past_versions(FindingVersion).filter(finding_id=finding.finding_id)
        oldest_first = list(states.reverse()[:LONGEST_TIMELINE])[::-1]
        # A version that only brings new evidence is no new state.
        runs = groupby(oldest_first, attrgetter("resolved_at", "cause", "severity", "summary"))
        return FindingStateSerializer([next(run) for _, run in runs], many=True).data


class FindingList(ListView):
    """What is wrong, why, and what to do: open findings by default, worst first."""

    serializer_class = FindingSerializer
    filterset_class = FindingFilter

    def rows(self) -> QuerySet[FindingVersion]:
        return self.viewpoint.findings().defer("label_text")


class FindingDetail(DetailView):
    """One finding, open or resolved, with its timeline."""

    serializer_class = FindingDetailSerializer

    def find(self, path: Mapping[str, str]) -> FindingVersion | None:
        return self.viewpoint.past_versions(FindingVersion).filter(finding_id=path["id"]).last()
