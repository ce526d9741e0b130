"""A failed DNS lookup, as the common languages, C libraries and mount helpers word it."""

from health.util import lazy_re as re

# For a table of wordings. "Resolve" and "lookup" alone are not enough: images and placeholders are resolved too.
LOOKUP_FAILED = (
    r"no such host|server misbehaving|dial \w+:? lookup\b|\blookup \S* on \S+:53|\blookup \S*: (i/o timeout|try again)"
    r"|UnknownHost|\b(ENOTFOUND|EAI_AGAIN|NXDOMAIN)\b|name or service not known|name resolution|name does not resolve"
    r"|(could not|couldn't|unable to|cannot|failed to) (resolve|translate) (host|server|address)|host not found"
    r"|getaddrinfo (for \S+ )?failed|unknown (MySQL )?server host|bad address '|name resolver error"
    r"|no resolvable bootstrap|UnresolvedAddressException|no servers could be reached"
)
_LOOKUP_FAILED = re.compile(LOOKUP_FAILED, re.I)
_HOST = re.compile(
    r"(?:lookup (?!address info|tcp/|udp/)|server can't find|UnknownHostException:|ENOTFOUND|EAI_AGAIN"
    r"|resolve (?:host:|server|address for)|host name|in upstream"
    r"""|server host|bad address|getaddrinfo for|connecting to|host=) ?\\?["']?([\w-]+(?:\.[\w-]+)*)"""
)


def is_failed_lookup(text: str) -> bool:
    return _LOOKUP_FAILED.search(text) is not None


def is_answered_lookup(line: str) -> bool:
    """A server said that there is no such name."""
    return re.search(r"no such host|\b(ENOTFOUND|NXDOMAIN)\b", line) is not None


def is_unanswered_lookup(line: str) -> bool:
    return re.search(r"timeout|timed out|temporary|try again|EAI_AGAIN|refused|misbehaving", line, re.I) is not None


def host_looked_up(line: str) -> str:
    """Empty if the line doesn't name it."""
    host = _HOST.search(line)
    return host[1] if host else ""
