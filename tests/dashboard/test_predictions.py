"""A StatefulSet's scale-down on its page, in the API and on the command line; and a node that is being removed."""

import re

import pytest

from tests.dashboard.reading import html_of, text_of
from tests.support.builders import ago, lease, manifest, node, owned_by, pod
from tests.support.command_line import kubevitals, saved
from tests.support.stored import store_poll

DB = [
    node(),
    manifest("StatefulSet", "db", "shop", spec={"replicas": 2}),
    *(pod(name, metadata=owned_by("StatefulSet", "db")) for name in ("db-0", "db-1")),
]


def test_a_stateful_set_has_the_same_scale_down_everywhere(reader, tmp_path):
    store_poll(*DB)

    served = reader.get("/api/v1/whatif/scale-down/?statefulset=shop/db&replicas=1").json()["pods"]

    assert [(each["name"], each["criterion"]) for each in served] == [("db-1", "ordinal")]
    assert f"db-1: {served[0]['why']}" in text_of(reader, "/workloads/prod/shop/StatefulSet/db/", "scale-down")
    for name in ("shop/db", "shop/sts/db"):
        run = kubevitals("whatif", "scale-down", name, "--replicas", 1, saved(tmp_path, *DB), "-o", "json")
        assert run.report["pods"] == served


@pytest.mark.parametrize("query", ["statefulset=db", "statefulset=shop/none", "statefulset=shop/db&deployment=shop/db"])
def test_a_wrong_stateful_set_is_a_bad_request(reader, query):
    store_poll(*DB)

    response = reader.get(f"/api/v1/whatif/scale-down/?{query}&replicas=1")

    assert (response.status_code, "statefulset" in response.text) == (400, True)


@pytest.mark.parametrize(
    ("taint", "badge"),
    [
        ("karpenter.sh/disrupted", ("info", "Being removed")),
        ("ToBeDeletedByClusterAutoscaler", ("info", "Being removed")),
        ("DeletionCandidateOfClusterAutoscaler", ("healthy", "Ready")),
    ],
)
@pytest.mark.parametrize("url", ["/nodes/prod/worker-1/", "/nodes/"])
def test_a_node_that_is_being_removed_is_not_green(reader, url, taint, badge):
    store_poll(node(spec={"taints": [{"key": taint, "effect": "NoSchedule", "timeAdded": ago(660)}]}), lease())

    assert re.findall(r'"badge (\w+)">(?:(?!span).)*(Ready|Being removed)<', html_of(reader, url)) == [badge]
