"""Add the end of a crashed container's log to a letter, for a route that asks for it."""

from dataclasses import replace

from alerts.messages.letter import Letter, Section
from health.pods.log_tails import around_the_cause
from store.models import FindingVersion
from store.models.findings import HAS_LOG
from store.models.versions import CURRENT

_MOST_LINES = 10


def with_logs(letter: Letter) -> Letter:
    return replace(letter, sections=[replace(section, log=_log_for(section)) for section in letter.sections])


def _log_for(section: Section) -> list[str]:
    """Only of the findings that the recipient is told of, which come with the cause first."""
    findings = FindingVersion.objects.filter(CURRENT, HAS_LOG, finding_id__in=section.finding_ids)
    logs = {finding_id: facts["log"] for finding_id, facts in findings.values_list("finding_id", "facts")}
    return around_the_cause(next(filter(None, map(logs.get, section.finding_ids)), ""), _MOST_LINES)
