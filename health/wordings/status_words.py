"""The words in which operators say how a custom resource is: in phases, condition types, reasons and messages."""

from functools import lru_cache

from health.util import lazy_re as re

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_FAULT = re.compile(
    r"(?<!no )(?<!not )(?<!without )\b(err|errors?|errored|fail|failed|failures?|failing(?! over)|fatal|fault(ed|y)"
    r"|invalid|denied|forbidden|unauthori[sz]ed|rejected|refused|timeout|timed out|exceeded|expired|aborted|terminal"
    r"|unrecoverable|crash\w*|back ?off|unschedulable|unreachable|broken|stalled|unable|cannot|could not|insufficient"
    r"|not enough|limit reached|misconfigured|unhealthy|degraded)\b"
)
# In a reason or a message these may only tell what it is still waiting for.
_BAD_STATE = re.compile(
    r"not ?ready|not available|unready|unavailable|red|down|offline|lost|disconnected|critical|not found|non ?compliant"
)
_GOOD_STATE = re.compile(r"(.* )?(?<!not )(ready|running|healthy|green|available|active|ok|online|bound)( state)?")
_PARTLY = re.compile(r"\b(degraded|partial\w*|non ?compliant|fallback)\b")
_REST = re.compile(
    r"(?<!not )\b(paused?|suspended|hibernat\w+|stopped|halted|disabled|inactive|standby|fenced|unmanaged|deleting"
    r"|deleted|terminating|cancell?ed|no traffic|scaled (down|to zero)|not (needed|required|enabled|configured))\b"
)
_PROGRESS = re.compile(
    r"\b(?!(runn|fail|miss|serv|rout|bind|warn|exist|noth|str|monitor|network)ing\b)"
    r"(\w{3,}ing|progress|wait|new|init|scheduled|queued|requested|started|rollout)\b"
)
_ENDED = re.compile(r"\b(available|completed?|succe\w+|finished|done)\b")
# Fewer than those of progress, some of which can be a steady state: "Replicating".
_PASSING = re.compile(r"\b(reconcil|progress|pend|creat|updat|upgrad|initiali[sz]|provision|retry|wait|start)ing\b")
_ECHO = re.compile(
    r"\b(pods?|replicas?|replica ?sets?|stateful ?sets?|deployments?|containers?|members?|nodes?|waiting for"
    r"|deadline exceeded|health check)\b"
)


@lru_cache(maxsize=2048)
def in_words(text: str) -> str:
    """`UpdateFailed`, `UPDATE_FAILED` and `Update failed.` all give `update failed`."""
    return " ".join(_WORD.findall(text)).lower()


def tells_of_fault(text: str) -> bool:
    return _FAULT.search(in_words(text)) is not None


def is_bad_state(text: str) -> bool:
    return tells_of_fault(text) or _BAD_STATE.fullmatch(in_words(text)) is not None


def is_good_state(text: str) -> bool:
    return _GOOD_STATE.fullmatch(in_words(text)) is not None


def tells_of_a_part(text: str) -> bool:
    return _PARTLY.search(in_words(text)) is not None


def tells_of_rest(text: str) -> bool:
    """It is not meant to work just now."""
    return _REST.search(in_words(text)) is not None and not tells_of_fault(text)


def tells_of_progress(text: str) -> bool:
    return _PROGRESS.search(in_words(text)) is not None and not tells_of_fault(text)


def is_final_state(text: str) -> bool:
    return in_words(text) in ("succeeded", "completed", "finished")


def tells_of_an_end(text: str) -> bool:
    return _ENDED.search(in_words(text)) is not None


def is_passing_state(text: str) -> bool:
    return _PASSING.search(in_words(text)) is not None


def waits_for_another(reason: str) -> bool:
    return re.fullmatch(r"(waiting for )?dependenc(y|ies)( not ready)?", in_words(reason)) is not None


def is_an_echo(text: str) -> bool:
    """It tells of the pods or the node that it waits for, whose own state says more."""
    return _ECHO.search(in_words(text)) is not None
