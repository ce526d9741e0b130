"""Why a program gave up, from the last lines that it wrote. It knows the wordings of the common languages."""

import re
from functools import lru_cache

from health.pods.explanation import Explanation
from health.text.shortening import shortened

CRASH_DETAILS = {
    "architecture": "The program is built for another kind of CPU.",
    "port-in-use": "Something else already listens on its port.",
    "permission": "It is denied a file, a port, a system call, or a request to the Kubernetes API.",
    "credentials": "Another service refuses its password, key or token.",
    "dns": "It can't resolve a name.",
    "dependency": "It can't reach another service.",
}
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
    "dns": r"no such host|UnknownHostException|\b(ENOTFOUND|EAI_AGAIN|NXDOMAIN)\b|name or service not known"
    r"|failure in name resolution|(could not|couldn't|unable to|cannot) (resolve|translate) host|\blookup \S+ on \S+:53"
    r"|name does not resolve|host not found in|getaddrinfo (for \S+ )?failed|unknown MySQL server host|bad address '",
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
_HOST = re.compile(
    r"(?:lookup|UnknownHostException:|ENOTFOUND|EAI_AGAIN|resolve host:|host name|in upstream|server host|bad address"
    r"""|getaddrinfo for|connecting to|host=) ?\\?["']?([\w-]+(?:\.[\w-]+)*)"""
)
_USER = re.compile(r"""for user \\?["']([\w.@-]+)""")
_API_DENIAL = re.compile(r'User \\?"([^"\\]+)\\?" cannot (\w+) resource \\?"([^"\\]+)')


@lru_cache(maxsize=1024)
def explain_crash(text: str) -> Explanation | None:
    """`text` is a termination message or the end of a log. None unless its last lines name one of `CRASH_DETAILS`."""
    lines = [line[:_LONGEST_LINE] for line in text.splitlines() if not _FRAME.match(line[:_LONGEST_LINE])]
    for line in reversed(lines[-_LAST_LINES:]):
        if _BUG.search(line):
            break
        detail = next((detail for detail, pattern in _PATTERNS.items() if pattern.search(line)), None)
        if detail and not _PASSING.search(line):
            why, step = _in_words(detail, line)
            return Explanation(detail, why, (step,), (f"It wrote: {shortened(line)}",))
        if _OTHER_END.search(line):
            break
    return None


def _in_words(detail: str, line: str) -> tuple[str, str]:
    """The clause for the summary, and the step to take."""
    if detail == "architecture":
        return (
            "it seems to be built for another CPU architecture",
            "Use an image that is built for this node's CPU. A script fails like this too if it has no `#!` line.",
        )
    if detail == "port-in-use":
        port = _port_in(line)
        return (
            f"{f'port {port}' if port else 'its port'} is already in use",
            "Give it a free port, or stop what holds this one. All containers of a pod share their ports.",
        )
    if detail == "credentials":
        user = _USER.search(line)
        return (
            "its credentials are refused" + (f" (user {user[1]})" if user else ""),
            "Compare the password or key that it is given with what the other service expects: one of them may have "
            "been rotated. Correct it in the Secret or the env variable. The next restart reads it again.",
        )
    if detail == "permission":
        return _denial(line)
    if detail == "dns":
        host = _HOST.search(line)
        return (
            f"it can't resolve {host[1] if host else 'a name'} in DNS",
            "Check the name's spelling, and that such a Service exists. One in another namespace is NAME.NAMESPACE. "
            "If the name is right, check the cluster's DNS pods, and that no NetworkPolicy blocks port 53.",
        )
    target = next((found for found in _ADDRESS.findall(line) if not _SOURCE_LINE.search(found)), "")
    return (
        f"it can't reach {target or 'a service that it needs'}",
        f"Start with {target or 'that service'}: check that it is up, that this is its address and port, and that no "
        "NetworkPolicy is in the way. This container recovers once it answers.",
    )


def _port_in(line: str) -> str:
    port = _PORT.search(line)
    return port[port.lastindex or 0] if port else ""


def _denial(line: str) -> tuple[str, str]:
    if denied := _API_DENIAL.search(line):
        user, verb, resource = denied.groups()
        return (
            f"it has no permission to {verb} {resource} in the Kubernetes API",
            f"Bind {user} to a role that allows `{verb}` on {resource}, or give the pod its proper serviceAccountName.",
        )
    if re.search(r"\b(bind|listen)\b", line) and (port := _port_in(line)):
        return (
            f"it has no permission to listen on port {port}",
            "Use a port from 1024 up, or add the capability NET_BIND_SERVICE to its securityContext.",
        )
    paths = _PATH.findall(line)
    path = paths[-1] if paths else ""
    if re.search("read-only|EROFS", line, re.I):
        return (
            f"it can't write to {path or 'a file'}, which is read-only",
            "Mount a writable volume there, such as an emptyDir, or turn off readOnlyRootFilesystem or the mount's "
            "readOnly.",
        )
    return (
        f"it is denied permission{f' on {path}' if path else ''}",
        "Compare its securityContext (runAsUser, fsGroup, capabilities) with what the image expects, and with the "
        "owner of the files that it uses.",
    )
