"""The hosts that a setting, a command or an error names, and the Services that those could be."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from health.util import lazy_re as re

_HOST = r"[a-z0-9][a-z0-9-]{0,62}(?:\.[a-z0-9][a-z0-9-]{0,62}){0,8}"
_END = r"\.?(?![\w-]|\.\w)"
# The ways to tell that a single word is a host. A dotted name needs none of them.
_ADDRESSES = re.compile(
    # In a URL, or after a user.
    rf"(?:(?<!unix)(?<!file)://+(?:[^/@\s]{{0,200}}@)?|@tcp\()(?P<url>{_HOST}){_END}(?::(?P<url_port>\d{{2,5}})\b)?(?![^/\s,]*@)"
    # With a port.
    rf"|(?<![\w./-])(?P<plain>{_HOST})\.?(?:/[\d.]*|/<unresolved>)?:(?P<plain_port>\d{{2,5}})(?!-?\w|[.:]\d)"
    # After an option, a program or words that take a host.
    r"|(?:(?<![\w-])-h ?|(?i:host(?:name)?|server|addr(?:ess)?|data source)(?:[=:]\s?| at | on | )"
    r"|\b(?:nslookup|dig|ping|getent hosts|wait-for[\w.-]*|nc|wget|curl)(?: -\w+(?: \d+)?)* |/dev/tcp/)"
    rf"""\\?["']?(?P<after>{_HOST}){_END}"""
    r"""(?:(?::|[\\"']*(?: \([\d.]+\))?,? (?:port[ =]?)?)(?P<after_port>\d{2,5})\b)?"""
    rf"|(?<![\w./-])(?!(?:on|at|to) )(?P<before>{_HOST}),? port (?P<before_port>\d{{2,5}})\b"
    rf"|(?<![\w./-])(?P<dotted>[a-z0-9][a-z0-9-]{{0,62}}\.{_HOST}){_END}(?![(=])"
)
_WORDS = re.compile(rf"{_HOST}(?:[ ,;]+{_HOST})*")
_HOLDS_A_HOST = re.compile(
    r"(host(name)?|addr(ess(es)?)?|url|uri|server|endpoint|service|svc|upstream|broker|backend|target|dsn|node|peer|seed"
    r"|master|primary|host_name)s?(_\d+)?$",
    re.I,
)
# Such lists name who may call it, or how to call, and not what it calls.
_NAMES_OTHERS = re.compile(r"^no_proxy$|allowed_(hosts|origins)|cors_|trusted_(hosts|origins|proxies)", re.I)
# A script fills its own namespace in.
_OWN_NAMESPACE = re.compile(r"\.\$(\([^)]{0,100}namespace\w*\)|\{?\w*namespace\w*\}?)(\.svc[\w.]*)?", re.I)
_SOURCE_FILE = re.compile(r"\.(go|py|js|ts|java|kt|rb|rs|cs|cc?|cpp|php|conf|ya?ml|json|sh)$")
_IP = re.compile(r"\d+(\.\d+){3}")
_NUMBERS = re.compile(r"[\dt.-]+")
_ORDINAL = re.compile(r".*-\d+")
_LONGEST_TEXT = 4000
_LOOPBACK = re.compile(r"localhost|127\..*|0\.0\.0\.0")


class Address(NamedTuple):
    host: str
    port: int = 0
    # False for a dotted name with nothing around it to show that it is a host. It may as well be a class or a setting.
    is_surely_one: bool = True

    @property
    def is_ip(self) -> bool:
        return _IP.fullmatch(self.host) is not None

    @property
    def is_loopback(self) -> bool:
        return _LOOPBACK.fullmatch(self.host) is not None

    def __str__(self) -> str:
        return f"{self.host}:{self.port}" if self.port else self.host


def addresses_in(text: str) -> Iterator[Address]:
    for found in _ADDRESSES.finditer(_OWN_NAMESPACE.sub("", text[:_LONGEST_TEXT])):
        way = (found.lastgroup or "").removesuffix("_port")
        host, port = found[way], int(found.groupdict().get(f"{way}_port") or 0)
        is_ip = _IP.fullmatch(host) is not None
        # In `10.0.0.1:4321->10.0.0.2:80` the first is the caller's own end.
        is_source = found.string.startswith("->", found.end())
        if not is_source and (is_ip or not (_NUMBERS.fullmatch(host) or _SOURCE_FILE.search(host))):
            yield Address(host, port, is_ip or bool(port) or way == "url" or (way == "after" and "." in host))


@lru_cache(maxsize=4096)
def _meaning_of(name: str) -> tuple[bool, bool]:
    return bool(_NAMES_OTHERS.search(name)), bool(_HOLDS_A_HOST.search(name))


def hosts_in_variable(name: str, value: str) -> list[str]:
    """A lone word is a host only where the variable's name says so: `POSTGRES_USER=postgres` calls nothing."""
    names_others, holds_a_host = _meaning_of(name)
    if names_others:
        return []
    if (holds_a_host or name.lower() == value) and _WORDS.fullmatch(value[:_LONGEST_TEXT]):
        return re.split("[ ,;]+", value)
    return [address.host for address in addresses_in(value)] if "." in value or ":" in value or "=" in value else []


def service_names(host: str) -> list[str]:
    """`name` for a Service in the caller's namespace, or `name.namespace`. None for a name outside the cluster."""
    labels = host.split(".")
    if "svc" in labels[2:4]:
        end = labels.index("svc", 2)
        return [".".join(labels[end - 2 : end])]
    if _NUMBERS.fullmatch(host):
        return []
    # A StatefulSet's pod has a name under its headless Service.
    under = [".".join(labels[1:])] if 1 < len(labels) <= 3 and _ORDINAL.fullmatch(labels[0]) else []
    return [host, *under] if len(labels) <= 2 else under
