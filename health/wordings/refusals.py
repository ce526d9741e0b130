"""What the API server means when it refuses to create a pod, across versions, vendors and policy engines."""

import re
from functools import lru_cache
from typing import NamedTuple

from health.objects.meta import Ref
from health.text.shortening import shortened
from health.wordings.error_chains import LONGEST_ERROR


class Reason(NamedTuple):
    # A cause of `pods-refused`.
    cause: str
    # As a clause.
    why: str
    # The error without the pod's name, which differs at each try.
    said: str
    # The quota, the missing object or the failing webhook.
    culprit: Ref | None = None
    # The Pod Security level, or the webhook or policy that denies.
    denied_by: str = ""


_PREAMBLE = re.compile(
    r"^(\(combined from similar events\): )?"
    r"(Error creating( job)?: |create (Pod|Claim) .{1,600}? failed error: |Failed to create new replica set \S+: )?"
    r'(Internal error occurred: )?([\w.]+ "[^"]*" is forbidden: |Pod "[^"]*" (?=is invalid))?',
    re.IGNORECASE,
)
# A webhook that is called by URL may have a credential in its path.
_URL_PATH = re.compile(r"(Post \"?https?://[^/\s\"]+)/[^\s\"]*?(?=\"|: )")
_FAILED_CALL = re.compile(r'failed calling (?:admission )?webhook "([^"]+)"')
_DENIAL = re.compile(r'admission webhook "([^"]+)" denied the request:?\s*(.*)', re.DOTALL)
_POLICY_ENGINE = re.compile(r"gatekeeper|kyverno|kubewarden|warden|polic(y|ies)|\bopa\b|constraint", re.IGNORECASE)
_ADMISSION_POLICY = re.compile(r"(\w+AdmissionPolicy '([^']+)').*?denied request: (.*)", re.DOTALL)
_POD_SECURITY = re.compile(r'violates PodSecurity "(\w+)[^"]*":? ?(.*)', re.DOTALL)
_QUOTA = re.compile(r"(?:exceeded|failed|status unknown for) quota: ([\w.-]*\w)")
_LIMIT_RANGE = re.compile(r"(maximum|minimum) \S+ usage per \w+ is|limit to request ratio per")
_ABSENT = {
    "ServiceAccount": re.compile(r'serviceaccounts? "([^"]+)" not found|service account \S+/(\S+) was not found'),
    "PriorityClass": re.compile(r"no PriorityClass with name (\S+) was found"),
    "RuntimeClass": re.compile(r'RuntimeClass(?:\.node\.k8s\.io)? "([^"]+)" not found', re.IGNORECASE),
}


@lru_cache(maxsize=4096)
def reason_in(message: str, namespace: str) -> Reason:
    said = _URL_PATH.sub(r"\1", _PREAMBLE.sub("", message[:LONGEST_ERROR])).strip()
    # A webhook's answer may quote any other error, so these two come first.
    if call := _FAILED_CALL.search(said):
        return Reason("webhook", f"calls to webhook {call[1]} fail", said, Ref("Webhook", "", call[1]))
    if denial := _DENIAL.search(said):
        why = f"webhook {denial[1]} denies them" + (f": {_gist(denial[2])}" if denial[2] else "")
        return Reason("policy" if _POLICY_ENGINE.search(said) else "webhook", why, said, denied_by=denial[1])
    if policy := _ADMISSION_POLICY.search(said):
        why = f"{policy[1]} denies them: {_gist(policy[3])}"
        return Reason("policy", why, said, denied_by=policy[2])
    if level := _POD_SECURITY.search(said):
        checks = re.sub(r" \([^()]*\)", "", level[2])
        return Reason("pod-security", f"Pod Security level {level[1]} forbids {_gist(checks)}", said, None, level[1])
    if "security context constraint" in said:
        return Reason("pod-security", "no SecurityContextConstraints allow them", said)
    if re.search(r"pod ?security ?polic", said, re.IGNORECASE):
        return Reason("pod-security", "no PodSecurityPolicy allows them", said)
    if quota := _QUOTA.search(said):
        return Reason("quota", f"quota {quota[1]} refuses them", said, Ref("ResourceQuota", namespace, quota[1]))
    if "insufficient quota to" in said:
        return Reason("quota", "they need a quota for their priority class or scope, and there is none", said)
    if _LIMIT_RANGE.search(said):
        return Reason("limit-range", f"a LimitRange refuses them: {_gist(said)}", said)
    if absent := absent_object(said, namespace):
        return Reason("reference", f"{absent.kind} {absent.name} does not exist", said, absent)
    return Reason("other", _gist(said) or "no reason is given", said)


def absent_object(message: str, namespace: str) -> Ref | None:
    """The ServiceAccount, PriorityClass or RuntimeClass that an error says is not there."""
    for kind, wording in _ABSENT.items():
        if match := wording.search(message):
            return Ref(kind, namespace if kind == "ServiceAccount" else "", match[match.lastindex or 1])
    return None


def _gist(text: str) -> str:
    return shortened(" ".join(text.split()), 160)
