"""Times as people write them in options and URLs."""

from datetime import UTC, datetime

PLAUSIBLE_YEARS = range(2000, 3000)


def parse_written_time(text: str) -> datetime:
    """ISO 8601, or as we print it. A time with no zone is UTC, as all of Kubernetes' are."""
    moment = datetime.fromisoformat(text.strip().upper().removesuffix(" UTC"))
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
