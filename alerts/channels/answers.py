"""Make what a service says about a refusal fit to store and show. Some quote the URL, key or login that they refuse."""

import re
from collections.abc import Iterable
from urllib.parse import unquote

from health.text.redaction import redacted
from health.text.words import one_line

_WORD = re.compile(r"[\w-]+")
# These parts of a URL are no secret, and are ordinary words and numbers: its scheme, an IP address, the path that a
# service's API fixes, and the names of its options.
_NO_SECRET = re.compile(
    r"^[\w+]+://|\b\d{1,3}(\.\d{1,3}){3}\b|(/api/v2/alerts|/v2/enqueue|/api/chat\.postMessage)$|[?&]\w+="
)
# A shorter piece of a secret could be part of any word by chance.
_TELLING_LENGTH = 8
_LONGEST_REASON = 300


def reason_in(said: str, secrets: Iterable[str]) -> str:
    """Masks word by word, so that a secret is also found if it was escaped or cut short."""
    if said.lstrip().startswith("<"):
        # A proxy's error page adds nothing to its status.
        return ""
    spellings = [form for secret in secrets for form in (secret, unquote(secret))]
    pieces = {piece.lower() for form in spellings for piece in _WORD.findall(_NO_SECRET.sub(" ", form))}
    masked = _WORD.sub(lambda word: "***" if _gives_away(word[0].lower(), pieces) else word[0], said)
    return one_line(redacted(masked), _LONGEST_REASON)


def _gives_away(word: str, pieces: set[str]) -> bool:
    pairs = (sorted((word, piece), key=len) for piece in pieces)
    return word in pieces or any(len(shorter) >= _TELLING_LENGTH and shorter in longer for shorter, longer in pairs)
