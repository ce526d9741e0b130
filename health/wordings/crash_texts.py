"""Why a program gave up, from the last lines that it wrote. It knows the wordings of the common languages."""

import re
from functools import lru_cache
from typing import Literal, NamedTuple

from health.wordings.lookups import LOOKUP_FAILED, host_looked_up

# A line can fit several, as in "could not connect: password authentication failed". The first is the most telling.
_WORDINGS = {
    "architecture": r"exec format error|cannot execute binary file|illegal instruction|wrong ELF class"
    r"|CPU does not support|can only be run on \w+ processors",
    "port-in-use": r"address (already )?in use|EADDRINUSE|port (\d+ )?(is|was) already (in use|allocated)"
    r"|only one usage of each socket address",
    "credentials": r"authentication (failed|failure|error)|auth(entication)?(failed|error)|failed to authenticate"
    r"|access denied for user|login (failed for user|was refused)|\b(WRONGPASS|NOAUTH|ORA-01017)\b|bad auth\b"
    r"|(invalid|incorrect|bad|wrong) (username.{1,5}password|password|credentials|api.?key)|unauthori[sz]ed\b(?!\w)"
    r"|InvalidAccessKeyId|SignatureDoesNotMatch|InvalidClientTokenId|ExpiredToken|invalid_client"
    r"|permission denied \(publickey|no password supplied|authentication required",
    "permission": r"permission denied|operation not permitted|read-only file system|\b(EACCES|EPERM|EROFS)\b"
    r"|AccessDeniedException: /|access to the path .{1,200} is denied|forbidden: User .{1,200} cannot",
    "dns": LOOKUP_FAILED,
    "dependency": r"connection (refused|timed out)|\b(ECONNREFUSED|ETIMEDOUT|EHOSTUNREACH|ENETUNREACH)\b|dial tcp"
    r"|connect(ion)? time(d )?out|no route to host|network is unreachable|communications link failure|actively refused"
    r"|can't connect to \w+ server|no reachable servers|NoBrokersAvailable|run out of available brokers"
    r"|connect call failed|connection to \S+ refused",
}
_PATTERNS = {detail: re.compile(wording, re.I) for detail, wording in _WORDINGS.items()}
_FRAME = re.compile(
    r"\s*(at |from \S+:\d|File \"|\.\.\. \d+ |goroutine \d|#\d+ |/\S+\.go:\d|[\w./*()-]+\([^\"]*\)$|\W*$)"
)
_PASSING = re.compile(r"^.{0,60}?\b(WARN|WARNING|INFO|DEBUG|NOTICE)\b|^[IW]\d{4} |(level\W{1,3}|\[)(warn|info|debug)")
# What was written before such a line is not why the program ended.
_OTHER_END = re.compile(
    r"(?<!not )\bconnected\b|connection established|runtime error|segmentation|out ?of ?memory|(Type|Value)Error\b",
    re.I,
)
# A mistake in the program itself. Its line may quote any word.
_BUG = re.compile(r"(Key|Syntax|Attribute|Reference|Import|ModuleNotFound)Error\b|NullPointerException")
_LAST_LINES = 10
_LONGEST_LINE = 1000
_ADDRESS = re.compile(r"(?<![\w.:-])((?:[a-z][\w.-]*|\d+(?:\.\d+){3}|\[[\da-f:]+\]):\d{2,5})(?![\w.]|:\d)", re.I)
_SOURCE_LINE = re.compile(r"\.(go|py|js|ts|java|rb|rs|cs|cc?|cpp|php|conf):")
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


@lru_cache(maxsize=1024)
def read_crash(text: str) -> Crash | None:
    """`text` is a termination message or the end of a log. None unless its last lines give a known reason."""
    lines = [line[:_LONGEST_LINE] for line in text.splitlines() if not _FRAME.match(line[:_LONGEST_LINE])]
    for line in reversed(lines[-_LAST_LINES:]):
        if _BUG.search(line):
            break
        detail = next((detail for detail, pattern in _PATTERNS.items() if pattern.search(line)), None)
        if detail and not _PASSING.search(line):
            return _denial(line) if detail == "permission" else Crash(detail, line, _target_in(line, detail))
        if _OTHER_END.search(line):
            break
    return None


def _target_in(line: str, detail: str) -> str:
    if detail == "dns":
        return host_looked_up(line)
    if detail == "dependency":
        return next((found for found in _ADDRESS.findall(line) if not _SOURCE_LINE.search(found)), "")
    found = _PORT.search(line) if detail == "port-in-use" else _USER.search(line)
    return found[found.lastindex or 0] if found else ""


def _denial(line: str) -> Crash:
    if denied := _API_DENIAL.search(line):
        return Crash("permission", line, denied="request", request=denied.groups())
    if re.search(r"\b(bind|listen)\b", line) and (port := _target_in(line, "port-in-use")):
        return Crash("permission", line, port, "port")
    paths, is_read_only = _PATH.findall(line), re.search("read-only|EROFS", line, re.I)
    return Crash("permission", line, paths[-1] if paths else "", "write" if is_read_only else "")
