"""Each recording is replayed capture by capture. The table is model-labelled, from how each incident was caused."""

import re
from datetime import timedelta
from functools import cache

import pytest

from health.rules.catalogue import RULES
from health.state.absorb import absorb
from health.state.snapshot import Snapshot
from tests.support.builders import findings_in
from workers.demo.recordings import as_updates, read_recording, scenario_names

# By capture, every alarm of these rules, as `rule/cause: names`. Generated suffixes are left off the names.
ALARMS = {
    ("evictions", "05:32:38"): {},
    ("evictions", "05:35:40"): {
        "pod-evicted/admission": "render",
        "pod-evicted/storage-limit": "cache-warmer unpacker",
        "pod-evicted/node-pressure": "backup catalog exporter recs recs search thumbnails",
    },
    ("graceful-shutdown", "05:46:50"): {},
    ("graceful-shutdown", "05:48:52"): {},
    **{("healthy", time): {} for time in ("05:38:42", "05:39:04", "05:39:24", "05:39:54")},
    ("node-loss", "05:37:41"): {},
    ("node-loss", "05:43:33"): {
        "pod-stuck-terminating/node-down": "checkout checkout pg-0",
        "pod-pending/unschedulable": "checkout checkout",
        "workload-unavailable/no-replicas": "catalog checkout pg",
    },
    ("node-loss", "05:45:13"): {},
    ("probes", "05:22:05"): {},
    ("probes", "05:26:33"): {
        "liveness-kill-delayed/long-grace": "ledger vault",
        "probe-failing/liveness": "cart checkout ledger pricing search",
        "probe-failing/startup": "importer",
        "probe-failing/readiness": "sessions",
        "container-failing/memory-limit-too-low": "mailer notifier",
        "container-failing/oom-killed": "reports",
        "container-failing/crash-loop": "reconciler",
    },
    ("resources", "05:43:09"): {"resize-stuck/infeasible": "queue-0", "pod-evicted/admission": "checkout render"},
    ("runtime-frozen", "05:52:33"): {
        "pod-stuck-terminating/finalizer": "backup-agent",
        "pod-stuck-terminating/runtime": "cart",
        "workload-unavailable/no-replicas": "cart",
    },
    ("runtime-frozen", "05:56:05"): {},
    ("terminations", "05:28:29"): {},
    ("terminations", "05:29:32"): {
        "pod-stuck-terminating/finalizer": "backup-agent",
        "terminating-surplus/blocks-scheduling": "ranker",
        "terminating-surplus/blocks-quota": "transcoder",
        "quota-exhausted/refusing": "compute",
        "pods-refused/quota": "transcoder",
    },
}
RULE_IDS = {rule.id for rule in RULES.values() if rule.applies_to not in ("Node", "Cluster")}


@cache
def replay(scenario):
    """By time of capture: the findings, and those of another poll a moment later."""
    snapshot, polls = Snapshot(scenario), {}
    for at, items in read_recording(scenario).items():
        absorb(snapshot, as_updates(items), at)
        polls[f"{at:%H:%M:%S}"] = [findings_in(snapshot, at + timedelta(seconds=later)) for later in (0, 1)]
    return polls


@pytest.mark.parametrize(("scenario", "time"), ALARMS)
def test_exactly_these_alarms_are_raised(scenario, time):
    raised = {}
    for (rule, name), finding in sorted(replay(scenario)[time][0].items()):
        if rule in RULE_IDS and finding.severity.is_alarm:
            raised.setdefault(f"{rule}/{finding.cause}", []).append(re.sub(r"-[0-9a-f]{8,10}-\w{5}$", "", name))

    assert {what: " ".join(names) for what, names in raised.items()} == ALARMS[scenario, time]


@pytest.mark.parametrize("scenario", scenario_names())
def test_the_passing_of_time_rewords_nothing(scenario):
    polls = replay(scenario).values()

    assert any(first for first, _ in polls)
    for first, second in polls:
        assert second == first


def test_everything_on_a_lost_node_is_one_incident():
    found = replay("node-loss")["05:43:33"][0]

    roots = {finding.caused_by for (rule, _), finding in found.items() if rule in RULE_IDS}

    assert roots == {found["node-down", "worker-1"].id}
