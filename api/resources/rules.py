"""The rules, as the manual describes them."""

from collections.abc import Mapping

from rest_framework import serializers

from api.base import DetailView, ListView
from api.resources.fields import Answer, Texts
from health.rules.manual import RuleDescription, describe
from store.config.file import current_config


class CauseSerializer(Answer):
    id = serializers.CharField()
    severity = serializers.CharField()
    certainty = serializers.CharField(help_text="The usual one. A finding has its own.")
    meaning = serializers.CharField()
    action = serializers.CharField()
    details = serializers.DictField(child=serializers.CharField(), help_text="The meaning of each `detail`.")


class ThresholdSerializer(Answer):
    name = serializers.CharField()
    default = serializers.CharField(help_text="As it is written in `kubevitals.yaml`.")
    meaning = serializers.CharField()


class RuleSerializer(Answer):
    id = serializers.CharField()
    applies_to = serializers.CharField()
    when = serializers.CharField()
    needs = Texts(help_text="The kinds it can't judge without.")
    causes = CauseSerializer(many=True)
    thresholds = ThresholdSerializer(many=True)


class RuleList(ListView):
    """Every rule, with its causes and default thresholds."""

    serializer_class = RuleSerializer
    parameters = ()

    def rows(self) -> list[RuleDescription]:
        return [describe(rule) for rule in current_config().all_rules.values()]


class RuleDetail(DetailView):
    """One rule, with its causes and default thresholds."""

    serializer_class = RuleSerializer
    parameters = ()

    def find(self, path: Mapping[str, str]) -> RuleDescription | None:
        rule = current_config().all_rules.get(path["id"])
        return describe(rule) if rule else None
