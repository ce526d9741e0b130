"""What the cluster autoscaler and Karpenter say, in their events, about a pod that needs a node."""

import re
from enum import StrEnum
from functools import lru_cache


class Outlook(StrEnum):
    """Its values are stored in facts, and are the details of findings."""

    COMING = "node-coming"
    QUOTA = "cloud-quota"
    STOCK_OUT = "stock-out"
    # A try has failed for another reason, or for one that the event does not give.
    FAILING = "scale-up-failing"
    MAXIMUM = "nodes-at-maximum"
    NO_GROUP = "no-group-fits"


ADDING = ("TriggeredScaleUp", "Nominated")
REFUSING = "NotTriggerScaleUp"
FAILED = "FailedScaleUp"
# A refusal gives a reason for each node group. These count before those of the groups that don't fit.
_REFUSALS = (
    (Outlook.FAILING, r"in backoff|not ready for scale-?up"),
    (
        Outlook.MAXIMUM,
        r"\bmax [\w ,./-]{0,60}reached|exceeds? limits|limits? .{0,30}(exceeded|exhausted)|exceeded quota",
    ),
)
_FAILURES = (
    (Outlook.QUOTA, r"quota|(Vcpu|Instance|SpotInstanceCount)(Limit)?Exceeded"),
    (
        Outlook.STOCK_OUT,
        r"out of resources|stock.?out|RESOURCE_POOL_EXHAUSTED|insufficient ?\w*capacity|out of (host )?capacity"
        r"|UnfulfillableCapacity|AllocationFailed|SkuNotAvailable|Overconstrained",
    ),
)


@lru_cache(maxsize=1024)
def read_outlook(reason: str, message: str, *, was_chosen: bool = False) -> Outlook:
    """`was_chosen` if a node has been asked for before, so that some group is known to fit."""
    if reason in ADDING:
        return Outlook.COMING
    # Karpenter's words for machine types that have just failed to launch, and also for a zone that has none.
    if was_chosen and re.search(r"(required|available) offering", message):
        return Outlook.STOCK_OUT
    wordings, otherwise = (_FAILURES, Outlook.FAILING) if reason == FAILED else (_REFUSALS, Outlook.NO_GROUP)
    return next((outlook for outlook, words in wordings if re.search(words, message, re.IGNORECASE)), otherwise)
