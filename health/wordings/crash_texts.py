"""Why a program gave up, from the last lines that it wrote. It knows the wordings of the common languages."""

from functools import lru_cache
from itertools import takewhile
from typing import Literal, NamedTuple

from health.util import lazy_re as re
from health.wordings.hosts import Address, addresses_in
from health.wordings.log_lines import LONGEST_LINE, statements, timeless, unwrapped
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
    r"|permission denied \(publickey|no password supplied|authentication required|not authorized on \S+ to",
    # Under Cilium, a connection to a Service with no Ready pod is "not permitted".
    "permission": r"permission denied|(?<!connect: )(?<!\d failed: )operation not permitted|read-only file system"
    r"|(?<!connect )\b(EACCES|EPERM|EROFS)\b|AccessDeniedException: /"
    r"|access to the path .{1,200} is denied|forbidden: User .{1,200} cannot",
    "dns": LOOKUP_FAILED,
    "tls": r"\bx509: |certificate (verify failed|has expired)|CERTIFICATE_VERIFY_FAILED|PKIX path|CERT_HAS_EXPIRED"
    r"|self.signed certificate|unable to (verify the first|get local issuer) certificate",
    "dependency": r"connection (refused|timed out)|\b(ECONNREFUSED|ETIMEDOUT|EHOSTUNREACH|ENETUNREACH)\b|dial tcp"
    r"|connect(ion)? time(d )?out|no route to host|network is unreachable|communications link failure|actively refused"
    r"|no reachable servers|NoBrokersAvailable|run out of available brokers"
    r"|connect call failed|connection to \S+ refused|\btcp \S+: (i/o timeout|read: connection reset)"
    r"|(could not|couldn't|cannot|can't|unable to|failed to|(not|n't) (able|possible) to) (connect to|reach) "
    r"|connect EPERM|port \d+ failed: (timeout|operation not)|(timeout|error|issue) (connecting|establishing a)"
    r"|while establishing a connection|(AMQPConnection|BrokerUnreachable)(Error|Exception)|:\d+ - no response"
    r"|(timed out|timeout occurred after) waiting (for (connection|a node)|\d+ seconds for)|client not connected"
    r"|server closed the connection|Client\.Timeout exceeded|upstream connect error|no healthy upstream"
    r"|503 service unavailable|database system is (starting up|shutting down|in recovery)|server selection timed? ?out",
}
# For a line in lower case. With `re.I` they would take three times as long.
_PATTERNS = {
    detail: re.compile(re.sub(r"(?<!\\)[A-Z]+", lambda capitals: capitals[0].lower(), wording))
    for detail, wording in _WORDINGS.items()
}
_PASSING = re.compile(
    r"^.{0,60}?\b(WARN|WARNING|WRN|INFO|INF|DEBUG|DBG|NOTICE)\b|^[IW]\d{4} |(level\W{1,3}|\[)(warn|info|debug)"
    # A request that it served, and telemetry that it could not send.
    r'|HTTP/\d\.\d" \d{3} |(?i:(export|upload)\w* (spans|traces|metrics|logs)|(traces|metrics) export)'
)
# PostgreSQL and MySQL log what they tell their clients, and don't end over that.
_TO_A_CLIENT = re.compile(r"\[\d+\]:? (\S+ )?(FATAL|ERROR):  |\[(Note|Warning)\] ")
# It objects to what it was given. A program may say so of a file that a full disk cut short.
_OWN_ERROR = re.compile(
    r"\b(invalid|unknown|unrecognized|missing|bad) (required|flag|option|argument|variable|directive|config|setting|key"
    r"|value)|\b(not set|must be set|is required)\b|resolve placeholder|(IllegalArgument|Format)Exception",
    re.I,
)
# What was written before such a line is not why the program ended.
_OTHER_END = re.compile(
    r"(?<!not )\bconnected\b|connection established|runtime error|segmentation|segfault"
    r"|out ?of ?memory|(Type|Value)Error\b",
    re.I,
)
# A mistake in the program itself. Its line may quote any word.
_BUG = re.compile(r"(Key|Syntax|Attribute|Reference|Import|ModuleNotFound)Error\b|NullPointerException")
# Clients put "failed to connect" before it, though the server has answered.
_NO_SUCH_DATABASE = re.compile(r"(database|role) \S+ does not exist|Unknown database")
_FAILURE = re.compile(r"panic|fatal|emerg|error|exception|fail|cannot|can't|unable|invalid|missing|required", re.I)
_NETWORK = ("dns", "dependency", "tls", "credentials", "too-many-connections", "read-only-database")
# What looks like the other end and is not: a page of help, and MySQL's name for the caller.
_NOT_CALLED = re.compile(r"\b(see|visit|information|details|this error)\b[\w ,:]{0,20} https?://\S+|'@'[^']*'|`", re.I)
_IN_ITS_POD = re.compile(r"(?<![\w:])::1\b|\bdial unix |unix://|\.sock\b|\.s\.PGSQL")
_SERVERS = {
    r"redis|valkey|READONLY You|number of clients": (6379, 26379),
    r"mysql|mariadb|communications link": (3306, 6033),
    r"postgres|psycopg|pg?sql|\bpq:|PG::": (5432, 6432, 26257),
    r"mongo|no reachable servers": (27017,),
    r"kafka": (9092, 9093),
    r"rabbit|amqp": (5671, 5672),
}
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


class _Sense(NamedTuple):
    """Of one line."""

    # The known reason that it gives.
    detail: str | None = None
    is_own_error: bool = False
    # No line before it can say why the program ended.
    clears_earlier: bool = False


@lru_cache(maxsize=8192)
def read_crash(text: str) -> Crash | None:
    """`text` is a termination message or the end of a log. None unless its last lines give a known reason."""
    lines, has_own_error = last_statements(text), False
    for place, line in reversed(list(enumerate(lines))):
        detail, is_own_error, clears_earlier = _sense_of(timeless(line))
        if detail and (detail == "disk-full" or not has_own_error):
            return _from_the_network(detail, lines, place) if detail in _NETWORK else _local(detail, line)
        if clears_earlier:
            break
        has_own_error |= is_own_error
    return None


@lru_cache(maxsize=8192)
def _sense_of(line: str) -> _Sense:
    if _BUG.search(line) or _NO_SUCH_DATABASE.search(line):
        return _Sense(clears_earlier=True)
    clears_earlier = _OTHER_END.search(line) is not None
    if _PASSING.search(line):
        return _Sense(clears_earlier=clears_earlier)
    lowered = line.lower()
    detail = next((detail for detail, pattern in _PATTERNS.items() if pattern.search(lowered)), None)
    if detail in _NETWORK and _TO_A_CLIENT.search(line):
        return _Sense(clears_earlier=clears_earlier)
    return _Sense(detail, _OWN_ERROR.search(line) is not None, clears_earlier)


@lru_cache(maxsize=1024)
def last_statements(text: str) -> tuple[str, ...]:
    lines = unwrapped(text)
    return tuple(lines[place][:LONGEST_LINE] for place in statements(lines))


@lru_cache(maxsize=8192)
def failure_line(text: str) -> str:
    """The line that gives a known reason, or else the last that speaks of a failure. Empty if none does."""
    if crash := read_crash(text):
        return crash.line
    return next((line for line in reversed(last_statements(text)) if _is_a_failure(timeless(line))), "")


@lru_cache(maxsize=8192)
def _is_a_failure(line: str) -> bool:
    return _FAILURE.search(line) is not None and not _PASSING.search(line)


def is_a_bug(line: str) -> bool:
    return _BUG.search(line) is not None or "runtime error" in line or "segmentation" in line.lower()


def is_an_answer(line: str) -> bool:
    """The other end was reached, and said that it can't serve."""
    return re.search(r"database system is|\b50[0234] [a-z]|status code:? 50\d", line, re.I) is not None


@lru_cache(maxsize=1024)
def ports_meant(line: str) -> frozenset[int]:
    """The usual ports of the kinds of server that it speaks of."""
    return frozenset(port for words, ports in _SERVERS.items() if re.search(words, line, re.I) for port in ports)


@lru_cache(maxsize=1024)
def is_its_own_error(line: str) -> bool:
    return is_a_bug(line) or _OWN_ERROR.search(line) is not None


def _from_the_network(detail: str, lines: tuple[str, ...], place: int) -> Crash:
    """The innermost error often leaves the address to those that wrap it, or to an indented hint after it."""
    line, outers = lines[place], lines[:place][::-1]
    if detail == "dns":
        host = next(filter(None, map(host_looked_up, (line, *outers))), "")
        return Crash(detail, line, host, addresses=(Address(host.lower()),) if host else ())
    hints = takewhile(lambda each: each.startswith("\t"), lines[place + 1 :])
    addresses = _addresses_called(timeless(" ".join([line, *map(str.strip, hints)])))
    for outer in map(timeless, outers):
        if any(each.is_surely_one for each in addresses) or not _is_a_failure(outer):
            break
        addresses += _addresses_called(outer)
    address = next((str(each) for each in addresses if each.is_surely_one), "")
    target = _target_in(line, detail) if detail == "credentials" else address
    return Crash(detail, line, target, addresses=tuple(dict.fromkeys(addresses)))


@lru_cache(maxsize=4096)
def _addresses_called(line: str) -> tuple[Address, ...]:
    return *addresses_in(_NOT_CALLED.sub("", line)), *([Address("localhost")] if _IN_ITS_POD.search(line) else [])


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
