"""Why a HorizontalPodAutoscaler says that it can't get its metric."""

from typing import NamedTuple

from health.objects.meta import Condition
from health.usage.readings import METRICS_API
from health.util import lazy_re as re

_APIS = {
    "FailedGetResourceMetric": METRICS_API,
    "FailedGetContainerResourceMetric": METRICS_API,
    "FailedGetPodsMetric": "custom.metrics.k8s.io",
    "FailedGetObjectMetric": "custom.metrics.k8s.io",
    "FailedGetExternalMetric": "external.metrics.k8s.io",
}
# Before 1.26 it does not name the container.
_NO_REQUEST = re.compile(r"missing (?:pod-level )?request for ([\w./-]+)(?: (?:in|on) container ([\w-]+))?")
_NOT_FOUND = re.compile(r"could not find the requested resource|no known available metric versions|no \w+ metrics API")
_NO_ANSWER = re.compile(r"unable to handle the request|service unavailable|stale GroupVersion|error trying to reach")
_NO_PODS = re.compile(r"did not receive metrics|no metrics returned|no pods returned|calculate ready pods")


class MetricError(NamedTuple):
    # The group that it asks. Empty if it got no further than its own settings.
    api: str
    is_not_found: bool
    is_unanswered: bool
    # The answer had nothing about its pods.
    lacks_pods: bool
    # The resource for which a container has no request.
    unrequested: str
    container: str


def read_metric_error(condition: Condition) -> MetricError:
    said = condition.message
    request = _NO_REQUEST.search(said)
    resource, container = request.groups("") if request else ("", "")
    signs = (bool(pattern.search(said)) for pattern in (_NOT_FOUND, _NO_ANSWER, _NO_PODS))
    is_not_found, is_unanswered, lacks_pods = signs
    return MetricError(_APIS.get(condition.reason, ""), is_not_found, is_unanswered, lacks_pods, resource, container)
