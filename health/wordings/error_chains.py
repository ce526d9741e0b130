"""Read a runtime's error by its innermost clause.

Each layer puts its own words before the error that it got: `failed to authorize: failed to fetch token: EOF`. The
outer clauses say what was being tried, and only the innermost says what went wrong.
"""

from collections.abc import Iterable
from typing import NamedTuple

from health.util import lazy_re as re
from health.wordings.lookups import LOOKUP_FAILED

# Patterns read no further, so that no text makes them slow.
LONGEST_ERROR = 4000
# Words that say what went wrong, where "failed to" and "exit status 1" only say that something did. They don't count
# inside a path, a URL or a name. The second kind is often only a result of the first, as when a caller gives up.
_CAUSES = [
    re.compile(rf"(?<![\w/.=-])({words})(?![/-])", re.I)
    for words in (
        rf"{LOOKUP_FAILED}|no (such \w+( or directory)?|space left|route to host|match for platform|matching manifest)"
        r"|no (more |free |available )*IP( address)?e?s|(permission|access) (is )?denied|not (permitted|authorized)"
        r"|connection (refused|reset|timed out)|(network|host) is unreachable|(i/o|handshake) timeout|x509: [\w ]+"
        r"|read-only file system|input/output error|too many [\w ]+|cannot allocate memory|(quota|limit) exceeded"
        r"|(executable file|command) not found|exec format error|not a directory|OOM-killed|invalid argument"
        r"|already (mounted( or mount point busy)?|attached|in use|exists)|resource busy|wrong fs type|bad option"
        r"|needs cleaning|manifest unknown|toomanyrequests|unauthorized|exhausted|does not exist|broken pipe"
        r"|(40[13]|429|50[0234]) (Forbidden|Too Many|Internal|Bad Gateway|Service Unavailable|Gateway)",
        r"not found|timed out|deadline exceeded|EOF\b",
    )
]


class Wording(NamedTuple):
    # It counts for the clause in which it ends. End it with `.*` if what follows is only its detail.
    pattern: str
    detail: str | None
    # Templates of a clause for the summary, and of the next step. `container-failing` fills them in.
    why: str
    step: str


class Reading(NamedTuple):
    wording: Wording
    # What the pattern's groups matched.
    names: dict[str, str]


def innermost(error: str, wordings: Iterable[Wording]) -> Reading | None:
    """The wording of the innermost clause that has one. Within a clause, the first in `wordings`."""
    # Each layer quotes the one below it again.
    error = error[:LONGEST_ERROR].replace("\\", "")
    fits = [
        (error.count(": ", 0, match.end()), Reading(wording, match.groupdict()))
        for wording in wordings
        for match in re.finditer(wording.pattern, error, re.IGNORECASE)
    ]
    return max(fits, key=lambda fit: fit[0])[1] if fits else None


def cause_within(error: str) -> range | None:
    """Where the innermost words are that give a cause. Ids, URLs and advice may follow them."""
    for pattern in _CAUSES:
        if found := list(pattern.finditer(error, 0, LONGEST_ERROR)):
            return range(*found[-1].span())
    return None
