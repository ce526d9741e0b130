"""How long ago each kubelet renewed its Lease."""

from collections import Counter

from dashboard.charts.bars import Bar, bar_chart
from dashboard.charts.trends import trend_charts
from dashboard.listing import form_for
from dashboard.node_bands import LEASE_AGES
from dashboard.page_context import Content, Visit, page
from dashboard.paging import Page, page_of
from store.queries.filters import NodeFilter
from store.queries.lease_ages import band_from, in_band, lease_ages

NO_HISTORY = "Each node's Lease age is kept only for the latest poll. The trend, and who was silent, are kept."


@page("leases.html", needs=("Node", "Lease"))
def leases(visit: Visit) -> Content:
    viewpoint = visit.viewpoint
    ages, band = lease_ages(viewpoint, visit.parameters), band_from(visit.parameters)
    counts = Counter(age.band for age in ages)
    bars = [
        Bar(label, counts[index], visit.link_to_part("leases", band=str(index)), tone)
        for index, (_, tone, label) in enumerate(LEASE_AGES.bands)
        if any(age.heartbeat for age in ages)
    ]
    shown = page_of(in_band(ages, band), visit.parameters)
    found = viewpoint.nodes().in_bulk([age.pk for age in shown])
    rows = [(found[age.pk], age.seconds, age.heartbeat) for age in shown if age.pk in found]
    by_age = bar_chart("Nodes by Lease age", bars, "At the latest poll", NO_HISTORY if viewpoint.at else "None known.")
    # The past is kept only of whole clusters.
    trend = [] if visit.filters.keys() & NodeFilter.base_filters.keys() else trend_charts(visit, "Lease age")
    return {
        "page": Page(rows, shown.number, shown.has_next),
        "form": form_for(visit, NodeFilter, "state", "pool", "zone", "selector"),
        "band": None if band is None else LEASE_AGES.bands[band][2],
        "charts": [*trend, by_age],
    }
