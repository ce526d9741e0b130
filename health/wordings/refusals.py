"""What the API server means when it refuses to create a pod, across versions, vendors and policy engines."""

from functools import lru_cache
from typing import NamedTuple

from health.objects.meta import Ref
from health.text.parts import Text
from health.text.saying import joined, quote, say
from health.util import lazy_re as re
from health.wordings.error_chains import LONGEST_ERROR


class Reason(NamedTuple):
    # A cause of `pods-refused`.
    cause: str
    # As a clause.
    why: Text
    # The object that reported it.
    source: Ref
    # The error without the pod's name, which differs at each try.
    said: str
    # The quota, the missing object or the failing webhook.
    culprit: Ref | None = None
    # The Pod Security level, or the webhook or policy that denies.
    denied_by: str = ""

    def quoted(self, limit: int = 400) -> Text:
        return quote(self.source, self.said, limit)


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
_ADMISSION_POLICY = re.compile(r"(\w+AdmissionPolicy) '([^']+)'.*?denied request: (.*)", re.DOTALL)
_POD_SECURITY = re.compile(r'violates PodSecurity "(\w+)[^"]*":? ?(.*)', re.DOTALL)
_QUOTA = re.compile(r"(?:exceeded|failed|status unknown for) quota: ([\w.-]*\w)")
_LIMIT_RANGE = re.compile(r"(maximum|minimum) \S+ usage per \w+ is|limit to request ratio per")
_ABSENT = {
    "ServiceAccount": re.compile(r'serviceaccounts? "([^"]+)" not found|service account \S+/(\S+) was not found'),
    "PriorityClass": re.compile(r"no PriorityClass with name (\S+) was found"),
    "RuntimeClass": re.compile(r'RuntimeClass(?:\.node\.k8s\.io)? "([^"]+)" not found', re.IGNORECASE),
}


@lru_cache(maxsize=4096)
def reason_in(message: str, source: Ref) -> Reason:
    said = _URL_PATH.sub(r"\1", _PREAMBLE.sub("", message[:LONGEST_ERROR])).strip()

    def reason(cause: str, why: Text, culprit: Ref | None = None, denied_by: str = "") -> Reason:
        return Reason(cause, why, source, said, culprit, denied_by)

    def gist(words: str) -> Text:
        return quote(source, " ".join(words.split()), 160)

    # A webhook's answer may quote any other error, so these two come first.
    if call := _FAILED_CALL.search(said):
        webhook = Ref("Webhook", "", call[1])
        return reason("webhook", say("calls to {webhook:webhook} fail", webhook=webhook), webhook)
    if denial := _DENIAL.search(said):
        denies = say("{webhook:webhook} denies them", webhook=Ref("Webhook", "", denial[1]))
        cause = "policy" if _POLICY_ENGINE.search(said) else "webhook"
        return reason(cause, joined([denies, gist(denial[2])], ": "), denied_by=denial[1])
    if policy := _ADMISSION_POLICY.search(said):
        why = say("{policy:kind} denies them: {gist}", policy=Ref(policy[1], "", policy[2]), gist=gist(policy[3]))
        return reason("policy", why, denied_by=policy[2])
    if level := _POD_SECURITY.search(said):
        checks = gist(re.sub(r" \([^()]*\)", "", level[2]))
        why = say("Pod Security level {level} forbids {checks}", level=gist(level[1]), checks=checks)
        return reason("pod-security", why, denied_by=level[1])
    if "security context constraint" in said:
        return reason("pod-security", say("no SecurityContextConstraints allow them"))
    if re.search(r"pod ?security ?polic", said, re.IGNORECASE):
        return reason("pod-security", say("no PodSecurityPolicy allows them"))
    if named := _QUOTA.search(said):
        quota = Ref("ResourceQuota", source.namespace, named[1])
        return reason("quota", say("{quota:quota name} refuses them", quota=quota), quota)
    if "insufficient quota to" in said:
        return reason("quota", say("they need a quota for their priority class or scope, and there is none"))
    if _LIMIT_RANGE.search(said):
        return reason("limit-range", say("a LimitRange refuses them: {gist}", gist=gist(said)))
    if absent := absent_object(said, source.namespace):
        return reason("reference", say("{absent:kind name} does not exist", absent=absent), absent)
    return reason("other", gist(said) or say("no reason is given"))


def absent_object(message: str, namespace: str) -> Ref | None:
    """The ServiceAccount, PriorityClass or RuntimeClass that an error says is not there."""
    for kind, wording in _ABSENT.items():
        if match := wording.search(message):
            return Ref(kind, namespace if kind == "ServiceAccount" else "", match[match.lastindex or 1])
    return None
