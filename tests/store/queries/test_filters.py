import pytest
from django.http import QueryDict

from store.queries import filters
from store.queries.parameters import ParameterError
from tests.support.fleet import store_fleet, viewpoint

DOWN = "worker-2.example.com"
LISTS = {
    "nodes": filters.NodeFilter,
    "pods": filters.PodFilter,
    "workloads": filters.WorkloadFilter,
    "findings": filters.FindingFilter,
    "evictions": filters.EvictionFilter,
    "probe_failures": filters.ProbeFailureFilter,
    "terminations": filters.TerminationFilter,
}
RECORD_CASES = {
    "namespace=space-1": "web-1",
    "name=cache": "cache",
    "team=nobody": "",
    "node=node-2": "cache",
    "uid=uid-1": "web-1",
    "owned=false": "",
    "workload_kind=Job": "web-1",
    "workload_name=owner-2": "cache",
    "since=2030-01-01T11:00": "web-1",
    "until=2030-01-01T10:00": "cache",
    "ordering=at": "cache web-1",
}
CASES = {
    "nodes": {
        "search=EXAMPLE": DOWN,
        "selector=agentpool=small": "worker-1",
        "name=worker-1": "worker-1",
        "state=powered-off,silent": DOWN,
        "ready=false": DOWN,
        "cordoned=True": DOWN,
        "troubled=true": DOWN,
        "shutdown_taint=cloud-shutdown": DOWN,
        "zone=a": "worker-1",
        "pool=small": "worker-1",
        "kubelet_version=v1.33.1": DOWN,
        "runtime_version=cri-o://1.33": DOWN,
        "kernel_version=6.1": DOWN,
        "min_commitment=0.1": "worker-1",
        "ordering=silent_since": f"{DOWN} worker-1",
        "ordering=-silent_since": f"{DOWN} worker-1",
    },
    "pods": {
        "search=Shop/WEB": "web-1",
        "search=crashloop": "cache",
        "search=%25": "",
        "selector=app=web&selector=!canary": "web-1",
        "team=nobody": "",
        "namespace=db&namespace=batch": "backup pg-0",
        "name=cache": "cache",
        f"node={DOWN}": "pg-0",
        "workload_kind=StatefulSet": "pg-0",
        "workload_name=web": "web-1",
        "phase=Failed": "backup",
        "status=CrashLoopBackOff": "cache",
        "ready=true": "pg-0 web-1",
        "placed=false": "backup",
        "terminating=true": "pg-0",
        "troubled=false": "web-1",
        "min_restarts=7": "cache",
        "min_restarts=7.5": "",
        "ordering=-restarts,-name": "cache web-1 pg-0 backup",
        "name=&phase=&ready=&search=": "backup pg-0 cache web-1",
    },
    "workloads": {
        "search=sho": "web",
        "selector=!app": "pg",
        "kind=StatefulSet": "pg",
        "namespace=db": "pg",
        "team=nobody": "",
        "name=web": "web",
        "degraded=true&troubled=true": "web",
        "ordering=desired": "pg web",
    },
    "findings": {
        "rule=container-failing": "cache",
        "state=resolved&kind=Pod": "mended",
        "state=all&cause=crash-loop&ordering=name": "cache mended",
        "state=all&cause=crash-loop&since=now": "cache",
        "state=all&cause=crash-loop&until=-1h": "",
        "search=POWERED+node-down&kind=Node": DOWN,
        "selector=agentpool=small&rule=node-down": "",
        "severity=critical&kind=Pod": "pg-0",
        "namespace=db&kind=Pod": "pg-0",
        "name=cache": "cache",
        f"node={DOWN}&kind=Pod": "pg-0",
        "workload_kind=StatefulSet&kind=Pod": "pg-0",
        "workload_name=pg&kind=Pod": "pg-0",
        "root=false&kind=Pod": "pg-0",
        "caused_by=nothing": "",
        "group=nothing": "",
        "team=nobody": "",
        "detail=nothing": "",
        f"references=Node/{DOWN}&kind=Pod": "pg-0",
        "references=Pod/db/pg": "",
    },
    "evictions": {
        "search=MEMORY": "backup",
        "cause=node-pressure": "backup",
        "cause=api": "",
        "team=nobody": "",
        "owned=false": "backup",
        "ordering=-cause&namespace=batch&name=backup&node=worker-1&uid=uid-pod-backup": "backup",
        "since=2031-01-01": "",
        "until=2029-01-01": "",
        "workload_kind=Job": "",
        "workload_name=web": "",
    },
    "probe_failures": RECORD_CASES | {"search=refused+c2": "cache", "probe=liveness": "web-1", "container=c2": "cache"},
    "terminations": RECORD_CASES
    | {
        "search=web": "web-1",
        "kubelet_version=v1.31.0": "web-1",
        "runtime_version=containerd://2": "cache",
        "min_seconds=20": "cache",
    },
}


def names_in(name, query):
    rows = getattr(viewpoint("prod"), name)()
    return " ".join(row.name for row in LISTS[name](QueryDict(query), rows).filtered())


@pytest.mark.parametrize("name", LISTS)
def test_each_filter_keeps_what_it_names(db, name):
    store_fleet()

    assert {query: names_in(name, query) for query in CASES[name]} == CASES[name]
    assert {key for query in CASES[name] for key in QueryDict(query)} == set(LISTS[name].base_filters)


def test_a_group_gives_the_findings_of_one_incident(db):
    store_fleet()
    group = viewpoint("prod").findings().get(rule="node-down").group

    assert names_in("findings", f"group={group}&kind=Pod") == "pg-0"


@pytest.mark.parametrize(
    ("name", "query"),
    [
        ("nodes", "state=sleepy"),
        ("findings", "references=cart"),
        ("nodes", "cordoned=maybe"),
        ("nodes", "min_commitment=nan"),
        ("pods", "min_restarts=1e400"),
        ("pods", "min_restarts=-1"),
        ("pods", "name=a%00"),
        ("pods", "name=" + "a," * 200),
        ("pods", "search=" + "a+" * 20),
        ("pods", "selector=a b"),
        ("pods", "ordering=body"),
        ("findings", "state=closed"),
        ("evictions", "since=0001-01-01"),
    ],
)
def test_a_wrong_value_is_refused_by_name(db, name, query):
    with pytest.raises(ParameterError) as refusal:
        names_in(name, query)

    assert refusal.value.parameter == query.partition("=")[0]
