"""Why a program gave up, from the last lines that it wrote. It knows the wordings of the common languages."""

import re
from functools import lru_cache
from typing import Literal, NamedTuple

from health.wordings.hosts import Address, addresses_in
from health.wordings.log_lines import LONGEST_LINE, statements, unwrapped
from health.wordings.lookups import LOOKUP_FAILED, host_looked_up

# A line can fit several, as in "could not connect: password authentication failed". The first is the most telling.
_WORDINGS = {
    "architecture": r"exec format error|cannot execute binary file|illegal instruction|wrong ELF class"
    r"|CPU does not support|can only be run on \w+ processors",
    "port-in-use": r"address (already )?in use|EADDRINUSE|port (\d+ )?(is|was) already (in use|allocated)"
    r"|only one usage of each socket address",
    # The kernel has the same words for a lack of file watchers.
    "disk-full": r"^(?!.*(inotify|fsnotify|watcher|\bwatch\b)).*(no space left on device|\bENOSPC\b|disk (is )?full"
    r"|disk quota exceeded|(not enough|insufficient|out of|low)[ -](free )?disk space|not enough space on the disk)",
    "too-many-connections": r"too many (client )?(connections|clients)|remaining connection slots are reserved"
    r"|max(imum)? number of (clients|connections) (reached|exceeded)|max_(user_connections|client_conn)|ORA-00020",
    "read-only-database": r"in a read-only transaction|against a read.only (replica|slave)|--(super-)?read-only option"
    r"|NotWritablePrimary|\bnot (writable )?(primary|master)\b|database is (in )?read.only|index read-only",
    "credentials": r"authentication (failed|failure|error)|auth(entication)?(failed|error)|failed to authenticate"
    r"|access denied for user|login (failed for user|was refused)|\b(WRONGPASS|NOAUTH|ORA-01017)\b|bad auth\b"
    r"|(invalid|incorrect|bad|wrong) (username.{1,5}password|password|credentials|api.?key)|unauthori[sz]ed\b(?!\w)"
    r"|InvalidAccessKeyId|SignatureDoesNotMatch|InvalidClientTokenId|ExpiredToken|invalid_client"
    r"|permission denied \(publickey|no password supplied|authentication required",
    "permission": r"permission denied|operation not permitted|read-only file system|\b(EACCES|EPERM|EROFS)\b"
    r"|AccessDeniedException: /|access to the path .{1,200} is denied|forbidden: User .{1,200} cannot",
    "dns": LOOKUP_FAILED,
    "tls": r"\bx509: |certificate (verify failed|has expired)|CERTIFICATE_VERIFY_FAILED|PKIX path|CERT_HAS_EXPIRED"
    r"|self.signed certificate|unable to (verify the first|get local issuer) certificate",
    "dependency": r"connection (refused|timed out)|\b(ECONNREFUSED|ETIMEDOUT|EHOSTUNREACH|ENETUNREACH)\b|dial tcp"
    r"|connect(ion)? time(d )?out|no route to host|network is unreachable|communications link failure|actively refused"
    r"|can't connect to \w+ server|no reachable servers|NoBrokersAvailable|run out of available brokers"
    r"|connect call failed|connection to \S+ refused|\btcp \S+: (i/o timeout|read: connection reset)"
    r"|(could not|couldn't|cannot|can't|unable to|failed to) (connect to|reach) |no healthy upstream"
    r"|503 service unavailable|database system is (starting up|shutting down|in recovery)|server selection timed? ?out",
}
_PATTERNS = {detail: re.compile(wording, re.I) for detail, wording in _WORDINGS.items()}
_PASSING = re.compile(r"^.{0,60}?\b(WARN|WARNING|INFO|DEBUG|NOTICE)\b|^[IW]\d{4} |(level\W{1,3}|\[)(warn|info|debug)")
# What was written before such a line is not why the program ended.
_OTHER_END = re.compile(
    r"(?<!not )\bconnected\b|connection established|runtime error|segmentation|out ?of ?memory|(Type|Value)Error\b",
    re.I,
)
# A mistake in the program itself. Its line may quote any word.
_BUG = re.compile(r"(Key|Syntax|Attribute|Reference|Import|ModuleNotFound)Error\b|NullPointerException")
_FAILURE = re.compile(r"panic|fatal|emerg|error|exception|fail|cannot|can't|unable|invalid|missing|required", re.I)
_NETWORK = ("dns", "dependency", "tls", "credentials", "too-many-connections", "read-only-database")
# Not counting the frames of traces.
LAST_LINES = 10
_PORT = re.compile(r"(?:\d\.\d+|[\s\]]|::|localhost|\*):(\d{2,5})\b|port:? (\d{2,5})\b|', (\d{2,5})\)", re.I)
_PATH = re.compile(r"""(?:^|[\s'"(])(/[\w.@/-]*\w)(?![\w.]*: line|[\w.]*:\d)""")
_USER = re.compile(r"""for user \\?["']([\w.@-]+)""")
_API_DENIAL = re.compile(r'User \\?"([^"\\]+)\\?" cannot (\w+) resource \\?"([^"\\]+)')


class Crash(NamedTuple):
    # One of the keys of `_WORDINGS`.
    detail: str
    line: str
    # The port, user, host, address or path that it is about, if the line names one.
    target: str = ""
    # For `permission`: what it may not do.
    denied: Literal["", "request", "port", "write"] = ""
    # The user, verb and resource of a request to the Kubernetes API.
    request: tuple[str, ...] = ()
    # For an error from the network: those that it names, or that the errors which wrap it do. The nearest come first.
    addresses: tuple[Address, ...] = ()


@lru_cache(maxsize=1024)
def read_crash(text: str) -> Crash | None:
    """`text` is a termination message or the end of a log. None unless its last lines give a known reason."""
    lines = last_statements(text)
    for place, line in reversed(list(enumerate(lines))):
        if _BUG.search(line):
            break
        detail = next((detail for detail, pattern in _PATTERNS.items() if pattern.search(line)), None)
        if detail and not _PASSING.search(line):
            return _from_the_network(detail, lines[: place + 1]) if detail in _NETWORK else _local(detail, line)
        if _OTHER_END.search(line):
            break
    return None


@lru_cache(maxsize=1024)
def last_statements(text: str) -> tuple[str, ...]:
    lines = unwrapped(text)
    return tuple(lines[place][:LONGEST_LINE] for place in statements(lines)[-LAST_LINES:])


def failure_line(text: str) -> str:
    """The line that gives a known reason, or else the last that speaks of a failure. Empty if none does."""
    if crash := read_crash(text):
        return crash.line
    failures = (line for line in reversed(last_statements(text)) if _FAILURE.search(line))
    return next((line for line in failures if not _PASSING.search(line)), "")


def is_a_bug(line: str) -> bool:
    return _BUG.search(line) is not None or "runtime error" in line or "segmentation" in line.lower()


def _from_the_network(detail: str, lines: tuple[str, ...]) -> Crash:
    """The innermost error, which is the last line, often leaves the address to those that wrap it."""
    line = lines[-1]
    if detail == "dns":
        host = next(filter(None, map(host_looked_up, reversed(lines))), "")
        return Crash(detail, line, host, addresses=(Address(host.lower()),) if host else ())
    addresses = list(addresses_in(line))
    for outer in reversed(lines[:-1]):
        if any(each.is_surely_one for each in addresses) or _PASSING.search(outer) or not _FAILURE.search(outer):
            break
        addresses += addresses_in(outer)
    address = next((str(each) for each in addresses if each.is_surely_one), "")
    target = _target_in(line, detail) if detail == "credentials" else address
    return Crash(detail, line, target, addresses=tuple(dict.fromkeys(addresses)))


def _local(detail: str, line: str) -> Crash:
    if detail == "disk-full":
        return Crash(detail, line, ["", *_PATH.findall(line)][-1])
    return _denial(line) if detail == "permission" else Crash(detail, line, _target_in(line, detail))


def _target_in(line: str, detail: str) -> str:
    found = _PORT.search(line) if detail == "port-in-use" else _USER.search(line)
    return found[found.lastindex or 0] if found else ""


def _denial(line: str) -> Crash:
    if denied := _API_DENIAL.search(line):
        return Crash("permission", line, denied="request", request=denied.groups())
    if re.search(r"\b(bind|listen)\b", line) and (port := _target_in(line, "port-in-use")):
        return Crash("permission", line, port, "port")
    paths, is_read_only = _PATH.findall(line), re.search("read-only|EROFS", line, re.I)
    return Crash("permission", line, paths[-1] if paths else "", "write" if is_read_only else "")
