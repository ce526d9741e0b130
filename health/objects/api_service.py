"""The APIService."""

from typing import ClassVar

from health.objects.meta import KubeObject
from health.objects.spec import KindSpec


class APIService(KubeObject, frozen=True):
    kind: ClassVar[str] = "APIService"


API_SERVICE = KindSpec(APIService, "apiregistration.k8s.io/v1", "apiservices", namespaced=False)
