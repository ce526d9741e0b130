"""The ledger of changes, with the real kubectl and the real controllers."""

import subprocess

from store.accounts.viewer import COMMAND_LINE
from store.models import ChangeRecord, WorkloadVersion
from store.queries.viewpoint import Viewpoint
from tests.accounts.people import browser_of, person
from tests.support.polling import Watcher
from tests.support.processes import eventually, program


def test_a_rollout_a_rollback_and_scaling(db, own_control_plane):
    own_control_plane.start_controllers("deployment,replicaset")
    watcher = Watcher(own_control_plane.kubeconfig)

    def kubectl(command):
        options = ["--kubeconfig", own_control_plane.kubeconfig]
        subprocess.run([program("kubectl"), *options, *command.split()], check=True, capture_output=True)

    def entries_of(command, count):
        known = ChangeRecord.objects.count()
        kubectl(command)
        eventually(lambda: watcher.poll() and ChangeRecord.objects.count() >= known + count)
        return {(row.field, row.old, row.new, row.by) for row in ChangeRecord.objects.order_by("pk")[known:]}

    kubectl("create deployment web --image=shop/web:1")
    # The controller may still be starting, and would then give the second image the first revision.
    kubectl("wait deploy/web --for=jsonpath={.status.observedGeneration}=1 --timeout=60s")
    assert watcher.poll()
    assert not ChangeRecord.objects.exists()

    assert entries_of("set image deploy/web web=shop/web:2", 2) == {
        ("image", "shop/web:1", "shop/web:2", "kubectl-set"),
        ("revision", "1", "2", "kubectl-set"),
    }
    assert entries_of("rollout undo deploy/web", 2) == {
        ("image", "shop/web:2", "shop/web:1", "kubectl"),
        ("revision", "2", "3", "kubectl"),
    }
    kubectl("annotate deploy/web kubernetes.io/change-cause=tuning")
    assert ("env MODE", "", "", "kubectl-set") in entries_of("set env deploy/web MODE=swordfish", 2)
    assert entries_of("scale deploy/web --replicas=3", 1) == {("replicas", "1", "3", "kubectl")}

    answer = browser_of(person("ada")).get("/api/v1/changes/", {"topic": "env"}).json()["results"]
    assert [(each["name"], each["field"], each["old"], each["new"]) for each in answer] == [
        ("web", "env MODE", None, None)
    ]
    assert answer[0]["change_cause"] == "tuning"
    assert Viewpoint(COMMAND_LINE).changes().first().field == "replicas"
    assert not WorkloadVersion.objects.filter(body__contains="swordfish").exists()
