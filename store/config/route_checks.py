"""Checks on the values in alert routes. Each raises `ValueError`."""

from collections.abc import Collection
from difflib import get_close_matches
from fnmatch import fnmatchcase
from typing import TypeVar
from urllib.parse import urlsplit

from health.util import lazy_re as re

_T = TypeVar("_T")
_ADDRESS = re.compile(r"[\w!#$%&'*+/=?^`{|}~-]+(\.[\w!#$%&'*+/=?^`{|}~-]+)*@[\w-]+(\.[\w-]+)*", re.ASCII)


TEAM = "{team}"
SECRET_REFERENCE = re.compile(r"\$\{(?:file:(?P<file>(?:\{team\}|[^}])+)|(?P<variable>[A-Za-z_]\w*))\}", re.ASCII)
PLACEHOLDER = re.compile(r"\{([a-z_]+)\}")
_PLACEHOLDERS = ("cluster", "kind", "namespace", "name", "pod", "node", "workload", "rule", "cause")
_PLACEHOLDERS_OF_TIME = ("from", "to", "from_ms", "to_ms")


def check_link_template(url: str) -> None:
    if not re.fullmatch(r"https?://[!-~]+", url) or {"<", ">", "|"} & set(url):
        raise ValueError("`url` must start with http:// or https://. Percent-encode any space, `<`, `>` or `|` in it")
    known = (*_PLACEHOLDERS, *_PLACEHOLDERS_OF_TIME)
    for name in PLACEHOLDER.findall(url):
        if name not in known:
            raise ValueError(f"unknown placeholder {{{name}}}; use one of {', '.join(known)}")


def as_tuple(value: _T | tuple[_T, ...]) -> tuple[_T, ...]:
    return tuple(value) if isinstance(value, tuple | list) else (value,)


def fits(value: str, patterns: str | tuple[str, ...]) -> bool:
    """With no pattern, anything does. With one, an empty value never does."""
    if not patterns or not value:
        return not patterns
    if isinstance(patterns, str):
        return fnmatchcase(value, patterns)
    return any(fnmatchcase(value, pattern) for pattern in patterns)


def check_address(address: str) -> None:
    if len(address) > 254 or not _ADDRESS.fullmatch(address):
        raise ValueError(f"{address!r} is not a mail address such as oncall@example.com")


def check_rule_pattern(pattern: str, rules: Collection[str]) -> None:
    if not any(fnmatchcase(rule, pattern) for rule in rules):
        nearest = get_close_matches(pattern, rules, n=1)
        raise ValueError(f"no rule is called {pattern!r}" + (f"; did you mean {nearest[0]!r}?" if nearest else ""))


def check_secret_url(key: str, url: str) -> None:
    """Such a URL is a credential, so the error does not show it."""
    if SECRET_REFERENCE.search(url):
        return
    try:
        parts = urlsplit(url)
        is_valid = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        is_valid = False
    if url and not (is_valid and re.fullmatch(r"[!-~]+", url)):
        raise ValueError(f"`{key}` is not a URL like https://example.com/path") from None
