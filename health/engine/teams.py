"""Whose a finding is. A label on a Namespace names its team."""

from collections.abc import Iterable
from functools import cache

from msgspec.structs import replace

from health.engine.context import Context
from health.findings import Finding
from health.objects.meta import Ref


def with_teams(findings: Iterable[Finding], context: Context) -> list[Finding]:
    @cache
    def team_of(name: str) -> str | None:
        if not name:
            return ""
        namespace = context.snapshot.get(Ref("Namespace", "", name))
        return namespace.metadata.labels.get(context.policy.team_label, "") if namespace else None

    def labelled(finding: Finding, team: str | None) -> Finding:
        if team is None:
            # A Namespace that has gone, or can't be read, has not changed hands.
            earlier = context.snapshot.open_findings.get(finding.id)
            team = earlier.team if earlier else ""
        return finding if team == finding.team else replace(finding, team=team)

    return [
        each if (team := team_of(each.namespace or each.backed_by)) == each.team else labelled(each, team)
        for each in findings
    ]
