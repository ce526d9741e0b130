"""Say what could not be checked for lack of data. Kinds that are missing for one reason share one line."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

from health.engine.rule import Rule
from health.objects.custom_kinds import is_custom
from health.objects.kinds import NEEDED_KINDS, SPECS, is_extra
from health.state.absence import Absence
from health.state.snapshot import OTHER_PODS, Snapshot
from health.text.words import count_of
from health.usage.readings import METRICS_API

HOW_TO_GRANT = "To grant access, run `kubectl apply -k deploy/rbac` from this release on that cluster."
_HOW_TO_OPT_IN = "To opt in, set the chart's `rbac.configMaps`, or run `kubectl apply -k deploy/config-maps`."
# Nearly every rule reads these, so each is worth a line of its own.
_CENTRAL_KINDS = (*NEEDED_KINDS, "Lease", "Event")


def blind_spots(snapshot: Snapshot, rules: Collection[Rule[Any]]) -> Iterator[str]:
    lines: dict[str | Absence, list[str]] = {}
    for kind in snapshot.missing:
        absence = snapshot.absences.get(kind)
        is_apart = kind in _CENTRAL_KINDS or is_extra(kind) or (absence is Absence.FORBIDDEN and is_opt_in(kind))
        lines.setdefault(kind if is_apart else absence or kind, []).append(kind)
    forbidden = [kinds[0] for kinds in lines.values() if snapshot.absences.get(kinds[0]) is Absence.FORBIDDEN]
    # Said once, after the last line that it applies to.
    advice = {kind: how for how, kind in {how_to_grant(kind): kind for kind in forbidden}.items()}
    for kinds in lines.values():
        line = f"{_reason(kinds, snapshot)}: {what_is_lost(kinds, rules)}"
        yield f"{line}. {advice[kinds[0]]}" if kinds[0] in advice else line
    for kind, count in snapshot.unreadable.items():
        yield f"{count_of(count, kind)} could not be read and {'was' if count == 1 else 'were'} skipped"


def is_opt_in(kind: str) -> bool:
    """A role can't be limited to metadata, so the one that we ship leaves out such a kind."""
    return kind in SPECS and SPECS[kind].metadata_only


def how_to_grant(kind: str) -> str:
    if is_custom(kind):
        return "To grant access, allow list and watch on them, as the chart's `rbac.customResources` does."
    if is_extra(kind):
        return "To grant access, allow list and watch on them in a role of your own."
    if is_opt_in(kind):
        return _HOW_TO_OPT_IN
    return HOW_TO_GRANT


def what_is_lost(kinds: Sequence[str], rules: Collection[Rule[Any]]) -> str:
    """Every rule that is off, and the first of the other losses, which keeps it short however many kinds there are."""
    if all(map(is_custom, kinds)) and METRICS_API not in kinds:
        return "their status is not judged"
    off = [rule.id for rule in rules if not set(kinds).isdisjoint((*rule.needs, *[OTHER_PODS] * rule.needs_every_pod))]
    losses = list(dict.fromkeys(SPECS[kind].without for kind in kinds if kind in SPECS and SPECS[kind].without))
    parts = [f"{', '.join(off)} did not run"] if off else []
    if losses:
        parts.append(losses[0] + (", among other things" if losses[1:] else ""))
    return "; ".join(parts) or "no finding depends on them"


def _reason(kinds: Sequence[str], snapshot: Snapshot) -> str:
    first, *others = kinds
    if not others:
        return snapshot.missing[first]
    joint = "as is reading" if snapshot.absences[first] is Absence.FORBIDDEN else "nor"
    return f"{snapshot.missing[first]}, {joint} {', '.join(SPECS[kind].plural for kind in others)}"
