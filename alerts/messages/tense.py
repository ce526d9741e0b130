"""A finding's summary as something that is over, for the head of a message about its end."""

import re

_PAST = {
    "is": "was",
    "are": "were",
    "has": "had",
    "have": "had",
    "does": "did",
    "doesn't": "didn't",
    "may": "might",
    "can't": "couldn't",
    "can": "could",
    "won't": "wouldn't",
    "keeps": "kept",
    "holds": "held",
    "says": "said",
    "fails": "failed",
    "fail": "failed",
    "shows": "showed",
    "reports": "reported",
    "reserves": "reserved",
    "refuses": "refused",
    "denies": "denied",
    "takes": "took",
    "matches": "matched",
    "goes": "went",
}
_VERB = re.compile(rf"(?<= )({'|'.join(_PAST)})(?=[ ,]|$)")
# What follows these explains, and may quote anything.
_END_OF_CLAIM = re.compile(
    r"(?<=\w): |; |, so |, and |, which |, when |, says |, though | and may | \([^()]*\)(?=:|,|$)"
)


def in_the_past(summary: str) -> str:
    claim = summary.replace(" is up now, but ", " ")
    # A Service's summary has its verb after a colon.
    claim = next(
        (claim[: end.start()] for end in _END_OF_CLAIM.finditer(claim) if claim.count(" ", 0, end.start()) > 1), claim
    )
    return _VERB.sub(lambda verb: _PAST[verb[0]], claim)
