"""`{team}` in a route's destinations. Whoever can label a Namespace chooses its value, so it must lead nowhere else."""

from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from typing import TypeVar, cast
from urllib.parse import unquote

from msgspec import Struct
from msgspec.structs import asdict, replace

from health.util import lazy_re as re
from store.config.route_checks import SECRET_REFERENCE, TEAM

_T = TypeVar("_T")
# As Kubernetes allows for a label's value. It has no `/` or `@`, and can't be `..`.
_NAME = r"[A-Za-z0-9](?:[\w.-]{0,61}[A-Za-z0-9])?"
# What has an `@` after it in the same address is a user or a password.
_HOST = re.compile(r"(?:^|://|@)((?:[\w.%-]|\{team\}|\0)*)(?![^/?#&;,\s]*@)")
# Some of Apprise's services take the server to connect to, or a list of them, from a parameter.
_HOST_PARAMETER = re.compile(r"[?&;][\s+]*(?:host|smtp|relay|xmpp)[\s+]*=([^&;]*)", re.IGNORECASE)
# A name that begins with `40` would make an `@` of it.
_IN_AN_ESCAPE = re.compile(r"%[0-9A-Fa-f]?\{team\}")
_UNDER_A_FIXED_DOMAIN = re.compile(r".*\{team\}[\w-]*(\.[\w-]+){2,}")


def is_team_name(text: str) -> bool:
    return re.fullmatch(_NAME, text, re.ASCII) is not None


def texts_of(target: object) -> list[str]:
    """Of a channel's settings, which are one text or a section of them."""
    return list(asdict(target).values()) if isinstance(target, Struct) else [str(target)]


def filled(target: _T, team: str) -> _T:
    if isinstance(target, Struct):
        return replace(target, **{name: filled(text, team) for name, text in asdict(target).items()})
    return cast(_T, str(target).replace(TEAM, team))


def for_teams(template: str, teams: Iterable[str]) -> list[str]:
    """A recipient for each team, or the one that they all share."""
    return [filled(template, team) for team in teams if is_team_name(team)] if TEAM in template else [template]


def team_in(text: str, template: str) -> str | None:
    """The team that fills `template` to give `text`. Empty if the two are the same, and None if no team does."""
    if TEAM not in template:
        return "" if text == template else None
    before, *rest = map(re.escape, template.split(TEAM))
    found = re.fullmatch(f"{before}({_NAME})" + r"(?:\1)".join(rest), text, re.ASCII)
    return found[1] if found else None


def check_template(key: str, text: str, *, is_address: bool) -> None:
    """Raises `ValueError`, which does not show the text. `is_address` if it is a URL or a mail address."""
    for name in re.findall(r"(?<!\$)\{\s*\w+\s*\}", text):
        if name != TEAM and get_close_matches(name.lower(), [TEAM], cutoff=0.75):
            raise ValueError(f"`{key}`: unknown placeholder {name}; did you mean {TEAM}?")
    if re.search(r"\$\{\w*\{team\}", text):
        raise ValueError(f"`{key}`: {TEAM} can't be in a variable's name. Use a file, as in ${{file:/keys/{TEAM}}}")
    for reference in SECRET_REFERENCE.finditer(text):
        folder, placeholder, _ = (reference["file"] or "").partition(TEAM)
        if placeholder and not folder.rpartition("/")[0]:
            raise ValueError(f"`{key}`: name the folder that holds each team's file, as in ${{file:/keys/{TEAM}}}")
    readings = _decodings(SECRET_REFERENCE.sub("\0", text)) if is_address else ()
    if any(_may_choose_a_host(each, has_host_parameters=key == "apprise") for each in readings):
        raise ValueError(
            f"`{key}`: here a Namespace's label could choose the domain. "
            f"Put {TEAM} before the `@`, after a `/`, or before a whole domain, as in {TEAM}.example.com"
        )


def _decodings(text: str) -> Iterator[str]:
    """As it is written, and after each round of percent-decoding. Apprise decodes some values twice."""
    yield text
    while text != (text := unquote(text)):
        yield text


def _may_choose_a_host(text: str, *, has_host_parameters: bool) -> bool:
    values = _HOST_PARAMETER.findall(text) if has_host_parameters else []
    addresses = [text, *(each for value in values for each in re.split(r"[,+\s]", value))]
    hosts = (host for address in addresses for host in _HOST.findall(address) if TEAM in host)
    return bool(_IN_AN_ESCAPE.search(text)) or not all(map(_UNDER_A_FIXED_DOMAIN.fullmatch, hosts))
