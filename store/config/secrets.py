"""`${NAME}` and `${file:PATH}` in a setting. They are read at each use, so a rotated secret needs no restart."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from health.errors import InputError
from store.config.route_checks import SECRET_REFERENCE, TEAM, check_secret_url
from store.config.team_templates import texts_of


def secret(setting: str) -> str:
    """Raises `InputError`, which names the variable or file and never a value."""
    return SECRET_REFERENCE.sub(_value_of, setting)


def secret_url(setting: str) -> str:
    url = secret(setting)
    try:
        check_secret_url("", url)
    except ValueError:
        names = " and ".join(found[0] for found in SECRET_REFERENCE.finditer(setting))
        raise InputError(f"{names} does not give a URL like https://example.com/path") from None
    return url


def unreadable_secrets(target: object) -> Iterator[str]:
    """What is wrong with each in a channel's settings. One that depends on the team is passed over."""
    for reference in SECRET_REFERENCE.finditer(" ".join(texts_of(target))):
        try:
            if TEAM not in reference[0]:
                _value_of(reference)
        except InputError as error:
            yield str(error)


def _value_of(reference: re.Match[str]) -> str:
    path, name = reference["file"], reference["variable"]
    try:
        value = (Path(path).read_text(encoding="utf-8-sig") if path else os.environ.get(name, "")).strip()
    except (OSError, UnicodeError) as error:
        raise InputError(f"the file {path} can't be read ({getattr(error, 'strerror', 'it is not text')})") from None
    if not value:
        raise InputError(f"the file {path} is empty" if path else f"the environment variable {name} is not set")
    return value
