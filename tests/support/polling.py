"""Poll a real API server from the test's own process, and compare what is stored with what is there."""

from health.objects.kinds import SPECS
from store.config import Config
from store.models import Cluster, FindingVersion
from store.models.findings import OPEN
from store.models.versions import CURRENT
from store.polls.cluster_sync import sync_clusters
from store.polls.rows import TABLES
from workers.polling import Poller
from workers.targets import Target


class Watcher:
    """Stands for one worker process."""

    def __init__(self, kubeconfig, config=None, **options):
        self.target = Target("lab", "lab", str(kubeconfig), **options)
        self.config = config or Config()
        self.cluster_id = sync_clusters({"lab": "lab"})["lab"]
        self.poller = Poller()

    @property
    def cluster(self):
        return Cluster.objects.get(pk=self.cluster_id)

    def poll(self):
        """As if any backoff had passed."""
        Cluster.objects.filter(pk=self.cluster_id).update(retry_at=None)
        return self.poller.poll(self.cluster_id, self.target, self.config)


def open_alarms():
    alarms = FindingVersion.objects.filter(CURRENT, OPEN).exclude(severity="info")
    return {(finding.rule, finding.name): finding.cause for finding in alarms}


def stored_state(*kinds):
    rows = [row for kind in kinds or ("Node", "Pod") for row in TABLES[kind].objects.filter(CURRENT, kind=kind)]
    return sorted((row.kind, row.namespace, row.name, row.uid, row.labels, row.object.is_terminating) for row in rows)


def served_state(api, *kinds):
    listed = [
        (kind, item["metadata"]) for kind in kinds or ("Node", "Pod") for item in api.get(SPECS[kind].path())["items"]
    ]
    return sorted(
        (kind, m.get("namespace", ""), m["name"], m["uid"], m.get("labels", {}), "deletionTimestamp" in m)
        for kind, m in listed
    )


def grant_reader(api, *resources):
    """Let the user `reader` read exactly these resources."""
    rbac = "/apis/rbac.authorization.k8s.io/v1"
    rule = {"apiGroups": ["*"], "resources": list(resources), "verbs": ["get", "list", "watch"]}
    role = {"kind": "ClusterRole", "rules": [rule]}
    binding = {
        "kind": "ClusterRoleBinding",
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "reader"},
        "subjects": [{"kind": "User", "name": "reader"}],
    }
    for path, body in (("clusterroles", role), ("clusterrolebindings", binding)):
        body |= {"apiVersion": "rbac.authorization.k8s.io/v1", "metadata": {"name": "reader"}}
        api.request(
            "PATCH", f"{rbac}/{path}/reader?fieldManager=tests&force=true", body, "application/apply-patch+yaml"
        )
    return api.write_kubeconfig("reader.conf", user={"token": api.tokens["reader"]})
