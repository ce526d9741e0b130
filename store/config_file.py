"""Find and read `kubevitals.yaml`."""

import logging
import os
from pathlib import Path

import msgspec
import yaml

from health.durations import parse_duration
from health.errors import InputError
from store.config import Config, Duration

logger = logging.getLogger(__name__)

_last_good: dict[Path | None, tuple[int, Config]] = {}


def config_path() -> Path | None:
    if named := os.environ.get("KUBEVITALS_CONFIG"):
        return Path(named).expanduser()
    return Path("kubevitals.yaml") if Path("kubevitals.yaml").exists() else None


def load_config() -> Config:
    """Raises `InputError` if the file is wrong."""
    path = config_path()
    if path is None:
        return Config()
    try:
        return msgspec.convert(yaml.safe_load(path.read_bytes()) or {}, Config, dec_hook=_decode_duration)
    except (OSError, yaml.YAMLError, msgspec.ValidationError) as error:
        raise InputError(f"{path}: {error}") from error


def current_config() -> Config:
    """For running services: follows edits to the file, and keeps the last good settings while it is wrong."""
    path = config_path()
    modified = path.stat().st_mtime_ns if path and path.exists() else 0
    known = _last_good.get(path)
    if known is None or known[0] != modified:
        try:
            config = load_config()
        except InputError as error:
            if known is None:
                raise
            logger.error("Keeping the earlier settings: %s", error)
            config = known[1]
        known = _last_good[path] = (modified, config)
    return known[1]


def _decode_duration(wanted: type, value: object) -> Duration:
    return Duration(seconds=parse_duration(value).total_seconds())
