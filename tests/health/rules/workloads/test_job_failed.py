from datetime import datetime

import pytest

from tests.support.builders import ago, condition, findings_in, manifest, next_poll, owned_by, snapshot_of
from tests.support.pod_builders import LIVE_NODE, cases, exited, finding_of, outcome, pod_with

RULE = "job-failed"
OF_CRON = owned_by("CronJob", "web")


def job(age, reason="BackoffLimitExceeded", ending="Failed", name="web", **fields):
    status = {"failed": 1, "conditions": [condition(ending, since=age, reason=reason)]}
    return manifest("Job", name, "shop", status=status, **fields)


def cron(last=60, status=None, **spec):
    status = {"lastScheduleTime": ago(last), **(status or {})}
    return manifest("CronJob", "web", "shop", spec={"schedule": "@every 1h", **spec}, status=status)


FAILED_RUN = job(9000, name="web-1", metadata=OF_CRON)
CASES = {
    "an hour ago": (job(3600), "backoff-limit warning"),
    "before that": (job(3601), None),
    "out of time": (job(5, "DeadlineExceeded"), "deadline warning"),
    "by its policy": (job(5, "PodFailurePolicy"), "failure-policy warning"),
    "succeeded on retry": (job(5, "", "Complete"), None),
    "a CronJob's last run": ([cron(), FAILED_RUN], "backoff-limit warning"),
    "a run before a success": ([cron(status={"lastSuccessfulTime": ago(50)}), FAILED_RUN], None),
    "five minutes late": (cron(3900), None),
    "later": (cron(3901), "missed-schedule warning"),
    "suspended": (cron(9000, suspend=True), None),
    "forbidden to overlap": (cron(9000, {"active": [{"name": "web-1"}]}, concurrencyPolicy="Forbid"), None),
    "an unreadable schedule": (cron(9000, schedule="soon"), None),
}


@pytest.mark.parametrize(("items", "expected"), **cases(CASES))
def test_cause(items, expected):
    assert outcome(finding_of(RULE, *(items if isinstance(items, list) else [items]), name="web")) == expected


def test_a_lone_job_is_a_past_event_and_the_root_of_its_pod():
    failed = pod_with(exited(10), unready_for=10, phase="Failed", metadata=owned_by("Job", "web"))

    found = findings_in(snapshot_of(*LIVE_NODE, job(5), failed))

    assert found["container-failing", "web-1"].caused_by == found[RULE, "web"].id
    assert found[RULE, "web"].is_past_event
    assert "roll" not in found[RULE, "web"].remedy


def test_a_cron_job_is_open_until_a_run_succeeds_though_its_job_is_deleted():
    snapshot = snapshot_of(cron(), FAILED_RUN)
    findings_in(snapshot)

    assert not next_poll(snapshot, cron(), seconds=10)[RULE, "web"].is_past_event
    assert (RULE, "web") not in next_poll(snapshot, cron(status={"lastSuccessfulTime": ago(0)}), seconds=20)


def utc(text):
    return datetime.fromisoformat(f"2026-{text}Z")


def missed(schedule, zone, runs, at, generation=1):
    """Its summary, for a CronJob that was made on 1 March and whose Jobs are those of `runs`."""
    times = [utc(run) for run in runs]
    status = {"lastScheduleTime": times[-1].isoformat()} if times else {}
    made = {"creationTimestamp": utc("03-01T00:01").isoformat(), "generation": generation}
    subject = manifest(
        "CronJob", "web", "shop", metadata=made, spec={"schedule": schedule, "timeZone": zone}, status=status
    )
    jobs = [manifest("Job", f"web-{int(time.timestamp()) // 60}", "shop", metadata=OF_CRON) for time in times]
    finding = findings_in(snapshot_of(subject, *jobs, now=utc(at)), utc(at)).get((RULE, "web"))
    return finding and finding.summary


MORNING, BERLIN = "0 9-11 * * *", "Europe/Berlin"
MORNING_IN_BERLIN = ["06-10T07:00", "06-10T08:00", "06-10T09:00"]
# The schedule, its zone, its past runs and the time now, all in UTC, and whether it has missed a run.
SCHEDULES = {
    "done for the day, two hours east": (MORNING, "", MORNING_IN_BERLIN, "06-10T12:00", False),
    "five minutes into the next day there": (MORNING, "", MORNING_IN_BERLIN, "06-11T07:05", False),
    "six minutes into it": (MORNING, "", MORNING_IN_BERLIN, "06-11T07:06", True),
    "one run, which may have been the day's last": (MORNING, "", ["06-10T09:00"], "06-10T12:00", False),
    "one run, and late in any zone": (MORNING, "", ["06-10T09:00"], "06-11T07:06", True),
    "runs that fit only UTC": (MORNING, "", ["06-09T10:00", "06-09T11:00", "06-10T09:00"], "06-10T10:06", True),
    "runs that fit only the west": (MORNING, "", ["06-09T15:00", "06-09T16:00", "06-10T14:00"], "06-10T15:06", True),
    "an older run of another schedule": ("0 9 * * *", "", ["06-09T04:10", "06-10T09:00"], "06-11T09:06", True),
    "its own zone": (MORNING, "UTC", ["06-10T09:00"], "06-10T10:06", True),
    "a zone in its schedule": ("CRON_TZ=Asia/Tokyo 0 9 * * ?", "", ["06-10T00:00"], "06-11T00:06", True),
    "an unknown zone": (MORNING, "Mars/Olympus", ["06-10T09:00"], "06-20T10:06", False),
    "never run, and not yet due everywhere": ("0 9 * * *", "", [], "03-01T12:00", False),
    "never run in a whole day": ("0 9 * * *", "", [], "03-02T00:06", True),
    "never run, whatever the zone": ("*/5 * * * *", "", [], "03-01T00:11", True),
    "every other weekday, on Sunday": ("0 0 * * 1/2", "UTC", ["06-12T00:00"], "06-14T12:00", False),
    "every other weekday, on Monday": ("0 0 * * 1/2", "UTC", ["06-12T00:00"], "06-15T00:06", True),
    "in the repeated hour": ("0,30 2 * * *", BERLIN, ["10-25T01:00"], "10-25T01:35", False),
    "late in the repeated hour": ("0,30 2 * * *", BERLIN, ["10-25T01:00"], "10-25T01:36", True),
    "after the second of two runs that night": ("30 2 * * *", BERLIN, ["10-25T01:30"], "10-25T09:00", False),
    "the day that summer time may have ended": ("0 9 * * *", "", ["10-24T07:00"], "10-25T07:30", False),
    "later that day": ("0 9 * * *", "", ["10-24T07:00"], "10-25T09:06", True),
    "an hour that the controller's zone may skip": ("30 2 * * *", "", ["03-28T01:30"], "03-29T12:00", False),
}


@pytest.mark.parametrize(("schedule", "zone", "runs", "at", "is_missed"), **cases(SCHEDULES))
def test_a_run_is_missed_only_if_it_is_in_every_zone_that_fits(schedule, zone, runs, at, is_missed):
    assert bool(missed(schedule, zone, runs, at)) is is_missed


def test_it_names_the_run_only_if_all_zones_agree_on_it():
    assert "missed its run of 2026-06-11 07:00" in missed(MORNING, "", MORNING_IN_BERLIN, "06-11T08:00")
    assert "missed a run that was due by 2026-06-11 07:00" in missed(MORNING, "", ["06-10T09:00"], "06-11T08:00")


@pytest.mark.parametrize(("at", "is_missed"), [("06-10T14:05", False), ("06-10T14:06", True)])
def test_a_run_of_an_earlier_schedule_does_not_rule_out_utc(at, is_missed):
    assert bool(missed("*/10 14 * * *", "", ["06-10T11:00"], at, generation=2)) is is_missed
