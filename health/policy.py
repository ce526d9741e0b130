"""The user's choices about rules, as `kubevitals.yaml` gives them."""

from collections.abc import Callable, Collection, Mapping
from copy import copy
from fnmatch import fnmatchcase
from typing import Annotated, Literal
from zlib import crc32

from msgspec import Meta, Struct, field, json

from health.findings import Severity
from health.objects.custom_kinds import is_custom_resource_name
from health.objects.meta import Quantity, Ref
from health.util.durations import Duration

_OUTAGE_TAINTS = ("node.kubernetes.io/unreachable", "node.kubernetes.io/not-ready")


class Section(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A part of `kubevitals.yaml`. An unknown key in it is an error."""


class RuleSettings(Section, frozen=True):
    enabled: bool | None = None
    # One severity for the whole rule, or one for each named cause.
    severity: Severity | dict[str, Severity] | None = None
    thresholds: dict[str, str | float] = {}


class NamespaceSettings(Section, frozen=True):
    rules: dict[str, RuleSettings] = {}
    # For all rules.
    enabled: bool | None = None
    max_severity: Severity | None = None


class Tier(Section, frozen=True):
    """Reserve `percent` of the capacity that lies between the tier before and `up_to`."""

    percent: float
    up_to: Quantity | None = None


class Formula(Section, frozen=True):
    base: Quantity = 0
    per_pod: Quantity = 0
    tiers: tuple[Tier, ...] = ()


class NodeSettings(Section, frozen=True):
    """What a cluster's own tools put on nodes."""

    # By condition type, the status that means a fault.
    problem_conditions: dict[str, bool | Literal["True", "False", "ignore"]] = {}
    removal_taints: tuple[str, ...] = ()
    removal_conditions: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if "Ready" in (*self.problem_conditions, *self.removal_conditions):
            raise ValueError("the condition Ready can't be listed: the rule node-down judges it")
        for key in self.removal_taints:
            if key in _OUTAGE_TAINTS:
                raise ValueError(f"{key} would excuse every outage: Kubernetes puts it on any node that is down")
            if not key or set(key) & set("=: *"):
                raise ValueError(f"{key!r} is not a key: give the taint's key alone, with no value, effect or wildcard")


class Check(Section, frozen=True):
    """A rule of the user's own. `health.checks.problems` looks at its `kind` and `when`."""

    id: Annotated[str, Meta(pattern=r"^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?\Z")]
    # As `plural.group`.
    kind: str
    # In CEL.
    when: str
    lasting: Duration = field(default=Duration(), name="for")
    severity: Severity = Severity.WARNING
    summary: str = ""
    remedy: str = ""


class Scope(Section, frozen=True):
    """What can be set for all clusters, and again for one."""

    rules: dict[str, RuleSettings] = {}
    # The label that names a Namespace's team. By default `team`.
    team_label: Annotated[str, Meta(min_length=1, max_length=317)] | None = None
    # By name, by glob, or by the Namespace's labels, as in `env=dev,team=shop`.
    namespaces: dict[str, NamespaceSettings] = {}
    reservations: dict[Literal["cpu", "memory", "ephemeral-storage"], Formula] = {}
    nodes: NodeSettings = NodeSettings()
    # To read besides those that own pods, as their definitions are named: `certificates.cert-manager.io`.
    custom_resources: tuple[str, ...] = ()
    # A cluster's own takes the place of one with the same id for all clusters.
    checks: tuple[Check, ...] = ()

    def __post_init__(self) -> None:
        for name in self.custom_resources:
            if not is_custom_resource_name(name):
                raise ValueError(
                    f"custom_resources: {name!r} is not the name of a custom resource. "
                    "Write it as `kubectl get crd` does, such as certificates.cert-manager.io"
                )


_OFF = RuleSettings(enabled=False)


def _selects(key: str, namespace: str, labels: Mapping[str, str]) -> bool:
    if "=" not in key:
        return fnmatchcase(namespace, key)
    wanted = ([part.strip() for part in pair.partition("=")] for pair in key.split(","))
    return all(name in labels and fnmatchcase(labels[name], value) for name, _, value in wanted)


class Policy:
    """The settings in force for one cluster. A later scope beats an earlier one, and a namespace beats both."""

    def __init__(self, *scopes: Scope, watch_namespaces: Collection[str] = (), mutes: bool = True) -> None:
        self.scopes = scopes
        # Whether the annotation `kubevitals/ignore` counts.
        self.mutes = mutes
        self._watched = watch_namespaces
        self.team_label = next((scope.team_label for scope in reversed(scopes) if scope.team_label), "team")
        self.reservations: dict[str, Formula] = {
            resource: formula for scope in scopes for resource, formula in scope.reservations.items()
        }
        self.problem_conditions = {
            name: str(status) for scope in scopes for name, status in scope.nodes.problem_conditions.items()
        }
        self.removal_taints = {key for scope in scopes for key in scope.nodes.removal_taints}
        self.removal_conditions = {name for scope in scopes for name in scope.nodes.removal_conditions}
        self.custom_resources = list(dict.fromkeys(name for scope in scopes for name in scope.custom_resources))
        self.checks = {check.id: check for scope in scopes for check in scope.checks}
        self.namespaces = {namespace for scope in scopes for namespace in scope.namespaces}

        self._labels_of: Callable[[str], Mapping[str, str]] = lambda namespace: {}
        self._entries: dict[str, list[NamespaceSettings]] = {}
        self._named_rules = {rule for scope in scopes for rule in scope.rules} | self.checks.keys()

    def knowing(self, labels_of: Callable[[str], Mapping[str, str]]) -> "Policy":
        """The same, for one poll, with a way to look up a Namespace's labels."""
        policy: Policy = copy(self)
        policy._labels_of, policy._entries = labels_of, {}
        return policy

    def entries_for(self, namespace: str) -> list[NamespaceSettings]:
        """Weakest first: globs and labels in the order of the file, and then its own name."""
        if not (namespace and self.namespaces):
            return []
        if namespace not in self._entries:
            labels, listed = self._labels_of(namespace), [pair for s in self.scopes for pair in s.namespaces.items()]
            self._entries[namespace] = [
                entry
                for key, entry in sorted(listed, key=lambda pair: pair[0] == namespace)
                if key == namespace or _selects(key, namespace, labels)
            ]
        return self._entries[namespace]

    def settings(self, rule: str, namespace: str = "") -> list[RuleSettings]:
        """Weakest first."""
        found = [scope.rules[rule] for scope in self.scopes if rule in scope.rules]
        for entry in self.entries_for(namespace):
            # Turning a namespace on again must not turn on a rule that is off everywhere.
            found = [each for each in found if each is not _OFF] if entry.enabled else found
            found += [_OFF] if entry.enabled is False else []
            found += [entry.rules[rule]] if rule in entry.rules else []
        return found

    def is_enabled(self, rule: str, namespace: str = "") -> bool:
        if not self.namespaces and rule not in self._named_rules:
            return True
        for settings in reversed(self.settings(rule, namespace)):
            if settings.enabled is not None:
                return settings.enabled
        return True

    def is_enabled_anywhere(self, rule: str) -> bool:
        return any(self.is_enabled(rule, each) for each in ("", *self.namespaces))

    def severity(self, rule: str, cause: str, namespace: str, default: Severity) -> Severity:
        if not self.namespaces and rule not in self._named_rules:
            return default
        severity = default
        for settings in self.settings(rule, namespace):
            chosen = settings.severity.get(cause) if isinstance(settings.severity, dict) else settings.severity
            severity = chosen or severity
        caps = [entry.max_severity for entry in self.entries_for(namespace) if entry.max_severity]
        return caps[-1] if caps and caps[-1].rank < severity.rank else severity

    def thresholds(self, rule: str, namespace: str = "") -> dict[str, str | float]:
        return {name: n for settings in self.settings(rule, namespace) for name, n in settings.thresholds.items()}

    def watches(self, namespace: str) -> bool:
        return not (self._watched and namespace) or namespace in self._watched

    def tuning_of(self, rule: str, subject: Ref) -> str:
        """A checksum of the settings that move the line between well and unwell. Empty if all are the defaults."""
        if subject.kind != "Node" and not self.namespaces and rule not in self._named_rules:
            return ""
        tuning: list[object] = [self.thresholds(rule, subject.namespace)]
        if check := self.checks.get(rule):
            tuning += [check.kind, check.when]
        elif subject.kind == "Node":
            tuning += [self.reservations, self.problem_conditions, self.removal_taints, self.removal_conditions]
        return f"{crc32(json.encode(tuning, order='deterministic')):x}" if any(tuning) else ""


DEFAULTS = Policy()
