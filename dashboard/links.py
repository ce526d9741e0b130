"""Addresses of pages. Each carries the rewind time, so that following a link never jumps back to the present."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from urllib.parse import urlencode

from django.urls import NoReverseMatch, reverse

from health.objects.custom_kinds import BUILT_IN_OWNERS, is_custom, plain_kind
from health.objects.meta import Ref
from store.queries.parameters import as_parameter
from store.queries.viewpoint import Viewpoint

# Any other kind in a namespace may own pods, and has a workload's page.
_WITHOUT_PAGE = frozenset(
    (
        "Secret",
        "ConfigMap",
        "ServiceAccount",
        "PersistentVolumeClaim",
        "ResourceQuota",
        "Service",
        "Lease",
        "NetworkPolicy",
        "HorizontalPodAutoscaler",
        "Ingress",
        # What several workloads' errors are about.
        "Address",
        "Image",
        "Refusal",
        "Taint",
        "PodDisruptionBudget",
    )
)


@dataclass(frozen=True)
class Links:
    viewpoint: Viewpoint
    # By id, the findings that open at a moment of their own.
    moments: Mapping[str, datetime] = field(default_factory=dict)

    def to_page(self, url_name: str, /, *path: str, **parameters: object) -> str:
        given = {"at": self.moments.get("".join(path), self.viewpoint.at)} | parameters
        query = {name: as_parameter(v) if isinstance(v, datetime) else v for name, v in given.items() if v}
        return reverse(url_name, args=path) + (f"?{urlencode(query, doseq=True, safe=':,')}" if query else "")

    def to_list(self, url_name: str, /, **parameters: object) -> str:
        """Also keeps the choice of clusters."""
        return self.to_page(url_name, **{"cluster": list(self.viewpoint.cluster_names)} | parameters)

    def to_reference(self, cluster_id: int, ref: Ref) -> str:
        """The object's page or, if this viewer has none for it, the findings that name it."""
        cluster = self.viewpoint.clusters[cluster_id].name
        return self.to_object(cluster_id, *ref) or self.to_page(
            "findings", cluster=cluster, references=str(ref), state="all"
        )

    def to_object(self, cluster_id: int, kind: str, namespace: str, name: str, **parameters: object) -> str:
        """Empty if this viewer has no such page. An owner reference or an event can name anything."""
        cluster = self.viewpoint.clusters[cluster_id].name
        scope = self.viewpoint.viewer.scope.in_cluster(cluster_id)
        may_see = scope.has_namespace(namespace) if namespace else kind in ("Cluster", "Node")
        is_plain_resource = is_custom(kind) and plain_kind(kind) not in BUILT_IN_OWNERS
        if kind in _WITHOUT_PAGE or is_plain_resource or not may_see:
            return ""
        # Operators have kinds of their own named Cluster, which live in a namespace.
        cluster_wide = {"Cluster": ("cluster", cluster), "Node": ("node", cluster, name)}
        routes = {"Pod": ("pod", cluster, namespace, name)} if namespace else cluster_wide
        try:
            return self.to_page(*routes.get(kind, ("workload", cluster, namespace, kind, name)), **parameters)
        except NoReverseMatch:
            return ""
