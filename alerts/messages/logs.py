"""Add the end of a crashed container's log to a letter, for a route that asks for it."""

from dataclasses import replace

from alerts.messages.letter import Letter, Section
from store.models import FindingVersion
from store.models.findings import HAS_LOG
from store.models.versions import CURRENT

_MOST_LINES = 10


def with_logs(letter: Letter) -> Letter:
    return replace(letter, sections=[replace(section, log=_log_for(section)) for section in letter.sections])


def _log_for(section: Section) -> list[str]:
    """Only of the findings that the recipient is told of."""
    findings = FindingVersion.objects.filter(CURRENT, HAS_LOG, finding_id__in=section.finding_ids)
    logs = (facts["log"] for facts in findings.order_by("pk").values_list("facts", flat=True))
    return next(filter(None, logs), "").splitlines()[-_MOST_LINES:]
