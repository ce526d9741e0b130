from alerts.models.cycles import Bookmark, CycleFailure, Pulse
from alerts.models.handling import Acknowledgement, IncidentEvent, PartAcknowledgement
from alerts.models.incidents import FormerMember, IncidentRecord, MemberRecord
from alerts.models.messages import Message
from alerts.models.silences import Silence

__all__ = [
    "Acknowledgement",
    "Bookmark",
    "CycleFailure",
    "FormerMember",
    "IncidentEvent",
    "IncidentRecord",
    "MemberRecord",
    "Message",
    "PartAcknowledgement",
    "Pulse",
    "Silence",
]
