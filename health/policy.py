"""The user's choices about rules, as `kubevitals.yaml` gives them."""

from typing import Literal

from msgspec import Struct

from health.findings import Severity
from health.objects.meta import Quantity


class Section(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A part of `kubevitals.yaml`. An unknown key in it is an error."""


class RuleSettings(Section, frozen=True):
    enabled: bool | None = None
    # One severity for the whole rule, or one for each named cause.
    severity: Severity | dict[str, Severity] | None = None
    thresholds: dict[str, str | float] = {}


class NamespaceSettings(Section, frozen=True):
    rules: dict[str, RuleSettings] = {}


class Tier(Section, frozen=True):
    """Reserve `percent` of the capacity that lies between the tier before and `up_to`."""

    percent: float
    up_to: Quantity | None = None


class Formula(Section, frozen=True):
    base: Quantity = 0
    per_pod: Quantity = 0
    tiers: tuple[Tier, ...] = ()


class Scope(Section, frozen=True):
    """What can be set for all clusters, and again for one."""

    rules: dict[str, RuleSettings] = {}
    namespaces: dict[str, NamespaceSettings] = {}
    reservations: dict[Literal["cpu", "memory", "ephemeral-storage"], Formula] = {}


class Policy:
    """The settings in force for one cluster. A later scope beats an earlier one, and a namespace beats both."""

    def __init__(self, *scopes: Scope) -> None:
        self.scopes = scopes
        self.reservations: dict[str, Formula] = {
            resource: formula for scope in scopes for resource, formula in scope.reservations.items()
        }
        self.namespaces = {namespace for scope in scopes for namespace in scope.namespaces}

    def settings(self, rule: str, namespace: str = "") -> list[RuleSettings]:
        """Weakest first."""
        tables = [scope.rules for scope in self.scopes]
        tables += [scope.namespaces[namespace].rules for scope in self.scopes if namespace in scope.namespaces]
        return [table[rule] for table in tables if rule in table]

    def is_enabled(self, rule: str, namespace: str = "") -> bool:
        choices = [settings.enabled for settings in self.settings(rule, namespace) if settings.enabled is not None]
        return choices[-1] if choices else True

    def severity(self, rule: str, cause: str, namespace: str, default: Severity) -> Severity:
        for settings in reversed(self.settings(rule, namespace)):
            chosen = settings.severity.get(cause) if isinstance(settings.severity, dict) else settings.severity
            if chosen:
                return chosen
        return default

    def thresholds(self, rule: str, namespace: str = "") -> dict[str, str | float]:
        return {name: n for settings in self.settings(rule, namespace) for name, n in settings.thresholds.items()}
