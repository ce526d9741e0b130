"""The Ingress."""

from typing import ClassVar

from health.objects.meta import KubeObject
from health.objects.spec import KindSpec


class Ingress(KubeObject, frozen=True):
    kind: ClassVar[str] = "Ingress"


INGRESS = KindSpec(Ingress, "networking.k8s.io/v1", "ingresses", keeps_events=True)
