"""The defaults and bounds that a namespace's LimitRanges set."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from health.objects.admission import LimitItem, LimitRange
from health.objects.container import Resources
from health.objects.pod import Pod
from health.util.quantity import Amounts, amounts_of, format_amount, parse_quantity
from health.whatif.needs import requests_in_spec


def defaults_of(ranges: Sequence[LimitRange]) -> Resources:
    """For a container that has none of its own."""
    items = [item for each in ranges for item in each.spec.limits if item.type == "Container"]
    return Resources(
        {name: amount for item in items for name, amount in item.default_request.items()},
        {name: amount for item in items for name, amount in item.default.items()},
    )


def disagree(ranges: Sequence[LimitRange]) -> bool:
    """The API server applies them in any order."""
    return defaults_of(ranges) != defaults_of(ranges[::-1])


def refusal(pod: Pod, ranges: Sequence[LimitRange]) -> str:
    """`pod` has its defaults already."""
    return next((f"LimitRange {each.name} {why}" for each in ranges for why in _objections(pod, each)), "")


def _objections(pod: Pod, limit_range: LimitRange) -> Iterator[str]:
    whole = requests_in_spec(pod)
    containers = [
        (f"container {each.name}", amounts_of(each.resources.requests), amounts_of(each.resources.limits))
        for each in pod.all_containers
    ]
    for item in limit_range.spec.limits:
        parts = {"Container": containers, "Pod": [("the pod", whole.requests, whole.limits)]}
        for part, requests, limits in parts.get(item.type, ()):
            yield from (f"refuses {part}: {why}" for why in _out_of_bounds(item, requests, limits))


def _out_of_bounds(item: LimitItem, requests: Amounts, limits: Amounts) -> Iterator[str]:
    for name in item.default:
        if name in limits and requests.get(name, 0) > limits[name]:
            yield f"its {name} request is above the default limit of {format_amount(name, limits[name])}"
    for name, least in amounts_of(item.min).items():
        if name not in requests or min(requests[name], limits.get(name, least)) < least:
            yield f"it must request at least {format_amount(name, least)} of {name}"
    for name, most in amounts_of(item.max).items():
        if name not in limits or max(limits[name], requests.get(name, 0)) > most:
            yield f"it must be limited to at most {format_amount(name, most)} of {name}"
    for name, ratio in item.max_limit_request_ratio.items():
        # Only an edited dump has a ratio that is no number.
        with suppress(ValueError):
            if not 0 < limits.get(name, 0) <= requests.get(name, 0) * parse_quantity(ratio):
                yield f"its {name} limit must be set, and at most {ratio} times its request"
