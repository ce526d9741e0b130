from datetime import timedelta

import pytest

from health.engine.context import Context
from health.policy import Policy
from health.rules.cluster.cluster_blind import CLUSTER_BLIND, PollState
from tests.support.builders import NOW, snapshot_of

# Seconds since polls began, made progress and were tried; then failures in a row and their cause.
CASES = {
    "polling": ((900, 5, 5, 0, ""), None),
    "failing for 60 s": ((900, 60, 5, 5, "unreachable"), None),
    "failing for 61 s": ((900, 61, 5, 5, "unreachable"), "unreachable"),
    "credentials expired": ((900, 61, 5, 5, "unauthorized"), "unauthorized"),
    "refused once": ((900, 10, 5, 1, "forbidden"), None),
    "refused twice": ((900, 20, 5, 2, "forbidden"), "forbidden"),
    "never answered": ((5, None, 1, 1, "unreachable"), "unreachable"),
    "first poll under way": ((60, None, None, 0, ""), None),
    "never polled": ((61, None, None, 0, ""), "not-polled"),
    "failed, then polls stopped": ((900, 300, 61, 3, "unreachable"), "not-polled"),
}


@pytest.mark.parametrize(("state", "expected"), CASES.values(), ids=CASES)
def test_a_cluster_is_blind_when_polls_make_no_progress(state, expected):
    context = Context(snapshot_of(), NOW, Policy())
    times = [None if seconds is None else NOW - timedelta(seconds=seconds) for seconds in state[:3]]

    verdict = CLUSTER_BLIND.judge(PollState(context.cluster, *times, *state[3:], "the error"), context)

    assert (verdict and verdict.cause) == expected


# Seconds since the poll began, whether it still runs, failures in a row and their cause.
WHY = {
    "a slow poll": ((50, True, 0, ""), "too slow to answer"),
    "a very slow poll": ((200, True, 0, ""), "too slow to answer"),
    "a long poll after a failure": ((70, True, 1, "unreachable"), "can't be reached"),
    "the first poll after a stop": ((2, True, 0, ""), "stopped polling it"),
    "the worker died in mid-poll": ((50, False, 0, ""), "stopped polling it"),
    "polls can't be stored": ((5, False, 3, "not-polled"), "can't store what it reads"),
}


@pytest.mark.parametrize(("state", "said"), WHY.values(), ids=WHY)
def test_the_real_cause_is_named(state, said):
    context, long_ago = Context(snapshot_of(), NOW, Policy()), NOW - timedelta(seconds=300)
    seconds, is_polling, *failures = state
    began = NOW - timedelta(seconds=seconds)

    verdict = CLUSTER_BLIND.judge(
        PollState(context.cluster, long_ago, long_ago, began, *failures, "", is_polling), context
    )

    assert verdict.summary.plain.endswith(said)
