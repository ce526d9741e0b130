"""What must hold in `kubevitals.yaml` beyond its types."""

from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Any

from health.engine.rule import Rule
from health.engine.troubles import Trouble
from health.objects.meta import Quantity
from health.policy import Check, Formula, NamespaceSettings, RuleSettings, Scope
from health.rules.catalogue import RULES
from health.util.quantity import QuantityError, parse_quantity
from store.config import LinkTemplate
from store.config.route_checks import as_tuple, check_rule_pattern
from store.config.routes import Match
from store.config.shape import Place, SettingError, not_among


def review(section: object, place: Place, known: Mapping[str, Rule[Any]]) -> None:
    """`known` are all rules, with the checks of the whole file."""
    if isinstance(section, Scope):
        _review_ids(section.checks, (*place, "checks"))
    if isinstance(section, Scope | NamespaceSettings):
        _review_rules(section.rules, (*place, "rules"), known)
    for pattern in as_tuple(section.rule) if isinstance(section, Match | LinkTemplate) else ():
        try:
            check_rule_pattern(pattern, known)
        except ValueError as error:
            raise SettingError(place, str(error)) from None
    if isinstance(section, Formula):
        _review_formula(section, place)


def _review_ids(checks: Sequence[Check], place: Place) -> None:
    for index, check in enumerate(checks):
        # Findings are looked up by their rule's id and by their trouble, in one table.
        if check.id in RULES or check.id in list(Trouble):
            raise SettingError((*place, index, "id"), f"{check.id!r} is taken by a built-in rule; choose another id")
        if any(each.id == check.id for each in checks[:index]):
            raise SettingError((*place, index, "id"), f"the id {check.id!r} is used twice")


def _review_rules(rules: Mapping[str, RuleSettings], place: Place, known_rules: Mapping[str, Rule[Any]]) -> None:
    for rule_id, settings in rules.items():
        rule = known_rules.get(rule_id)
        if rule is None:
            raise SettingError((*place, rule_id), not_among("rule", rule_id, known_rules))
        for cause in settings.severity if isinstance(settings.severity, dict) else ():
            if cause not in rule.causes:
                raise SettingError((*place, rule_id, "severity", cause), not_among("cause", cause, rule.causes))
        known = rule.thresholds.__struct_fields__
        for name, value in settings.thresholds.items():
            here = (*place, rule_id, "thresholds", name)
            if name not in known:
                raise SettingError(here, not_among("threshold", name, known))
            try:
                rule.thresholds.configured({name: value})
            except ValueError as error:
                raise SettingError(here, str(error)) from None


def _review_formula(formula: Formula, place: Place) -> None:
    _amount(formula.base, (*place, "base"))
    _amount(formula.per_pod, (*place, "per_pod"))
    reached = Fraction()
    for index, tier in enumerate(formula.tiers):
        here = (*place, "tiers", index)
        if not 0 <= tier.percent <= 100:
            raise SettingError((*here, "percent"), f"{tier.percent:g} is not a percentage from 0 to 100")
        if tier.up_to is None:
            if index < len(formula.tiers) - 1:
                raise SettingError(here, "only the last tier may go without `up_to`")
        elif (limit := _amount(tier.up_to, (*here, "up_to"))) > reached:
            reached = limit
        else:
            raise SettingError((*here, "up_to"), "each tier must reach higher than the one before")


def _amount(quantity: Quantity, place: Place) -> Fraction:
    try:
        amount = parse_quantity(quantity)
    except QuantityError as error:
        raise SettingError(place, str(error)) from None
    if amount < 0:
        raise SettingError(place, f"{quantity!r} is negative")
    return amount
