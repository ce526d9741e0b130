from alerts.models.cycles import Bookmark, CycleFailure, Pulse
from alerts.models.incidents import Acknowledgement, FormerMember, IncidentEvent, IncidentRecord, MemberRecord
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
    "Pulse",
    "Silence",
]
