"""What the chart renders, run as plain processes, with the commands of docs/deployment.md."""

from functools import partial

import psycopg
import pytest

from tests.support.chart import PROCESSES, of_kind, rendered
from tests.support.instance import QUICK
from tests.support.lab import stamp
from tests.support.pods import start_pods
from tests.support.processes import eventually
from tests.support.services import KEY, Services
from tests.support.terminal import Terminal

FIRST, ADDED = "oncall@example.com", "added@example.com"
WORKING = ("worker", "mailer", "beat")
CLUSTERS = [{"name": "lab", "kubeconfig": "/clusters/lab"}]
KUBECONFIG_MOUNT = {
    "volumes": [{"name": "clusters", "secret": {"secretName": "clusters"}}],
    "volumeMounts": [{"name": "clusters", "mountPath": "/clusters"}],
}


def said(done):
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def passes(container, command):
    return container.execute(*command).returncode == 0


@pytest.fixture
def pager():
    services = Services(None)
    yield services
    services.stop()


def test_the_pods_pass_their_probes_page_are_scraped_and_come_back_from_a_backup(release, lab, mail, pager, tmp_path):
    release.add_secret("mail", EMAIL_URL=mail.url)
    release.add_secret("pagerduty", platform=KEY)
    pagerduty = {"routing_key": "${file:/run/secrets/pagerduty/platform}", "url": f"{pager.url}/pagerduty"}
    alerts = QUICK["alerts"] | {"gather": "1s", "routes": [{"name": "platform", "pagerduty": pagerduty}]}
    values = {
        "ingress": {"host": "vitals.example.com", "tlsSecret": "tls"},
        "alertTo": ["oncall@example.com"],
        "envFromSecrets": ["mail"],
        "volumes": [{"name": "pagerduty", "secret": {"secretName": "pagerduty"}}],
        "volumeMounts": [{"name": "pagerduty", "mountPath": "/run/secrets/pagerduty", "readOnly": True}],
        "worker": KUBECONFIG_MOUNT,
        "config": QUICK | {"clusters": CLUSTERS, "alerts": alerts},
    }
    release.install(values)
    release.add_kubeconfig()
    release.start_servers()
    terminal = Terminal(release, tmp_path)
    lab.add_node("healthy")
    lab.add_node("dying")

    # All four migrate the empty database at once.
    running = dict(zip(PROCESSES, start_pods(*map(release.pod, PROCESSES)), strict=True))
    del lab.alive["dying"]

    for container in running.values():
        container.wait_until_ready()
    message = eventually(lambda: next((m for m in mail.messages if "dying" in m["Subject"]), None), what="its mail")
    assert "https://vitals.example.com/" in message.get_body(("plain",)).get_content()
    eventually(lambda: pager.paged("") == ["trigger"], what="its page")

    terminal.containers |= running
    # There is no Prometheus Operator, so the ServiceMonitor is only rendered.
    said(terminal.follow("token create prometheus", lines=slice(2)))
    objects = rendered("--set=serviceMonitor.enabled=true", "--set=serviceMonitor.existingSecret=metrics")
    (monitor,) = (each["spec"] for each in objects if each["kind"] == "ServiceMonitor")
    selector = ",".join(map("=".join, monitor["selector"]["matchLabels"].items()))
    (service,) = release.api.get(f"{release.core}/services", labelSelector=selector)["items"]
    (endpoint,) = monitor["endpoints"]
    assert {each["name"]: each["targetPort"] for each in service["spec"]["ports"]}[endpoint["port"]] == 8000
    credentials = endpoint["authorization"]["credentials"]
    token = release.machine.content_of("secrets", credentials["name"])[credentials["key"]]

    def scraped(web):
        return web.get(endpoint["path"], Authorization=f"Bearer {token}").data.decode()

    assert 'kubevitals_nodes{cluster="lab"} 2' in scraped(running["web"])

    backup = said(terminal.follow("--from=cronjob/kubevitals-backup")).split()[-1]
    assert running["web"].execute("kubevitals", "token", "revoke", "prometheus").returncode == 0
    assert "kubevitals_nodes" not in scraped(running["web"])
    assert passes(running["web"], running["web"].spec["lifecycle"]["preStop"]["exec"]["command"])
    for container in running.values():
        container.process.popen.terminate()
    assert [container.wait() for container in running.values()] == [0, 0, 0, 0]
    assert f"Restored {backup}." in said(terminal.follow("--from=cronjob/kubevitals-restore", BACKUP=backup))

    assert release.listed("apps/v1", "deployments")["kubevitals-web"]["spec"]["replicas"] == 2
    (web,) = start_pods(release.pod("web"))
    web.wait_until_ready()
    assert 'rule="node-down"' in scraped(web)
    assert "Traceback" not in release.machine.logs()


def test_old_and_new_pods_side_by_side_tell_each_recipient_once(release, lab, mail):
    def mails_about(name, to):
        return sum(
            each["To"] == to and f"{name}/app" in each.get_body(("plain",)).get_content() for each in mail.messages
        )

    def break_a_pod(namespace, told):
        waiting = {"name": "app", "image": "-", "state": {"waiting": {"reason": "InvalidImageName"}}}
        not_ready = {"type": "Ready", "status": "False", "lastTransitionTime": stamp(-3600)}
        status = {"phase": "Pending", "conditions": [not_ready], "containerStatuses": [waiting]}
        lab.add_namespace(namespace)
        image = {"containers": [{"name": "app", "image": f"Bad {namespace}"}]}
        lab.add_pod("app", "healthy", namespace, status | {"startTime": stamp(-3600)}, spec=image)
        eventually(lambda: all(mails_about(namespace, to) for to in told), what=f"the mail about {namespace}")

    release.add_secret("mail", EMAIL_URL=mail.url)
    config = QUICK | {"clusters": CLUSTERS, "alerts": QUICK["alerts"] | {"gather": "1s"}}
    values = {"alertTo": [FIRST], "envFromSecrets": ["mail"], "worker": KUBECONFIG_MOUNT, "config": config}
    release.install(values)
    release.add_kubeconfig()
    release.start_servers()
    lab.add_node("healthy")
    old = start_pods(*map(release.pod, WORKING))
    break_a_pod("before", told=[FIRST])

    for component in WORKING:
        probed = release.pod(component).main
        probe = probed.spec["readinessProbe"]["exec"]["command"]
        eventually(partial(passes, probed, probe), what="the old pods' work to show")
        probed.environment["REDIS_URL"] = probed.environment["REDIS_URL"].replace("@", "-wrong@")
        assert not passes(probed, probe)

    release.install(values | {"alertTo": [FIRST, ADDED]})
    start_pods(*map(release.pod, WORKING))
    eventually(lambda: mails_about("before", ADDED), what="the new settings")
    break_a_pod("during", told=[FIRST, ADDED])
    for container in old:
        container.process.popen.terminate()
    break_a_pod("after", told=[FIRST, ADDED])

    assert [mails_about(name, to) for name in ("before", "during", "after") for to in (FIRST, ADDED)] == [1] * 6
    assert [container.wait() for container in old] == [0, 0, 0]


def test_the_single_pod_passes_its_probes(release):
    release.install({"mode": "single", "config": {"clusters": CLUSTERS}, "worker": KUBECONFIG_MOUNT})
    release.add_kubeconfig()

    (pod,) = start_pods(release.pod("web"))

    pod.wait_until_ready()
    eventually(lambda: pod.execute("kubevitals", "doctor", "polls", "alerts").returncode == 0, what="a poll")
    assert (release.machine.folder / "kubevitals-data/kubevitals/kubevitals.sqlite3").exists()


def test_a_backup_or_a_restore_that_fails_loses_nothing(release, tmp_path):
    release.install({"backup": {"keep": 2}})
    release.start_servers()
    terminal, (first,) = Terminal(release, tmp_path), release.listed("batch/v1", "jobs")

    def connect():
        return psycopg.connect(
            release.postgres.url("kubevitals"),
            password=release.database.environment["POSTGRES_PASSWORD"],
            autocommit=True,
        )

    def sql(statement):
        with connect() as connection:
            return (cursor := connection.execute(statement)).description and cursor.fetchall()

    def files():
        return sorted(path.name for path in volume.iterdir())

    def restore(name):
        """Without the commands that stop and start kubevitals."""
        return terminal.follow("--from=cronjob/kubevitals-restore", lines=slice(2, -1), BACKUP=name)

    sql("CREATE TABLE notes AS SELECT md5(n::text) FROM generate_series(1, 20000) n")
    volume = release.machine.folder / "kubevitals-backups"
    assert release.machine.pod("jobs", first).main.start().wait() == 0
    assert files() == []
    said(terminal.follow("--from=cronjob/kubevitals-backup", lines=slice(2)))
    (backing_up,) = release.listed("batch/v1", "jobs").keys() - {first}
    job = release.machine.pod("jobs", backing_up).main
    earlier = ["kubevitals-20200101-000000.dump", "kubevitals-20200102-000000.dump"]
    for name in (*earlier, "unfinished-killed"):
        (volume / name).touch()

    # As on a full disk.
    assert job.execute("prlimit", "--fsize=50000", *job.command).returncode != 0
    assert files() == earlier
    assert job.start().wait() == 0
    kept, backup = files()
    assert kept == earlier[1]

    said(terminal.follow("pg_dump -U kubevitals --format=custom >"))
    sql("DELETE FROM notes")
    (volume / kept).write_bytes((volume / backup).read_bytes()[:50000])
    assert backup in restore("misspelt").stdout
    assert "pg_restore: error" in restore(kept).stdout
    with connect():
        assert "Stop kubevitals first" in restore(backup).stdout
    assert sql("SELECT count(*) FROM notes") == [(0,)]
    assert sql("SELECT datname FROM pg_database WHERE datname LIKE '%restor%'") == []

    said(terminal.follow("RENAME TO upgraded", REVISION="1"))
    assert sql("SELECT count(*) FROM notes") == [(20000,)]


def test_stopped_leaves_only_the_bundled_servers_running():
    objects = rendered("--set=stopped=true")

    running = [name for name, spec in of_kind("Deployment", objects).items() if spec.get("replicas", 1)]
    assert running == ["kubevitals-postgresql", "kubevitals-redis"]
    assert of_kind("CronJob", objects)["kubevitals-backup"]["suspend"]
