"""Predictions for a terminal."""

from collections.abc import Sequence
from datetime import datetime

from health.text.words import count_of, format_time, some_of
from health.whatif.common import PodOutcome, RemovedPod, ScaleDown
from health.whatif.disruption import Disruption
from health.whatif.eviction_order import EvictionOrder, RankedPod
from kubevitals.commands.output import Screen


def print_prediction(question: str, prediction: ScaleDown | EvictionOrder | Disruption, now: datetime) -> None:
    screen = Screen()
    as_of = f"as of {format_time(now)}"
    notes = list(prediction.notes)
    if isinstance(prediction, ScaleDown):
        screen.text(f"The scale-down removes {count_of(len(prediction.pods), 'pod')}, {as_of}", style="heading")
        _print_ranking(screen, prediction.pods)
        if until := prediction.holds_until:
            notes.append(f"The controller compares ages, so the choice can change from {format_time(until)}.")
    elif isinstance(prediction, EvictionOrder):
        screen.text(f"Eviction order on {prediction.node} under memory pressure, {as_of}", style="heading")
        _print_ranking(screen, prediction.pods)
        screen.section("Never evicted", _lines(prediction.never_evicted))
        if prediction.usage_source:
            taken = f", taken at {format_time(prediction.usage_at)}" if prediction.usage_at else ""
            notes.append(f"Usage is from {prediction.usage_source}{taken}.")
    else:
        screen.text(
            f"{'Draining' if question == 'drain' else 'Losing'} {some_of(prediction.nodes)}, {as_of}", style="heading"
        )
        _print_disruption(screen, prediction)
    screen.section("Notes", notes)


def _print_ranking(screen: Screen, pods: Sequence[RemovedPod | RankedPod]) -> None:
    if pods:
        screen.blank()
    for position, pod in enumerate(pods, 1):
        screen.text(f"{pod.namespace}/{pod.name}", lead=f"{position:>3}. ")
        screen.text(pod.why, indent=5, style="quiet")


def _print_disruption(screen: Screen, outcome: Disruption) -> None:
    screen.text(outcome.summary)
    sections = {
        "Blocked by a budget": _lines(outcome.blocked),
        "Workloads that drop to zero": [f"{w.kind} {w.namespace}/{w.name}: {w.why}" for w in outcome.workloads_at_zero],
        "Lost for good": _lines(outcome.lost),
        "Will hang": _lines(outcome.hanging),
        "Get no working replacement": _lines(outcome.refused),
        "Fit nowhere": _lines(outcome.unschedulable),
        "Can't tell": _lines(outcome.uncertain),
    }
    for heading, lines in sections.items():
        screen.section(heading, lines)
    screen.blank()
    screen.text(f"There is room elsewhere for {count_of(len(outcome.moved), 'pod')}.")
    screen.section("Not modelled", outcome.not_modelled)


def _lines(pods: Sequence[PodOutcome]) -> list[str]:
    return [f"{pod.namespace}/{pod.name}: {pod.why}" for pod in pods]
