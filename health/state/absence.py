"""Why a whole kind is missing from a snapshot, where that is a lasting state and no passing error."""

from enum import StrEnum

from health.objects.spec import KindSpec


class Absence(StrEnum):
    FORBIDDEN = "forbidden"
    NOT_SERVED = "not-served"
    # Only for a custom kind, whose conversion webhook may be down.
    FAILING = "failing"
    NOT_IN_INPUT = "not-in-input"

    def of(self, spec: KindSpec) -> str:
        return _WORDING[self].format(spec.plural)


_WORDING = {
    Absence.FORBIDDEN: "reading {} is forbidden",
    Absence.NOT_SERVED: "the cluster does not serve {}",
    Absence.FAILING: "the cluster fails to list or watch {} (`kubevitals doctor` gives the error)",
    Absence.NOT_IN_INPUT: "no {} in the input",
}
