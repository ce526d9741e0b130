"""Whose a finding is. A label on a Namespace names its team."""

from functools import cache

from msgspec.structs import replace

from health.engine.context import Context
from health.objects.meta import Ref


def name_teams(context: Context) -> None:
    @cache
    def team_of(name: str) -> str | None:
        if not name:
            return ""
        namespace = context.snapshot.get(Ref("Namespace", "", name))
        return namespace.metadata.labels.get(context.policy.team_label, "") if namespace else None

    found = context.found
    for finding in [each for each in found.by_id.values() if team_of(each.namespace or each.backed_by) != each.team]:
        if (team := team_of(finding.namespace or finding.backed_by)) is None:
            # A Namespace that has gone, or can't be read, has not changed hands.
            earlier = context.earlier.by_id.get(finding.id)
            team = earlier.team if earlier else ""
        if team != finding.team:
            found.put(replace(finding, team=team))
