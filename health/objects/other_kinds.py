"""Built-in kinds that no rule needs. They are read only for a user's check, and only their metadata is kept."""

from functools import partial

from msgspec import Raw

from health.objects.custom_resource import CustomResource
from health.objects.decode import decode_object
from health.objects.meta import KubeObject
from health.objects.spec import KindSpec

_IN_NAMESPACES = {
    "v1": "Endpoints",
    "discovery.k8s.io/v1": "EndpointSlice",
    "rbac.authorization.k8s.io/v1": "Role RoleBinding",
    "resource.k8s.io/v1": "ResourceClaim",
}
_CLUSTER_WIDE = {
    "apiextensions.k8s.io/v1": "CustomResourceDefinition",
    "certificates.k8s.io/v1": "CertificateSigningRequest",
    "networking.k8s.io/v1": "IngressClass",
    "node.k8s.io/v1": "RuntimeClass",
    "rbac.authorization.k8s.io/v1": "ClusterRole ClusterRoleBinding",
    "storage.k8s.io/v1": "CSIDriver CSINode",
}


def _spec(kind: str, api_version: str, namespaced: bool) -> KindSpec:
    resource = kind.lower() + ("es" if kind.endswith("ss") else "" if kind.endswith("s") else "s")
    reader = partial(_read, kind)
    return KindSpec(CustomResource, api_version, resource, namespaced=namespaced, custom_kind=kind, reader=reader)


def _read(kind: str, data: bytes | Raw) -> CustomResource:
    return CustomResource(decode_object(KubeObject, data).metadata, kind)


OTHER_SPECS = {
    kind: _spec(kind, api_version, table is _IN_NAMESPACES)
    for table in (_IN_NAMESPACES, _CLUSTER_WIDE)
    for api_version, kinds in table.items()
    for kind in kinds.split()
}
