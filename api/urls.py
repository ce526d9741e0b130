from django.urls import include, path, re_path

from api import directory, liveness, metrics
from api.resources import (
    changes,
    clusters,
    findings,
    ledgers,
    node_signals,
    node_surveys,
    nodes,
    pods,
    reservations,
    rules,
    series,
    usage,
    whatif,
    workloads,
)

# A cluster's name may hold slashes. No other name does, so a path is read from its end.
version_1 = [
    path("", directory.Index.as_view(), name="api-index"),
    path("schema/", directory.Schema.as_view(), name="api-schema"),
    path("docs/", directory.Docs.as_view(), name="api-docs"),
    path("clusters/", clusters.ClusterList.as_view(), name="api-clusters"),
    path("clusters/<path:cluster>/", clusters.ClusterDetail.as_view(), name="api-cluster"),
    path("gaps/", clusters.GapList.as_view(), name="api-gaps"),
    path("findings/", findings.FindingList.as_view(), name="api-findings"),
    path("findings/<str:id>/", findings.FindingDetail.as_view(), name="api-finding"),
    path("nodes/", nodes.NodeList.as_view(), name="api-nodes"),
    path("nodes/<path:cluster>/<str:name>/", nodes.NodeDetail.as_view(), name="api-node"),
    path("pods/", pods.PodList.as_view(), name="api-pods"),
    path("pods/<path:cluster>/<str:namespace>/<str:name>/", pods.PodDetail.as_view(), name="api-pod"),
    path("workloads/", workloads.WorkloadList.as_view(), name="api-workloads"),
    path(
        "workloads/<path:cluster>/<str:kind>/<str:namespace>/<str:name>/",
        workloads.WorkloadDetail.as_view(),
        name="api-workload",
    ),
    path("changes/", changes.ChangeList.as_view(), name="api-changes"),
    path("evictions/", ledgers.EvictionList.as_view(), name="api-evictions"),
    path("probe-failures/", ledgers.ProbeFailureList.as_view(), name="api-probe-failures"),
    path("restarts/", ledgers.RestartList.as_view(), name="api-restarts"),
    path("usage/", usage.UsageStepList.as_view(), name="api-usage"),
    path("terminations/", ledgers.TerminationList.as_view(), name="api-terminations"),
    path("reservations/", reservations.ReservationList.as_view(), name="api-reservations"),
    path("leases/", node_signals.LeaseList.as_view(), name="api-leases"),
    path("shutdowns/", node_signals.ShutdownList.as_view(), name="api-shutdowns"),
    path("versions/", node_signals.VersionList.as_view(), name="api-versions"),
    path("node-peaks/", node_surveys.NodePeakList.as_view(), name="api-node-peaks"),
    path("pool-settings/", node_surveys.PoolSettingList.as_view(), name="api-pool-settings"),
    path("series/", series.SeriesDetail.as_view(), name="api-series"),
    path("rules/", rules.RuleList.as_view(), name="api-rules"),
    path("rules/<str:id>/", rules.RuleDetail.as_view(), name="api-rule"),
    path("whatif/eviction-order/", whatif.EvictionOrderDetail.as_view(), name="api-eviction-order"),
    path("whatif/scale-down/", whatif.ScaleDownDetail.as_view(), name="api-scale-down"),
    path("whatif/drain/", whatif.DrainDetail.as_view(), name="api-drain"),
    path("whatif/node-loss/", whatif.NodeLossDetail.as_view(), name="api-node-loss"),
]

urlpatterns = [
    path("healthz", liveness.healthz, name="healthz"),
    path("readyz", liveness.readyz, name="readyz"),
    path("metrics", metrics.Metrics.as_view(), name="metrics"),
    path("api/v1/", include(version_1)),
    re_path(r"^api/", directory.Unknown.as_view(), name="api-unknown"),
]
