"""How early `running-out` warns, and how often it warns for nothing, on seeded series."""

import math
import random
from collections.abc import Callable
from statistics import median
from typing import NamedTuple

from health.rules.nodes.running_out import RunningOutThresholds
from health.usage.trends import Trail, extended, forecast

LIMIT = 10**9
HOUR, DAY = 3600, 86400
# From a time to the share of the limit that is used, and the run that it belongs to.
Series = Callable[[int], tuple[float, int]]


def leak(dice: random.Random) -> Series:
    start, lasts = dice.uniform(0.1, 0.5), dice.choice((0.5, 2, 8, 30)) * HOUR
    return lambda at: (start + (1 - start) * max(at - HOUR, 0) / lasts, 0)


def leak_under_a_daily_cycle(dice: random.Random) -> Series:
    rising, phase = leak(dice), dice.uniform(0, math.tau)
    return lambda at: (rising(at)[0] + 0.04 * math.sin(phase + math.tau * at / DAY), 0)


def leak_under_a_sawtooth(dice: random.Random) -> Series:
    rising, period = leak(dice), dice.uniform(200, 900)
    return lambda at: (rising(at)[0] + 0.03 * (at % period) / period, 0)


def daily_cycle(dice: random.Random) -> Series:
    top, swing, phase = dice.uniform(0.6, 0.95), dice.uniform(0.05, 0.25), dice.uniform(0, math.tau)
    return lambda at: (top - swing + swing * math.sin(phase + math.tau * at / DAY), 0)


def _sawtooth(low: float, top: float, period: float, *, restarts: bool = False) -> Series:
    return lambda at: (low + (top - low) * (at % period) / period, int(at // period) if restarts else 0)


def garbage_collection(dice: random.Random) -> Series:
    return _sawtooth(dice.uniform(0.2, 0.5), dice.uniform(0.7, 0.95), dice.uniform(60, 1800))


def clean_ups(dice: random.Random) -> Series:
    return _sawtooth(dice.uniform(0.5, 0.7), dice.uniform(0.85, 0.95), dice.uniform(4, 12) * HOUR)


def warm_ups_after_restarts(dice: random.Random) -> Series:
    top, pace, period = dice.uniform(0.6, 0.95), dice.uniform(60, 1800), dice.uniform(3, 9) * HOUR
    return lambda at: (top - (top - 0.1) * math.exp(-(at % period) / pace), int(at // period))


def steps(dice: random.Random) -> Series:
    moments = [dice.uniform(0, 2 * DAY) for _ in range(3)]
    return lambda at: (0.3 + 0.2 * sum(at > moment for moment in moments), 0)


RUNNING_OUT = (leak, leak_under_a_daily_cycle, leak_under_a_sawtooth)
HARMLESS = (daily_cycle, garbage_collection, clean_ups, warm_ups_after_restarts, steps)


class Outcome(NamedTuple):
    ran_out_at: int | None
    # When each warning began, and the time that it gave.
    warnings: list[tuple[int, int]]


def replay(
    kind: Callable[[random.Random], Series], seed: int, seconds: int = 2 * DAY, *, never_killed: bool
) -> Outcome:
    """One reading a minute, with noise of 0.3% of the limit. `never_killed` applies only to containers."""
    dice, limits = random.Random(seed), RunningOutThresholds()
    series, warnings, last_warned = kind(dice), [], -DAY
    trail: Trail | None = None
    for at in range(0, seconds, 60):
        share, run = series(at)
        if share >= 1:
            return Outcome(at, warnings)
        trail = extended(trail, str(run), at, round(LIMIT * (share + dice.gauss(0, 0.003))), LIMIT, 2 * DAY)
        may_warn = not never_killed or limits.is_nearly_full(trail.value, LIMIT)
        if may_warn and (found := forecast(trail, LIMIT, 240)) and found.at - at <= HOUR:
            warnings += [(at, found.at)] if at - last_warned > 600 else []
            last_warned = at
    return Outcome(None, warnings)


def main(seeds: int = 50) -> None:
    for never_killed in (True, False):
        print("A container that was never killed" if never_killed else "A node, or a container that was killed before")
        for kind in (*RUNNING_OUT, *HARMLESS):
            outcomes = [replay(kind, seed, never_killed=never_killed) for seed in range(seeds)]
            print(f"  {kind.__name__}: {_foresight(outcomes) if kind in RUNNING_OUT else _false_warnings(outcomes)}")


def _foresight(outcomes: list[Outcome]) -> str:
    firsts = [(end, *warnings[0]) for end, warnings in outcomes if end and warnings]
    lead = median(end - at for end, at, _ in firsts) / 60
    error = median(abs(said - end) / (end - at) for end, at, said in firsts)
    return f"{len(firsts)} of {len(outcomes)} warned, median lead {lead:.0f} min, median error {error:.0%}"


def _false_warnings(outcomes: list[Outcome]) -> str:
    counts = [len(outcome.warnings) for outcome in outcomes]
    return f"{sum(map(bool, counts))} of {len(outcomes)} got a false warning, {sum(counts)} in all"
