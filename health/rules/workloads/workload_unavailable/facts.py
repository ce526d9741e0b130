"""What a finding on a workload that is down or short remembers."""

from datetime import datetime

from health.facts import Facts
from health.text.parts import NOTHING, Text


class OutageFacts(Facts, frozen=True):
    # When it came to have this cause.
    since: datetime | None = None
    # Why it is not critical, and why it is no alarm at all.
    excuse: str = ""
    harmless: Text = NOTHING
    # It was reported for outages that are each too short for an alarm. `since` is then the start of the last.
    is_flapping: bool = False
