"""When a trouble began, for those that no object dates."""

from datetime import datetime

from health.engine.context import Context
from health.findings import Finding


def onset(earliest: datetime | None, earlier: Finding | None, context: Context) -> datetime:
    """It can't be older than `earliest`, which is all that a dump or a first poll has to go by.

    Later polls know better: the poll before did not see it. So the rule must report it at once, if only as info.
    """
    if earlier:
        return earlier.since
    before = context.snapshot.previous_poll_at
    return earliest if earliest and (before is None or earliest > before) else context.now
