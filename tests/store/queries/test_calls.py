from django.db import connection
from django.test.utils import CaptureQueriesContext

from health.objects.meta import Ref
from store.queries.calls import calls_of
from tests.accounts.people import browser_of, person
from tests.dashboard.reading import text_of
from tests.support.call_builders import app, env, service, unready, well
from tests.support.fleet import viewpoint
from tests.support.stored import store_poll


def store_gateway(called, own=0):
    """Its even Services have one Ready pod of two behind them, and its odd ones no pod."""
    names = [f"api-{number:03}" for number in range(called)]
    urls = env(**{f"URL_{number}": f"http://{name}.data:80" for number, name in enumerate(names)})
    store_poll(
        *app("shop/gateway", well(), container=urls),
        *app("data/backend", well(), unready(60)),
        *(
            service(f"data/{name}", selector={"app": ("backend", "none")[number % 2]})
            for number, name in enumerate(names)
        ),
        *(service(f"shop/door-{number}", selector={"app": "gateway"}) for number in range(own)),
    )


def test_more_services_take_no_more_queries(db):
    counts = []
    for called in (2, 30):
        store_gateway(called)
        with CaptureQueriesContext(connection) as queries:
            calls = calls_of(viewpoint("prod"), Ref("Deployment", "shop", "gateway"))
        counts.append(len(queries))

    assert counts[0] == counts[1]
    assert [(each.workload and each.workload.name, each.ready) for each in calls.outgoing] == [
        ("backend", 1),
        (None, 0),
    ] * 15


def test_a_list_that_is_cut_says_so(db):
    store_gateway(103, own=27)
    reader = browser_of(person("ada"))

    page = text_of(reader, "/workloads/prod/shop/Deployment/gateway/")
    answer = reader.get("/api/v1/workloads/prod/Deployment/shop/gateway/").json()

    assert "And 3 more Services, not listed" in page
    assert "It has 2 more Services, whose callers were not looked for" in page
    assert (len(answer["calls"]), answer["calls_left_out"], answer["called_by_left_out"]) == (100, 3, 2)
