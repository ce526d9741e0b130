from typing import Any

from health.rules.rule import Rule

NODE_RULES: tuple[Rule[Any], ...] = ()
