"""What `job-failed` makes of runs that neither end nor fail."""

import pytest

from tests.support.builders import ago, condition, findings_in, manifest, merged, owned_by, pod, snapshot_of
from tests.support.pod_builders import LIVE_NODE, cases, exited, finding_of, running, waiting

RULE = "job-failed"


def job(*containers, name="web", **fields):
    template = {"spec": {"containers": [{"name": each} for each in containers]}}
    return manifest("Job", name, "shop", spec={"template": template} | fields.pop("spec", {}), **fields)


def run(policy="Never", native=None, **states):
    statuses = [{"name": name, "state": state} for name, state in states.items()]
    spec = {"restartPolicy": policy, "containers": [{"name": name} for name in states]}
    status = {"conditions": [condition("Ready", "False", 400)], "containerStatuses": statuses}
    if native:
        spec["initContainers"] = [{"name": native, "restartPolicy": "Always"}]
        status["initContainerStatuses"] = [{"name": native, "state": running()}]
    return pod(metadata=owned_by("Job", "web"), spec=spec, status=status)


DONE = exited(301, 0, "Completed")
SIDECARS = {
    "injected": ([job("app"), run(app=DONE, mesh=running())], "shown"),
    "for 5 minutes": ([job("app"), run(app=exited(300, 0), mesh=running())], None),
    "listed, and a proxy": ([job("app", "sqlproxy"), run(app=DONE, sqlproxy=running())], "likely"),
    "listed, and ships logs": ([job("app", "logshipper"), run(app=DONE, logshipper=running())], "likely"),
    "listed, and tests a proxy": ([job("app", "proxybench"), run(app=DONE, proxybench=running())], None),
    "listed, and does work": ([job("app", "upload"), run(app=DONE, upload=running())], None),
    "other work goes on": ([job("app", "upload"), run(app=DONE, upload=running(), mesh=running())], None),
    "other work is crashing": ([job("app", "b"), run(app=DONE, b=waiting("CrashLoopBackOff"), mesh=running())], None),
    "native": ([job("app"), run(native="proxy", app=DONE)], None),
    "only the sidecar has ended": ([job("proxytest"), run(proxytest=running(), mesh=DONE)], None),
    "the work has failed": ([job("app"), run(app=exited(301), mesh=running())], "shown"),
    "the work will be tried again": ([job("app"), run("OnFailure", app=exited(301), mesh=running())], None),
}


@pytest.mark.parametrize(("items", "certainty"), **cases(SIDECARS))
def test_held_by_a_sidecar(items, certainty):
    finding = finding_of(RULE, *items, name="web")

    assert (finding and (finding.cause, finding.certainty)) == (certainty and ("held-by-sidecar", certainty))


def blocked(age, usual=None, every="1m", policy="Forbid", **spec):
    def made(seconds):
        return {"creationTimestamp": ago(seconds)} | owned_by("CronJob", "web")

    status = {"active": [{"name": "web-2"}], "lastScheduleTime": ago(age if policy == "Forbid" else 10)}
    schedule = {"schedule": f"@every {every}", "concurrencyPolicy": policy}
    items = [
        manifest("CronJob", "web", "shop", spec=schedule, status=status),
        job("app", name="web-2", metadata=made(age), spec=spec),
    ]
    if usual:
        items.append(
            job(
                "app",
                name="web-1",
                metadata=made(age + usual),
                status={"conditions": [condition("Complete", since=age)]},
            )
        )
    return items


HANGS = {
    "three times as long as usual": (blocked(3600, usual=1200), False),
    "longer": (blocked(3601, usual=1200), True),
    "a quick job, for ten minutes": (blocked(600, usual=5), False),
    "a quick job, for longer": (blocked(601, usual=5), True),
    "a first run, for half an hour": (blocked(1800), False),
    "a first run, for longer": (blocked(1801), True),
    "a first run within its deadline": (blocked(1801, activeDeadlineSeconds=7200), False),
    "a quick job within its deadline": (blocked(1801, usual=5, activeDeadlineSeconds=7200), False),
    "two runs skipped": (blocked(10799, usual=5, every="1h"), False),
    "three runs skipped": (blocked(10801, usual=5, every="1h"), True),
    "overlap is allowed": (blocked(9000, usual=5, policy="Allow"), False),
}


@pytest.mark.parametrize(("items", "is_hung"), **cases(HANGS))
def test_a_run_that_blocks_the_next(items, is_hung):
    finding = finding_of(RULE, *items, name="web")

    assert (finding and finding.full_cause) == ("missed-schedule (run-hangs)" if is_hung else None)


def test_a_held_run_is_its_cron_jobs_one_finding_in_a_dump_without_jobs():
    held = merged(run(app=DONE, sidecar=running()), {"metadata": owned_by("Job", "web-2")})
    snapshot = snapshot_of(*LIVE_NODE, blocked(9000)[0], held)
    snapshot.missing["Job"] = "forbidden"

    found = [(each.kind, each.cause) for each in findings_in(snapshot).values() if each.rule == RULE]

    assert found == [("CronJob", "held-by-sidecar")]
