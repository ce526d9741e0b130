"""Findings that stay open after their pod is back up, in case it fails again."""

from collections.abc import Sequence
from datetime import datetime

from health.engine.rule import Context
from health.findings import Finding
from health.objects.container import ContainerStatus
from health.objects.pod import Pod
from health.pods.status import readiness_changed_at, server_time

_UP_SINCE = "up_since"


def up_since(pod: Pod, status: ContainerStatus, context: Context) -> datetime | None:
    """None unless the container is running and ready."""
    started = server_time(pod, status.running_since, context) if status.ready else None
    ready_at = readiness_changed_at(pod, context) if pod.is_ready else None
    return started and max(started, ready_at or started)


def recovery_facts(moment: datetime | None) -> dict[str, str]:
    """For `Verdict.facts`. If the finding ends without another failure, its end is dated to this moment."""
    return {_UP_SINCE: moment.isoformat()} if moment else {}


def recovered_at(finding: Finding) -> datetime | None:
    """On the API server's clock."""
    return datetime.fromisoformat(finding.facts[_UP_SINCE]) if _UP_SINCE in finding.facts else None


def recovery_of_all(findings: Sequence[Finding]) -> dict[str, str]:
    """The facts for a finding that only lasts because these do."""
    moments = [moment for finding in findings if (moment := recovered_at(finding))]
    return recovery_facts(max(moments)) if moments and len(moments) == len(findings) else {}
