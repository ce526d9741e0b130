"""Kubernetes quantities: `100m`, `1.5Gi`, `1e3`."""

import math
from fractions import Fraction
from functools import lru_cache

from health.objects.meta import Quantity, ResourceList
from health.util import lazy_re as re

# Amounts are whole millicores for cpu and whole units (bytes, pods, devices) otherwise, as in the scheduler.
Amounts = dict[str, int]

KIB, MIB, GIB, TIB = 2**10, 2**20, 2**30, 2**40
# Kubernetes caps a binary quantity here. Amounts are capped too, for the database's columns.
LARGEST = 2**63 - 1

_GRAMMAR = re.compile(r"([+-]?(?:\d+\.?\d*|\.\d+))(?:([KMGTPE]i|[numkMGTPE])|[eE]([+-]?\d{1,3}))?", re.ASCII)
_SUFFIXES = {
    **{suffix: Fraction(1000) ** power for power, suffix in enumerate(["n", "u", "m", "", *"kMGTPE"], -3)},
    **{f"{letter}i": Fraction(1024) ** power for power, letter in enumerate("KMGTPE", 1)},
}


class QuantityError(ValueError):
    pass


def parse_quantity(quantity: Quantity) -> Fraction:
    """The exact value in base units, rounded away from zero to nine places as Kubernetes does."""
    match = _GRAMMAR.fullmatch(str(quantity))
    if not match:
        raise QuantityError(f"{quantity!r} is not a quantity such as 250m, 2 or 512Mi")
    number, suffix, exponent = match.groups()
    value = Fraction(number) * _SUFFIXES[suffix or ""] * Fraction(10) ** int(exponent or 0)
    magnitude = Fraction(math.ceil(abs(value) * 10**9), 10**9)
    if suffix and suffix.endswith("i"):
        magnitude = min(magnitude, Fraction(LARGEST))
    return -magnitude if value < 0 else magnitude


@lru_cache(maxsize=8192)
def amount_of(resource: str, quantity: Quantity) -> int:
    return min(math.ceil(parse_quantity(quantity) * (1000 if resource == "cpu" else 1)), LARGEST)


def amounts_of(resources: ResourceList) -> Amounts:
    """Leaves out what is no quantity: an API server would have refused it, so only an edited dump has one."""
    amounts = {}
    for resource, quantity in resources.items():
        try:
            amounts[resource] = amount_of(resource, quantity)
        except ValueError:
            continue
    return amounts


def format_amount(resource: str, amount: int) -> str:
    """For people: `740m`, `2`, `1.5Gi`."""
    if resource == "cpu":
        return str(amount // 1000) if amount % 1000 == 0 else f"{amount}m"
    if resource in ("memory", "ephemeral-storage") or resource.startswith("hugepages-"):
        for unit, suffix, digits in ((TIB, "Ti", 2), (GIB, "Gi", 2), (MIB, "Mi", 0), (KIB, "Ki", 0)):
            if abs(amount) >= unit:
                return f"{round(amount / unit, digits):g}{suffix}"
    return str(amount)
