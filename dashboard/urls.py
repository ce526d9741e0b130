"""A cluster's name can hold slashes. The parts after it can't, which keeps each address unambiguous."""

from django.urls import path

from dashboard.pages import (
    changes,
    downtime,
    findings,
    incident,
    leases,
    ledgers,
    nodes,
    overview,
    pods,
    reservations,
    review,
    search,
    shutdowns,
    versions,
    workloads,
)

urlpatterns = [
    path("", overview.fleet, name="fleet"),
    path("search/", search.search, name="search"),
    path("clusters/<path:cluster>/", overview.cluster, name="cluster"),
    path("findings/", findings.findings, name="findings"),
    path("findings/<str:finding_id>/", findings.finding, name="finding"),
    path("incidents/<str:id>/", incident.incident, name="incident"),
    path("changes/", changes.changes, name="changes"),
    path("nodes/", nodes.nodes, name="nodes"),
    path("nodes/<path:cluster>/<str:name>/", nodes.node, name="node"),
    path("pods/", pods.pods, name="pods"),
    path("pods/<path:cluster>/<str:namespace>/<str:name>/", pods.pod, name="pod"),
    path("workloads/", workloads.workloads, name="workloads"),
    path("workloads/<path:cluster>/<str:namespace>/<str:kind>/<str:name>/", workloads.workload, name="workload"),
    path("leases/", leases.leases, name="leases"),
    path("terminations/", ledgers.terminations, name="terminations"),
    path("evictions/", ledgers.evictions, name="evictions"),
    path("restarts/", ledgers.restarts, name="restarts"),
    path("downtime/", downtime.downtime, name="downtime"),
    path("review/", review.review, name="review"),
    path("probes/", ledgers.probes, name="probes"),
    path("reservations/", reservations.reservations, name="reservations"),
    path("shutdowns/", shutdowns.shutdowns, name="shutdowns"),
    path("versions/", versions.versions, name="versions"),
]
