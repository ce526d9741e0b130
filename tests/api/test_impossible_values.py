import pytest

from tests.accounts.people import browser_of, person
from tests.support.fleet import store_fleet

REFUSED = {
    "usage/?kind=node&name=worker-1": "'node' is written Node",
    "usage/?kind=pool&name=small": "capital letter",
    "usage/?kind=Pod&namespace=shop&name=web-1": "not for a Pod",
    "usage/?kind=Deployment&name=web": "required for a workload",
    "usage/?kind=Node&namespace=shop&name=worker-1": "a node has none",
    "changes/?kind=deployments": "is written Deployment",
    "changes/?topic=images": "is not one of",
    "findings/?kind=pod": "is written Pod",
    "findings/?rule=node-down,nodedown": "there is no rule 'nodedown'",
    "findings/?cause=poweredoff": "no rule has the cause",
    "pods/?workload_kind=sts": "is written StatefulSet",
    "pods/?status=running": "capital letters",
    "pods/?namespace=team-*": "can't be the name of a namespace",
    "evictions/?node=Worker-1": "can't be the name of a node",
    "restarts/?reason=oomkilled": "capital letters",
}
TAKEN = [
    "usage/?kind=Pool&name=small",
    "usage/?kind=Rollout&namespace=shop&name=web",
    "changes/?topic=cordon,replicas,image,existence",
    "pods/?workload_kind=Job.batch.volcano.sh&namespace=none-such",
    "findings/?rule=job-failed&cause=powered-off",
    # Not a topic of ours, but stored.
    "changes/?topic=topic-1",
]


@pytest.fixture
def reader(db):
    store_fleet()
    return browser_of(person("ada"))


def test_a_value_that_can_not_exist_is_refused_with_the_reason(reader):
    for query, reason in REFUSED.items():
        answer = reader.get(f"/api/v1/{query}")
        assert (answer.status_code, reason in answer.text) == (400, True), query


def test_a_value_that_could_exist_is_taken(reader):
    assert [query for query in TAKEN if reader.get(f"/api/v1/{query}").status_code != 200] == []
