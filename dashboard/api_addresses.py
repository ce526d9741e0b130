"""The API address that gives the rows of a list page."""

from typing import NamedTuple
from urllib.parse import urlsplit

from django.http import QueryDict
from django.urls import get_script_prefix, resolve, reverse

from store.queries.parameters import DEFAULT_RANGE
from store.queries.trouble_ranks import WORST_FIRST


class _Source(NamedTuple):
    route: str
    # What the page assumes, and the API doesn't.
    defaults: dict[str, str]


_BY_TROUBLE = {"ordering": WORST_FIRST}
_RECENT = {"range": f"{DEFAULT_RANGE.total_seconds() / 3600:g}h"}
# A page named `x` that is not here has its rows at `api-x`, with the same defaults.
_SOURCES = {
    **{page: _Source(f"api-{page}", _BY_TROUBLE) for page in ("nodes", "pods", "workloads", "shutdowns", "versions")},
    **{page: _Source(f"api-{page}", _RECENT) for page in ("changes", "evictions", "restarts", "terminations")},
    "downtime": _Source("api-downtime", _RECENT),
    "probes": _Source("api-probe-failures", _RECENT),
    "alerts": _Source("api-incidents", {}),
    "mail-log": _Source("api-mail", {}),
}


def api_address(page_address: str, further: QueryDict) -> str:
    """It keeps the parameters that the API takes. Those of the address win over `further` ones.

    A table that is no page's own list gives its API address instead.
    """
    parts = urlsplit(page_address)
    page = resolve(_within_site(parts.path)).url_name or ""
    route, defaults = _SOURCES.get(page, _Source(f"api-{page.removeprefix('api-')}", {}))
    path = reverse(route)
    taken = set(resolve(_within_site(path)).func.view_class().parameter_names())  # type: ignore[attr-defined]
    # Elsewhere than on the ledgers, the range is only for the charts.
    taken -= {"format", "cursor", "page_size"} | ({"range"} - defaults.keys())
    query = QueryDict(mutable=True)
    query.update(defaults)
    for name, values in (*further.lists(), *QueryDict(parts.query).lists()):
        if name in taken and any(values):
            query.setlist(name, values)
    return f"{path}?{query.urlencode(safe=':,')}".removesuffix("?")


def _within_site(path: str) -> str:
    return "/" + path.removeprefix(get_script_prefix())
