"""Find and read `kubevitals.yaml`."""

import logging
import os
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from health.errors import InputError
from store.config import Config
from store.config.reading import Reading, Refusal

logger = logging.getLogger(__name__)

DEFAULT_PATH = Path("kubevitals.yaml")
BLANK = "it holds no settings; write `{}` if you want the defaults"
_KEPT = "The last good settings stay in use."


class _InUse(NamedTuple):
    # Of the file as it was last read, which may be later than `reading`.
    stamp: tuple[int, ...]
    reading: Reading
    refusals: list[Refusal]


_in_use: dict[Path | None, _InUse] = {}


def config_path() -> Path | None:
    if named := os.environ.get("KUBEVITALS_CONFIG"):
        return Path(named).expanduser()
    return DEFAULT_PATH if DEFAULT_PATH.exists() else None


def load_config() -> Config:
    """For a command that someone is waiting for. Raises `InputError` if anything in the file is wrong."""
    reading = read_settings(config_path())
    if reading.refusals:
        raise InputError(next(iter(reading.refusals.values())).problem)
    return reading.config


def current_config() -> Config:
    """For running services: follows edits to the file, and keeps the last good settings while it is wrong or away."""
    return _follow_the_file().reading.config


def current_refusals() -> list[Refusal]:
    """Where `current_config` differs from the file."""
    return _follow_the_file().refusals


def edited_at() -> datetime | None:
    stamp = _follow_the_file().stamp
    return datetime.fromtimestamp(stamp[0] / 1e9, UTC) if stamp else None


def _follow_the_file() -> _InUse:
    path = config_path() or (DEFAULT_PATH if DEFAULT_PATH in _in_use else None)
    stamp, known = _stamp_of(path), _in_use.get(path)
    if known is None or known.stamp != stamp:
        reading, refusals = _after_edit(path, known.reading) if known else (read_settings(path), [])
        known = _in_use[path] = _InUse(stamp, reading, [*refusals, *reading.mistakes])
        for refusal in known.refusals:
            logger.error("%s", refusal)
    return known


def _after_edit(path: Path | None, last_good: Reading) -> tuple[Reading, list[Refusal]]:
    """The reading to use and, if that is still the last good one, why."""
    try:
        edited = read_settings(path)
    except InputError as error:
        return last_good, [Refusal(str(error), f"{_KEPT} After a restart, kubevitals would not start.")]
    if edited.is_blank and not last_good.is_blank:
        # So it is while it is being rewritten, which must not drop every cluster and route.
        return last_good, [Refusal(f"{path}: {BLANK}", f"{_KEPT} A restart would drop every cluster and route.")]
    # A default in a misread setting's place could be worse than the value before, such as a shorter retention.
    new = [Refusal(each.problem, _KEPT) for place, each in edited.refusals.items() if place not in last_good.refusals]
    return (last_good, new) if new else (edited, [])


def read_settings(path: Path | None) -> Reading:
    """Raises `InputError` for a mistake that leaves no settings to go on with."""
    if path is None:
        return Reading(Config())
    # Only a file is worth the cost of importing YAML.
    from store.config.text import read_config

    return read_config(path)


def _stamp_of(path: Path | None) -> tuple[int, ...]:
    """The time alone can be the same before and after a quick rewrite."""
    try:
        status = path and path.stat()
    except OSError:
        return ()
    return (status.st_mtime_ns, status.st_size, status.st_ino) if status else ()
