"""Whatever is done to one recorded object, a check still reports on the others."""

import copy
import json
import random
import re
from functools import cache

import pytest

from health.objects.kinds import KINDS
from tests.support.command_line import kubevitals
from workers.demo.recordings import read_recording, scenario_names

ROUNDS = 12
GONE = object()
WRONG_VALUES = (
    *(True, -1, 0, 1.5, 2**63, 10**30, "", "junk", "\x1b[2J", "9" * 5000, [], [None], [[]], {}, {"": {}}),
    *("0001-01-01T00:00:00Z", "9999-12-31T23:59:59Z", "0001-01-01T00:00:00+14:00", "2026-01-01T00:00:00"),
)
MUTATIONS = {"absent": (GONE, None), "wrong": WRONG_VALUES}
# Each with the kind of object that it asks about.
QUESTIONS = [
    ("drain {name}", "Node"),
    ("node-loss {name}", "Node"),
    ("eviction-order {name}", "Node"),
    ("scale-down {namespace}/{name} --replicas 1", "Deployment"),
]
# A bystander in trouble that has nothing to do with any recorded object.
BYSTANDER = {
    "kind": "Pod",
    "metadata": {
        "name": "bystander",
        "namespace": "elsewhere",
        "deletionTimestamp": "2020-01-01T00:00:00Z",
        "finalizers": ["example.com/hold"],
    },
    "status": {"phase": "Succeeded"},
}


@cache
def captures(scenario):
    recording = read_recording(scenario)
    return [(at, [item for item in items if item["kind"] in KINDS]) for at, items in recording.items()]


def slots_in(value):
    """Every (container, key) in a JSON value."""
    for key in range(len(value)) if isinstance(value, list) else value if isinstance(value, dict) else ():
        yield value, key
        yield from slots_in(value[key])


def mutated(items, values, dice):
    """A third of the objects get one change each, so that a run covers many."""
    for item in items:
        if dice.random() < 1 / 3:
            item = copy.deepcopy(item)
            container, key = dice.choice(list(slots_in(item)))
            container[key] = dice.choice(values)
            if container[key] is GONE:
                del container[key]
        yield item


def run(*arguments, items):
    return kubevitals(*arguments, "-", piped=json.dumps([*items, BYSTANDER]).encode())


@pytest.mark.parametrize("mutation", MUTATIONS)
@pytest.mark.parametrize("scenario", scenario_names())
def test_no_mutation_crashes_a_check_or_hides_another_finding(scenario, mutation):
    dice = random.Random(f"{scenario} {mutation}")
    for _ in range(ROUNDS):
        at, items = dice.choice(captures(scenario))
        items = list(mutated(items, MUTATIONS[mutation], dice))

        report = run("check", "-o", "json", *dice.choice([(), ("--at", at)]), items=items).report

        assert ("pod-stuck-terminating", "bystander") in {(f["rule"], f["name"]) for f in report["findings"]}
        failures = [line for line in report["not_checked"] if " failed on " in line or " failed: " in line]
        assert failures == []
        assert "\x1b" not in run("check", "--all", items=items).output


@pytest.mark.parametrize("scenario", scenario_names())
def test_no_mutation_crashes_a_prediction(scenario):
    dice = random.Random(scenario)
    answered = 0
    while answered < ROUNDS:
        recorded = dice.choice(captures(scenario))[1]
        question, kind = dice.choice([pair for pair in QUESTIONS if pair[1] in {item["kind"] for item in recorded}])
        subject = dice.choice([item for item in recorded if item["kind"] == kind])
        items = list(mutated(recorded, (GONE, None, *WRONG_VALUES), dice))

        answer = run("whatif", *question.format(**subject["metadata"]).split(), items=items)

        if answer.code == 0:
            answered += 1
        else:
            # Only damage to the very object that is asked about may leave the question unanswered.
            assert subject not in items, answer.errors
            assert re.match(rf"kubevitals: (there is no|this prediction needs the) (?i:{kind})", answer.errors)


@pytest.mark.parametrize("scenario", scenario_names())
def test_unknown_fields_change_nothing(scenario):
    items = captures(scenario)[-1][1]
    extended = copy.deepcopy(items)
    maps = {"labels", "matchLabels", "nodeSelector", "requests", "limits", "capacity", "allocatable", "hard", "used"}
    for container, key in list(slots_in(extended)):
        if isinstance(container[key], dict) and key not in maps | {"overhead", "allocatedResources", "selector"}:
            container[key]["fromTheFuture"] = {"nested": [1, None]}

    assert run("check", "-o", "json", items=extended) == run("check", "-o", "json", items=items)
