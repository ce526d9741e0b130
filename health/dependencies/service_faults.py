"""What shows that a Service's own settings were changed, and so may be why it leads nowhere."""

from datetime import datetime, timedelta

from health.engine.context import Context
from health.objects.pod import Pod
from health.objects.service import Service, ServicePort

# What was written this soon after the Service was made is part of making it.
_MAKING = timedelta(seconds=10)


def changed_at(service: Service, context: Context) -> datetime | None:
    """Of its selector or ports: as a poll saw it, or else as its `managedFields` show."""
    if change := context.snapshot.history.service_changes.get(service.key):
        return change.at
    # A manager that owns both writes them again with each label that it changes.
    times = [each.at for each in service.metadata.editors if len({"selector", "ports"} & {*each.fields}) == 1]
    at, created = max(filter(None, times), default=None), service.metadata.creation_timestamp
    return at if at and created and at - created > _MAKING else None


def doubtful_ports(service: Service, pods: list[Pod]) -> tuple[list[ServicePort], list[ServicePort]]:
    """Those that certainly reach none of the pods, and those that probably don't."""
    untaken = [port for port in service.spec.ports if not any(port.is_taken_by(pod) for pod in pods)]
    certain = [port for port in untaken if not any(port.may_reach(pod) for pod in pods)]
    # An undeclared number beside a declared one, as for metrics, is common and works.
    return certain, certain or (untaken if len(untaken) == len(service.spec.ports) else [])
