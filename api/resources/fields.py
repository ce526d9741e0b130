"""Fields that several resources have."""

from typing import Any

from rest_framework import serializers

from store.models import DowntimeSpell, Gap
from store.models.ledgers import PodRecord
from store.models.versions import Versioned
from store.queries.lease_ages import LeaseAge
from store.queries.viewpoint import Viewpoint


class TextOrNull(serializers.CharField):
    """The store writes "none" as empty text, and JSON as null."""

    def __init__(self, **options: Any) -> None:
        super().__init__(allow_null=True, **options)

    def to_representation(self, value: str) -> Any:
        return value or None


class Texts(serializers.ListField):
    child = serializers.CharField()


class Labels(serializers.DictField):
    child = serializers.CharField(allow_blank=True)


class Answer(serializers.Serializer[Any]):
    @property
    def viewpoint(self) -> Viewpoint:
        viewpoint: Viewpoint = self.context["view"].viewpoint
        return viewpoint


class InCluster(Answer):
    cluster = serializers.SerializerMethodField()

    def get_cluster(self, row: Versioned | PodRecord | DowntimeSpell | Gap | LeaseAge) -> str:
        return self.viewpoint.clusters[row.cluster_id].name


class AmountsSerializer(serializers.Serializer[Any]):
    cpu_millicores = serializers.IntegerField(allow_null=True)
    memory_bytes = serializers.IntegerField(allow_null=True)

    def to_representation(self, instance: object) -> dict[str, Any]:
        """As the field `requests`, it gives the columns `cpu_requests` and `memory_requests`."""
        cpu, memory = getattr(instance, f"cpu_{self.field_name}"), getattr(instance, f"memory_{self.field_name}")
        return {"cpu_millicores": cpu, "memory_bytes": memory}
