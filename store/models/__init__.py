from store.models.access import AuditRecord, FormReceipt, Profile, Role, SignInLink, Token
from store.models.changes import ChangeRecord
from store.models.clusters import Cluster, ClusterMemory, Gap, NodeReading, Sample
from store.models.downtime import DowntimeSpell
from store.models.findings import FindingVersion
from store.models.ledgers import EvictionRecord, ProbeFailureRecord, RestartRecord, TerminationRecord
from store.models.usage import UsageStep
from store.models.versions import (
    EventVersion,
    NodeState,
    NodeVersion,
    ObjectVersion,
    OtherVersion,
    PodVersion,
    WorkloadVersion,
)

__all__ = [
    "AuditRecord",
    "ChangeRecord",
    "Cluster",
    "ClusterMemory",
    "DowntimeSpell",
    "EventVersion",
    "EvictionRecord",
    "FindingVersion",
    "FormReceipt",
    "Gap",
    "NodeReading",
    "NodeState",
    "NodeVersion",
    "ObjectVersion",
    "OtherVersion",
    "PodVersion",
    "ProbeFailureRecord",
    "Profile",
    "RestartRecord",
    "Role",
    "Sample",
    "SignInLink",
    "TerminationRecord",
    "Token",
    "UsageStep",
    "WorkloadVersion",
]
