"""When very much changes in one poll, the dead nodes are stored and sent before their symptoms are worked out."""

import pytest

from store.models import FindingVersion
from store.models.findings import OPEN
from store.models.versions import CURRENT
from store.polls import evaluation, recording
from tests.support.builders import ago, condition, lease, node, pod
from tests.support.stored import store_poll

pytestmark = pytest.mark.django_db

HEALTHY = [node(), lease(), *(pod(f"web-{number}") for number in range(20))]
STUCK = {"deletionTimestamp": ago(300), "deletionGracePeriodSeconds": 30}
STORM = [
    node(status={"conditions": [condition("Ready", "Unknown", since=600)]}),
    lease(age=650),
    *(pod(f"web-{number}", metadata=STUCK) for number in range(20)),
]


@pytest.fixture(autouse=True)
def _small_flood(monkeypatch):
    monkeypatch.setattr(evaluation, "_FLOOD", 10)


def alarms(cluster="prod"):
    rows = FindingVersion.objects.filter(CURRENT, OPEN, cluster__name=cluster).exclude(severity="info")
    return sorted(rows.values_list("rule", "name", "cause", "severity"))


def test_the_root_is_there_before_the_symptoms_and_the_end_is_the_same(monkeypatch):
    mirror, commit, before_the_rest = store_poll(*HEALTHY), recording.commit, []
    monkeypatch.setattr(recording, "commit", lambda *all_of: (before_the_rest.append(alarms()), commit(*all_of)))
    store_poll(*STORM, mirror=mirror)
    store_poll(*STORM, cluster="all-at-once")

    assert [rule for rule, *_ in before_the_rest[0]] == ["node-down"]
    assert len(alarms()) > 20
    assert alarms() == alarms("all-at-once")
    assert FindingVersion.objects.filter(cluster__name="prod", rule="node-down").count() == 1


def test_another_worker_ends_a_root_whose_poll_was_never_finished(monkeypatch):
    of_the_other_worker = store_poll(*HEALTHY)
    with monkeypatch.context() as patch:
        patch.setattr(recording, "commit", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            store_poll(*STORM)
    assert len(alarms()) == 1

    store_poll(*HEALTHY, mirror=of_the_other_worker)
    assert alarms() == []
