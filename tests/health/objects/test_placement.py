import pytest

from health.objects.placement import Taint, Toleration

TOLERATIONS = {
    "Gt, a larger taint": ("Gt", "900", "901", True),
    "Gt, an equal taint": ("Gt", "900", "900", False),
    "Gt, a smaller taint": ("Gt", "900", "899", False),
    "Gt compares numbers, not text": ("Gt", "900", "1000", True),
    "Lt, a smaller taint": ("Lt", "900", "899", True),
    "Lt, an equal taint": ("Lt", "900", "900", False),
    "Lt, a larger taint": ("Lt", "900", "901", False),
    "a negative bound": ("Gt", "-1", "0", True),
    "a taint that is no number": ("Gt", "900", "high", False),
    "a taint with no value": ("Lt", "900", "", False),
    "a leading zero": ("Gt", "900", "0950", False),
    "a taint beyond 64 bits": ("Gt", "900", str(2**63), False),
    "Equal, the same value": ("Equal", "900", "900", True),
    "Equal, another value": ("Equal", "900", "901", False),
    "no operator means Equal": ("", "900", "900", True),
    "Exists": ("Exists", "", "901", True),
}


@pytest.mark.parametrize(("operator", "value", "taint_value", "expected"), TOLERATIONS.values(), ids=TOLERATIONS)
def test_a_toleration_compares_values_by_its_operator(operator, value, taint_value, expected):
    assert Toleration("sla", operator, value).tolerates(Taint("sla", taint_value, "NoSchedule")) is expected


def test_a_comparison_tolerates_only_its_own_key():
    assert not Toleration("sla", "Gt", "900").tolerates(Taint("tier", "950", "NoSchedule"))
