"""The kinds that one poll could not read, or did not ask for because they were refused a short while ago."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime

from health.objects.kinds import NEEDED_KINDS, SPECS
from health.objects.spec import KindSpec
from health.state.absence import Absence
from store.polls.memory import Refusal
from workers.client.errors import ClusterError


class MissingKinds:
    def __init__(self, earlier: Mapping[str, Refusal], now: datetime, needed: Sequence[str]) -> None:
        self._needed = needed
        self._earlier = earlier
        self._now = now
        self._refusals = {kind: each for kind, each in earlier.items() if each.still_holds(now)}
        self._errors: dict[str, ClusterError] = {}

    def __contains__(self, kind: str) -> bool:
        return kind in self._refusals or kind in self._errors

    def note(self, kind: str, error: ClusterError) -> None:
        """Raises the error again if it fails the whole poll."""
        is_built_in = kind in SPECS
        if (error.cause == "unauthorized" and is_built_in) or (kind in NEEDED_KINDS and error.cause != "forbidden"):
            raise error
        self._errors[kind] = error
        # A custom kind that hangs would otherwise hold up every poll.
        absence = Absence.NOT_SERVED if error.status == 404 else None if is_built_in else Absence.FAILING
        if absence := Absence.FORBIDDEN if error.cause == "forbidden" else absence:
            since = self._earlier[kind].since if kind in self._earlier else self._now
            self._refusals[kind] = Refusal(absence, min(since, self._now), self._now)

    def reasons(self, specs: Iterable[KindSpec]) -> dict[str, str]:
        return {spec.kind: self._reason(spec) for spec in specs if spec.kind in self}

    def absences(self) -> dict[str, Absence]:
        return {kind: refusal.absence for kind, refusal in self._refusals.items()}

    def has_failed(self, kind: str) -> bool:
        """As opposed to being forbidden or not served."""
        return kind in self._errors and kind not in self._refusals

    def refusals(self) -> dict[str, Refusal]:
        """Those to remember. None while the cluster is blind, so that mending its access brings all back at once."""
        return {} if self.why_blind() else self._refusals

    def why_blind(self) -> str:
        return " ".join(str(self._errors[kind]) for kind in self._needed if kind in self._errors)

    def _reason(self, spec: KindSpec) -> str:
        if spec.kind in self._refusals:
            return self._refusals[spec.kind].absence.of(spec)
        return f"{spec.plural} could not be read ({str(self._errors[spec.kind]).removesuffix('.')})"
