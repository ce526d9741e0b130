"""Values that a filter takes as free text, but that can't be right. Each check says why, or nothing."""

import re

from health.change_ledger.detection import TOPICS
from health.objects.kinds import SPECS
from health.text.words import one_line
from store.config.file import current_config
from store.models import FindingVersion
from store.scope.names import TEAM_NAME

KINDS_BY_NAME = {name: kind for kind, spec in SPECS.items() for name in (kind.lower(), spec.resource)} | {
    "po": "Pod",
    "no": "Node",
    "deploy": "Deployment",
    "sts": "StatefulSet",
    "ds": "DaemonSet",
    "rs": "ReplicaSet",
    "cj": "CronJob",
    "svc": "Service",
    "pvc": "PersistentVolumeClaim",
}


def as_kind(value: str) -> str:
    """Operators add kinds, so only the spelling can be checked."""
    if (kind := KINDS_BY_NAME.get(value.lower(), value)) != value:
        return f"{_quoted(value)} is written {kind}"
    return "" if value[0].isupper() else f"{_quoted(value)} is not a kind, which starts with a capital letter"


def as_namespace(value: str) -> str:
    return "" if re.fullmatch("[a-z0-9-]{1,63}", value) else f"{_quoted(value)} can't be the name of a namespace"


def as_team(value: str) -> str:
    return "" if TEAM_NAME.fullmatch(value) else f"{_quoted(value)} can't be the name of a team"


def as_node(value: str) -> str:
    return "" if re.fullmatch("[a-z0-9.-]{1,253}", value) else f"{_quoted(value)} can't be the name of a node"


def as_rule(value: str) -> str:
    return "" if value in current_config().all_rules or _is_stored(rule=value) else f"there is no rule {_quoted(value)}"


def as_cause(value: str) -> str:
    is_known = any(value in rule.causes for rule in current_config().all_rules.values())
    return "" if is_known or _is_stored(cause=value) else f"no rule has the cause {_quoted(value)}"


def _is_stored(**column: str) -> bool:
    """A check that was taken out of the configuration leaves its findings behind."""
    return FindingVersion.objects.filter(**column).exists()


def as_reason(value: str) -> str:
    """Such as `OOMKilled`."""
    return "" if value[0].isupper() else f"{_quoted(value)} must be written as Kubernetes does, with capital letters"


def as_topic(value: str) -> str:
    return "" if value in TOPICS else f"{_quoted(value)} is not one of {', '.join(sorted(TOPICS))}"


def _quoted(value: str) -> str:
    return repr(one_line(value, 100))
