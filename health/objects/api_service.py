"""The APIService, by which the API server hands a group of APIs to a Service."""

from typing import ClassVar

from health.objects.control_plane import ServiceReference
from health.objects.index import Index, Subset
from health.objects.meta import Condition, Fields, KubeObject, find_condition
from health.objects.spec import KindSpec


class APIServiceSpec(Fields, frozen=True):
    # None for the groups that the API server serves itself.
    service: ServiceReference | None = None


class APIServiceStatus(Fields, frozen=True):
    conditions: tuple[Condition, ...] = ()


class APIService(KubeObject, frozen=True):
    kind: ClassVar[str] = "APIService"
    spec: APIServiceSpec = APIServiceSpec()
    status: APIServiceStatus = APIServiceStatus()

    @property
    def group(self) -> str:
        """Its name must be `version.group`."""
        return self.name.partition(".")[2]

    @property
    def availability(self) -> Condition:
        return find_condition(self.status.conditions, "Available") or Condition()


UNAVAILABLE_APIS = Subset(APIService, where=lambda api: api.spec.service and api.availability.status == "False")
APIS_BY_GROUP = Index(APIService, keys=lambda api: (api.group,))

API_SERVICE = KindSpec(
    APIService,
    "apiregistration.k8s.io/v1",
    "apiservices",
    namespaced=False,
    telltales=({"spec.groupPriorityMinimum"},),
)
