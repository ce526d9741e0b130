"""The rules described as plain data, and `docs/rules.md` made from that: `python -m health.rules.manual`."""

import sys
from collections.abc import Sequence
from datetime import timedelta
from typing import Any, get_type_hints

from msgspec import Struct
from msgspec.structs import asdict

from health.engine.rule import Cause, Rule
from health.engine.thresholds import Thresholds
from health.pods.evictions import EVICTED_BY
from health.rules.catalogue import RULES


class CauseDescription(Struct, frozen=True):
    id: str
    severity: str
    certainty: str
    meaning: str
    action: str
    details: dict[str, str]


class ThresholdDescription(Struct, frozen=True):
    name: str
    # As it is written in `kubevitals.yaml`.
    default: str | float
    meaning: str


class RuleDescription(Struct, frozen=True):
    id: str
    applies_to: str
    when: str
    needs: list[str]
    causes: list[CauseDescription]
    thresholds: list[ThresholdDescription]


INTRODUCTION = """\
# Rules

<!-- Generated from the rules by `python -m health.rules.manual > docs/rules.md`. -->

A finding says what is wrong with one object, why, and what is safe to do. The [glossary](glossary.md) has more terms.

- **Severity.** Critical and warning findings are *alarms*, and are mailed. Info findings are *advice*. A
  workload's [tier](teams.md#tiers) can raise or lower what the tables give.
- **Identity.** There is one finding for each cluster, rule and object. Its cause and severity change in place, so a
  dying node is one finding with a timeline. The cause is the first in the rule's table that fits.
- **Roots.** If one finding explains another, it is the *root*. The other is a *symptom*, and names it in `caused_by`.
- **Incidents.** A root and its symptoms are one incident, and share a `group`.
- **Certainty.** [How sure](causes.md#how-sure-it-is) a finding is of its cause. The tables give the usual one. A
  detail, or a cause outside the pod, can change it.
- **Details.** Some causes have a finer code, the `detail`. It is null where the data doesn't tell.
- **Unknown is not healthy.** When the data for a rule is missing, its open findings stay open.

In `kubevitals.yaml` you can turn a rule off or change its severity and thresholds, for all clusters, one cluster or
one namespace:

```yaml
rules:
  node-down:
    thresholds: {lease_silent: 45s}
    severity: {graceful-shutdown: info}
  node-outdated: {enabled: false}
```

To turn rules off for one object or workload, annotate it: `kubevitals/ignore: probe-risk,pod-pending`.
"""


def describe(rule: Rule[Any]) -> RuleDescription:
    return RuleDescription(
        id=rule.id,
        applies_to=rule.applies_to,
        when=rule.when,
        needs=list(rule.needs),
        causes=[_describe_cause(name, cause, rule) for name, cause in rule.causes.items()],
        thresholds=_describe_thresholds(rule.thresholds),
    )


def _describe_cause(name: str, cause: Cause, rule: Rule[Any]) -> CauseDescription:
    details = {code: detail.meaning for code, detail in cause.details.items()}
    return CauseDescription(
        name, cause.severity or rule.severity, cause.certainty, cause.meaning, cause.action, details
    )


def _describe_thresholds(thresholds: type[Thresholds]) -> list[ThresholdDescription]:
    hints = get_type_hints(thresholds, include_extras=True)
    return [
        ThresholdDescription(name, _as_written(default), hints[name].__metadata__[0])
        for name, default in asdict(thresholds()).items()
    ]


def _as_written(default: timedelta | float) -> str | float:
    if not isinstance(default, timedelta):
        return default
    seconds = default.total_seconds()
    units = ((86400, "d"), (3600, "h"), (60, "m"))
    size, unit = next(((size, unit) for size, unit in units if seconds and seconds % size == 0), (1, "s"))
    return f"{seconds / size:g}{unit}"


def render_manual() -> str:
    rules = [describe(rule) for rule in RULES.values()]
    contents = _table(("Rule", "About"), [(f"[{rule.id}](#{rule.id})", rule.applies_to) for rule in rules])
    ledger = [
        "## The eviction ledger",
        "Each evicted pod has one entry, which stays after the pod and its events are gone.",
        _table(("Cause", "Who evicted it"), [(f"`{cause}`", who) for cause, who in EVICTED_BY.items()]),
    ]
    return "\n\n".join([INTRODUCTION.strip(), contents, *map(_section, rules), *ledger]) + "\n"


def _section(rule: RuleDescription) -> str:
    causes = [(f"`{cause.id}`", cause.severity, cause.certainty, cause.meaning, cause.action) for cause in rule.causes]
    parts = [
        f"## {rule.id}",
        f"**{rule.applies_to}.** {rule.when}",
        _table(("Cause", "Severity", "Certainty", "What it means", "What to do"), causes),
    ]
    details = [(f"`{cause.id}`", f"`{name}`", text) for cause in rule.causes for name, text in cause.details.items()]
    if details:
        parts.append(_table(("Cause", "Detail", "What it means"), details))
    if rule.thresholds:
        rows = [(f"`{threshold.name}`", f"`{threshold.default}`", threshold.meaning) for threshold in rule.thresholds]
        parts.append(_table(("Threshold", "Default", "Meaning"), rows))
    return "\n\n".join(parts)


def _table(heading: tuple[str, ...], rows: Sequence[tuple[str, ...]]) -> str:
    lines = [heading, ("---",) * len(heading), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |" for line in lines)


if __name__ == "__main__":
    sys.stdout.write(render_manual())
