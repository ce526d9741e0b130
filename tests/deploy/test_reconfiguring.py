from datetime import timedelta

import pytest
from django.utils import timezone

from store.config import Retention
from store.models import Cluster, FindingVersion, PodVersion
from store.polls.cluster_sync import remove_clusters
from store.upkeep.retention import delete_expired
from tests.support.alerting import failing_pod
from tests.support.builders import lease, node
from tests.support.instance import QUICK
from tests.support.processes import eventually
from tests.support.stored import store_poll


def test_edits_take_effect_in_running_processes_and_lose_nothing(install, lab):
    first, second = ({"name": name, "context": "lab"} for name in ("first", "second"))
    lab.add_node("tainted")
    lab.taint("tainted", {"key": "node.kubernetes.io/out-of-service", "effect": "NoExecute"})
    instance = install(QUICK | {"clusters": [first]}, KUBECONFIG=lab.api.kubeconfig)
    instance.run()

    def findings(**query):
        return {f["cluster"]: f for f in instance.results("findings", rule="shutdown-taint", **query)}

    before = eventually(findings, what="the finding")["first"]
    assert before["severity"] == "critical"

    milder = QUICK | {"rules": {"shutdown-taint": {"severity": "warning"}}}
    instance.configure(milder | {"clusters": [first, second]})
    eventually(lambda: [f["severity"] for f in findings().values()] == ["warning"] * 2, what="the edit")
    assert [findings()["first"][key] for key in ("id", "opened_at")] == [before["id"], before["opened_at"]]

    instance.configure({"pol_interval": "2s"})
    eventually(lambda: "pol_interval" in instance.logs(), what="the complaint")
    lab.add_node("added")
    eventually(lambda: len(instance.results("nodes", name="added")) == 2, what="polls to go on")

    instance.configure(milder | {"clusters": [second]})
    eventually(lambda: list(findings()) == ["second"], what="the removal")
    assert findings(cluster="first")["first"]["opened_at"] == before["opened_at"]

    instance.configure(milder | {"clusters": [first, second]})
    assert eventually(lambda: findings().get("first"), what="the return")["opened_at"] == before["opened_at"]
    assert instance.logs().count("first: watching") == 1
    assert "Traceback" not in instance.logs()


@pytest.mark.django_db
@pytest.mark.parametrize(("days", "kept"), [(89, ["gone", "stays"]), (91, ["stays"])])
def test_a_removed_cluster_keeps_its_history_until_it_expires(days, kept):
    for name in ("gone", "stays"):
        store_poll(node("worker-1"), lease("worker-1"), failing_pod("web"), cluster=name)
    remove_clusters(["gone"])

    delete_expired(Retention(), timezone.now() + timedelta(days=days))

    assert sorted(Cluster.objects.values_list("name", flat=True)) == kept
    for table in (PodVersion, FindingVersion):
        assert sorted(set(table.objects.values_list("cluster__name", flat=True))) == kept
