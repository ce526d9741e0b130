"""Every rule, roots before their symptoms, so that a rule can ask what an earlier one found."""

from typing import Any

from health.rules.cluster_blind import CLUSTER_BLIND
from health.rules.no_failover_room import NO_FAILOVER_ROOM
from health.rules.node_rules import NODE_RULES
from health.rules.pod_rules import POD_RULES
from health.rules.rule import Rule

RULES: dict[str, Rule[Any]] = {rule.id: rule for rule in (CLUSTER_BLIND, *NODE_RULES, *POD_RULES, NO_FAILOVER_ROOM)}
