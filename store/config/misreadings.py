"""Settings that could be loaded, but would not do what was meant.

They are refused one by one, and something safe takes each one's place. So an upgrade that finds one still alerts.
"""

from datetime import timedelta
from typing import Any

import msgspec

from health.policy import RuleSettings
from health.rules.catalogue import RULES
from health.text.words import format_duration
from health.util.durations import has_no_unit, needs_a_unit, parse_setting
from store.config import SHORTEST_RETENTION, Retention
from store.config.route_checks import as_tuple
from store.config.routes import NO_MATCH, Match
from store.config.shape import Place, SettingError

_LABELS = {"labels", "namespace_labels"}
_SHORTEST_POLL_INTERVAL = timedelta(milliseconds=100)


class Misreading(SettingError):
    def __init__(self, place: Place, problem: str, meanwhile: str) -> None:
        super().__init__(place, problem)
        # A sentence that says what holds in its place.
        self.meanwhile = meanwhile


class Misreadings(list[Misreading]):
    def screened(self, section: type, given: dict[str, Any], place: Place) -> dict[str, Any]:
        """A section's values without the misread ones, which are added to this list."""
        if section is Match:
            return self._without_blanks(given, place)
        rule = RULES.get(str(place[-1])) if section is RuleSettings else None
        if rule and isinstance(thresholds := given.get("thresholds"), dict):
            return given | {"thresholds": self._without_odd_times(rule.thresholds, thresholds, (*place, "thresholds"))}
        return self._without_odd_times(section, given, place)

    def _without_odd_times(self, section: type, given: dict[str, Any], place: Place) -> dict[str, Any]:
        kept = dict(given)
        for field in msgspec.structs.fields(section):
            is_time = isinstance(field.default, timedelta) and field.name in given
            if is_time and (problem := _problem_with_time(section, field.name, given[field.name], field.default)):
                meanwhile = f"Its default, {format_duration(field.default)}, is used instead."
                self.append(Misreading((*place, field.name), problem, meanwhile))
                del kept[field.name]
        return kept

    def _without_blanks(self, given: dict[str, Any], place: Place) -> dict[str, Any]:
        """A key with no value would match everything, and is most often a template's variable that was not set."""
        blank = [key for key, value in given.items() if all(map(_is_blank, as_tuple(value)))]
        kept = {key: value for key, value in given.items() if key not in blank}
        is_for_anyone = {"namespace", "team", *_LABELS}.isdisjoint(kept)
        is_too_wide = bool({"cluster", "namespace", "team"} & set(blank)) or (
            bool(_LABELS & set(blank)) and is_for_anyone
        )
        holder = "`exclude`" if "exclude" in place else "route"
        meanwhile = f"This {holder} matches nothing." if is_too_wide else "The key is ignored."
        self.extend(Misreading((*place, key), "it is empty; give a value, or remove it", meanwhile) for key in blank)
        return {"cluster": list(NO_MATCH.cluster)} if is_too_wide else kept


def _is_blank(value: object) -> bool:
    return value is None or value == {} or (isinstance(value, str) and not value.strip())


def _problem_with_time(section: type, name: str, value: object, default: timedelta) -> str:
    try:
        time = parse_setting(value)
    except ValueError:
        # It is no duration at all, which is reported as any other mistake.
        return ""
    least_as_seconds = max(default / 10, timedelta(seconds=30))
    # `wait: 20` and `critical_after: 600` are seconds, but `repeat_every: 2` and `objects: 7` are not.
    if has_no_unit(value) and default >= timedelta(minutes=1) and timedelta() < time < least_as_seconds:
        return needs_a_unit(value)
    if section is Retention and time < SHORTEST_RETENTION:
        return f"{value} is shorter than 1h, which is the least; write days as in 30d"
    return "it must be at least 100ms" if name == "poll_interval" and time < _SHORTEST_POLL_INTERVAL else ""
