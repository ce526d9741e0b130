"""Why a message was not delivered, and what that says about the next try."""

from datetime import timedelta
from enum import Enum, auto


class Fault(Enum):
    # No mail can go until the server or its settings are mended.
    SERVER = auto()
    RECIPIENT = auto()
    # As `RECIPIENT`, because there is no such channel, URL or key.
    MISSING = auto()
    # Trying this message again would get the same answer, until someone mends something.
    PERMANENT = auto()
    # This message was refused for now. Others to the same recipient may well pass.
    MESSAGE = auto()
    # It was handed over whole and the time for an answer ran out, so it may well have arrived.
    UNANSWERED = auto()
    # It was handed over whole, and the other side closed the connection.
    HUNG_UP = auto()


class DeliveryError(Exception):
    """Its text is safe to store and show: it holds no credential."""

    def __init__(self, text: str, fault: Fault, retry_after: timedelta = timedelta()) -> None:
        super().__init__(text)
        self.fault = fault
        # How long the service has asked us to wait.
        self.retry_after = retry_after
