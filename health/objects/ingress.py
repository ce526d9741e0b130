"""The Ingress. Dumps of clusters before 1.22 have an older shape, which is read into the present one."""

from collections.abc import Iterator
from typing import ClassVar, NamedTuple

from msgspec import field
from msgspec.structs import force_setattr, replace

from health.objects.editors import EditedMetadata
from health.objects.index import Index, Subset
from health.objects.meta import Annotations, Fields, KubeObject, Ref
from health.objects.spec import KindSpec
from health.util import lazy_re as re

# With this port, AWS's controller takes the "Service" for the name of an action in an annotation.
_ACTION_PORT = "use-annotation"
_ALWAYS_REDIRECTS = re.compile(r"\s*(return\s|rewrite\s[^;]*\s(permanent|redirect)\s*;)")
_NGINX = "nginx.ingress.kubernetes.io/"


class BackendPort(Fields, frozen=True):
    name: str = ""
    number: int = 0


class ServiceBackend(Fields, frozen=True):
    name: str = ""
    port: BackendPort = BackendPort()


class Backend(Fields, frozen=True):
    # None if it is another kind of resource, such as a bucket.
    service: ServiceBackend | None = None
    # Read only to make `service`.
    service_name: str = ""
    service_port: int | str = ""

    def __post_init__(self) -> None:
        if self.service_name:
            given = self.service_port
            port = BackendPort(name=given) if isinstance(given, str) else BackendPort(number=given)
            force_setattr(self, "service", ServiceBackend(self.service_name, port))
            force_setattr(self, "service_name", "")
            force_setattr(self, "service_port", "")


class HttpPath(Fields, frozen=True):
    path: str = ""
    backend: Backend = Backend()


class HttpRule(Fields, frozen=True):
    paths: tuple[HttpPath, ...] = ()


class IngressRule(Fields, frozen=True):
    host: str = ""
    http: HttpRule = HttpRule()


class IngressSpec(Fields, frozen=True):
    ingress_class_name: str = ""
    rules: tuple[IngressRule, ...] = ()
    default_backend: Backend | None = None
    old_default_backend: Backend | None = field(default=None, name="backend")


class Address(Fields, frozen=True):
    """Only its presence is kept."""


class LoadBalancer(Fields, frozen=True):
    ingress: tuple[Address, ...] = ()


class IngressStatus(Fields, frozen=True):
    load_balancer: LoadBalancer = LoadBalancer()


class Route(NamedTuple):
    # The host and the path. Empty for the default backend.
    url: str
    service: Ref
    # The number or the name of one of the Service's ports.
    port: int | str


class _IngressAnnotations(Annotations, frozen=True):
    old_class: str = field(default="", name="kubernetes.io/ingress.class")
    # Read only to make `only_redirects`: they may hold a credential.
    permanent: str = field(default="", name=_NGINX + "permanent-redirect")
    temporal: str = field(default="", name=_NGINX + "temporal-redirect")
    rewrite: str = field(default="", name=_NGINX + "rewrite-target")
    snippet: str = field(default="", name=_NGINX + "configuration-snippet")
    server_snippet: str = field(default="", name=_NGINX + "server-snippet")


class _IngressMetadata(EditedMetadata, frozen=True):
    annotations: _IngressAnnotations = _IngressAnnotations()


class Ingress(KubeObject, frozen=True):
    kind: ClassVar[str] = "Ingress"
    metadata: _IngressMetadata
    spec: IngressSpec = IngressSpec()
    status: IngressStatus = IngressStatus()
    # Its controller answers every request itself. The API still demands a backend, so any name is given.
    only_redirects: bool = False

    def __post_init__(self) -> None:
        notes = self.metadata.annotations
        by_snippet = any(map(_ALWAYS_REDIRECTS.match, (notes.snippet, notes.server_snippet)))
        if notes.permanent or notes.temporal or notes.rewrite.startswith(("http://", "https://")) or by_snippet:
            force_setattr(self, "only_redirects", True)
        kept = replace(notes, permanent="", temporal="", rewrite="", snippet="", server_snippet="")
        force_setattr(self.metadata, "annotations", kept)

    @property
    def class_name(self) -> str:
        return self.spec.ingress_class_name or self.metadata.annotations.old_class

    @property
    def routes(self) -> Iterator[Route]:
        """Those that lead to a Service."""
        spec = IngressSpec() if self.only_redirects else self.spec
        paths = [(rule.host + (each.path or "/"), each.backend) for rule in spec.rules for each in rule.http.paths]
        for url, backend in (*paths, ("", spec.default_backend or spec.old_default_backend)):
            if backend and (to := backend.service) and to.name and to.port.name != _ACTION_PORT:
                yield Route(url, Ref("Service", self.namespace, to.name), to.port.number or to.port.name)


# By the Service's `namespace/name`.
INGRESSES_BY_SERVICE = Index(Ingress, keys=lambda ingress: {route.service.key for route in ingress.routes})
INGRESSES_BY_BACKEND = Index(Ingress, keys=lambda ingress: {(each.service.key, each.port) for each in ingress.routes})
INGRESSES_WITHOUT_ADDRESS = Subset(Ingress, where=lambda ingress: not ingress.status.load_balancer.ingress)

INGRESS = KindSpec(
    Ingress,
    "networking.k8s.io/v1",
    "ingresses",
    keeps_events=True,
    telltales=({"spec.rules", "status.loadBalancer"}, {"spec.defaultBackend"}, {"spec.ingressClassName"}),
)
