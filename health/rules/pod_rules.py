from typing import Any

from health.rules.rule import Rule

POD_RULES: tuple[Rule[Any], ...] = ()
