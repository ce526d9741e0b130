"""Read a runtime's error by its innermost clause.

Each layer puts its own words before the error that it got: `failed to authorize: failed to fetch token: EOF`. The
outer clauses say what was being tried, and only the innermost says what went wrong.
"""

import re
from collections.abc import Iterable
from typing import NamedTuple

from health.pods.explanation import Explanation

# Patterns read no further, so that no text makes them slow.
LONGEST_ERROR = 4000


class Wording(NamedTuple):
    # It counts for the clause in which it ends. End it with `.*` if what follows is only its detail.
    pattern: str
    detail: str | None
    # A clause for the summary, and the next step. Both may name the pattern's groups.
    why: str
    step: str


class Reading(NamedTuple):
    wording: Wording
    # What the pattern's groups matched.
    names: dict[str, str]

    def explained(self, **words: str) -> Explanation:
        wording, words = self.wording, words | self.names
        return Explanation(wording.detail, wording.why.format(**words), (wording.step.format(**words),))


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
