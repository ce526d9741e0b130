"""Findings that stay open after their pod is back up, in case it fails again."""

from collections.abc import Sequence
from datetime import datetime

from health.engine.context import Context
from health.findings import Finding
from health.objects.container import ContainerStatus
from health.objects.pod import Pod
from health.pods.status import readiness_changed_at, server_time


def up_since(pod: Pod, status: ContainerStatus, context: Context) -> datetime | None:
    """None unless the container is running and ready."""
    started = server_time(pod, status.running_since, context) if status.ready else None
    ready_at = readiness_changed_at(pod, context) if pod.is_ready else None
    return started and max(started, ready_at or started)


def all_up_since(findings: Sequence[Finding]) -> datetime | None:
    """For a finding that only lasts because these do."""
    moments = [finding.facts.up_since for finding in findings if finding.facts.up_since]
    return max(moments) if moments and len(moments) == len(findings) else None
