"""CEL, by cel-python. Nothing else imports that library, and this module is loaded only if there is a check.

The library's own errors quote the values that they met, so none of them leaves this module.
"""

import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import re2
from celpy import celtypes
from celpy.adapter import json_to_cel
from celpy.celparser import CELParseError, CELParser
from celpy.evaluation import Activation, CELEvalError, Evaluator, base_functions
from lark import Tree

from health.checks.problems import TOO_COSTLY

_LONGEST = 4000
_MACROS = ("all", "exists", "exists_one", "filter", "map")
# With one child, these only stand for the grammar's levels of precedence.
_LEVELS = frozenset(
    {"expr", "conditionalor", "conditionaland", "relation", "addition", "multiplication", "unary", "member"}
)


class ExpressionError(ValueError):
    """Its text holds nothing of any object."""


class _TooCostlyError(Exception):
    pass


class _Fields(celtypes.MapType):
    """Converts only what is looked at. As in Kubernetes, a null is the same as a missing field."""

    def __init__(self, fields: dict[str, Any]) -> None:
        dict.update(self, {key: value for key, value in fields.items() if value is not None})

    def __getitem__(self, key: Any) -> Any:
        return _as_cel(super().__getitem__(key))

    def __iter__(self) -> Iterator[celtypes.StringType]:
        return (celtypes.StringType(str(key)) for key in self.keys())


def _as_cel(value: Any) -> Any:
    if isinstance(value, dict):
        return _Fields(value)
    return celtypes.ListType(map(_as_cel, value)) if isinstance(value, list) else json_to_cel(value)


def _compared(compare: Callable[[Any, Any], object], left: Any, right: Any) -> Any:
    """As CEL now has it: 1 is less than 1.5, and a number is merely unequal to a string, as in `maxSurge == 1`."""
    sides = (left, right)
    if errors := [each for each in sides if isinstance(each, CELEvalError)]:
        return errors[0]
    if all(isinstance(each, int | float) and not isinstance(each, celtypes.BoolType) for each in sides):
        left, right = (float(each) if isinstance(each, float) else int(each) for each in sides)
    try:
        return celtypes.BoolType(bool(compare(left, right)))
    except TypeError:
        if compare not in (operator.eq, operator.ne):
            raise
        return celtypes.BoolType(compare is operator.ne)


_SIGNS = {"==": "eq", "!=": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge"}
_COMPARISONS: dict[str, Any] = {
    f"_{sign}_": partial(_compared, getattr(operator, name)) for sign, name in _SIGNS.items()
}


@dataclass
class Run:
    """Of one expression on one object."""

    steps_left: int
    errors: int = 0
    # Where in the expression something went wrong, other than a field that is missing.
    fault: str = ""


def unwrapped(tree: Tree[Any]) -> Tree[Any]:
    while len(tree.children) == 1 and tree.data in _LEVELS:
        tree = tree.children[0]
    return tree


class _Evaluator(Evaluator):
    """Counts its steps, and tells a missing field from a fault."""

    def __init__(self, ast: Tree[Any], activation: Activation, run: Run) -> None:
        super().__init__(ast, activation)
        self._run = run

    def sub_evaluator(self, ast: Tree[Any]) -> Evaluator:
        return _Evaluator(ast, self.activation, self._run)

    def visit_children(self, tree: Tree[Any]) -> list[Any]:
        return [self.visit(child) if isinstance(child, Tree) else child for child in tree.children]

    def visit(self, tree: Tree[Any]) -> Any:
        tree, run, errors_before = unwrapped(tree), self._run, self._run.errors
        try:
            value = super().visit(tree)
        except _TooCostlyError:
            raise
        except Exception:
            value = CELEvalError()
        run.steps_left -= 1 + (len(value) // 10 if isinstance(value, list | dict) else 0)
        run.steps_left -= len(value) // 1000 if isinstance(value, str | bytes) else 0
        if run.steps_left < 0:
            raise _TooCostlyError
        if not isinstance(value, CELEvalError):
            return value
        if run.errors == errors_before and value.args[1:2] not in ((KeyError,), (IndexError,)):
            run.fault = run.fault or f"at line {tree.meta.line}, column {tree.meta.column}"
        run.errors += 1
        return CELEvalError()

    def member_dot_arg(self, tree: Tree[Any]) -> Any:
        """The library's `all` and `exists` wrap each item's error in the next, which doubles its size each time."""
        if tree.children[1] not in ("all", "exists"):
            return super().member_dot_arg(tree)
        decisive, items = tree.children[1] == "exists", self.visit(tree.children[0])
        if not isinstance(items, list | dict):
            return CELEvalError()
        result: object = celtypes.BoolType(not decisive)
        for value in map(self.build_ss_macro_eval(tree), items):
            if not isinstance(value, celtypes.BoolType):
                result = CELEvalError()
            elif bool(value) is decisive:
                return value
        return result


@lru_cache(maxsize=256)
def parsed(source: str) -> Tree[Any]:
    """Raises `ExpressionError`."""
    if len(source) > _LONGEST:
        raise ExpressionError(f"it is longer than {_LONGEST:,} characters")
    try:
        tree: Tree[Any] = CELParser().parse(source)
    except CELParseError as error:
        raise ExpressionError(f"it has a syntax error at line {error.line}, column {error.column}") from None
    calls = [each.children[1:] for each in tree.find_data("member_dot_arg")]
    calls += [each.children for each in tree.find_data("ident_arg")]
    known = {"object", *base_functions}
    for name, *arguments in calls:
        if name in _MACROS:
            if not arguments or len(arguments[0].children) != 2:
                raise ExpressionError(f"`{name}` takes a name and an expression")
            known.update(str(each.children[0]) for each in arguments[0].children[0].find_data("ident"))
        elif name == "matches" and arguments:
            _check_pattern(arguments[0].children[-1])
        elif name not in (*base_functions, "has", "dyn"):
            raise ExpressionError(f"there is no function `{name}`")
    for each in (*tree.find_data("ident"), *tree.find_data("dot_ident")):
        if each.children[0] not in known:
            raise ExpressionError(f"`{each.children[0]}` is not known; the object is called `object`")
    return tree


def _check_pattern(argument: Tree[Any]) -> None:
    """Otherwise re2 would complain on stderr for each object."""
    pattern = _Evaluator(argument, Activation(), Run(_LONGEST)).visit(argument)
    options = re2.Options()
    options.log_errors = False
    try:
        re2.compile(pattern if isinstance(pattern, str) else "", options)
    except re2.error:
        raise ExpressionError("`matches` is given something that is no regular expression") from None


def holds(source: str, fields: dict[str, Any], run: Run) -> bool:
    """False if the answer hangs on a field that is missing. Raises `ExpressionError`."""
    evaluator = _Evaluator(parsed(source), Activation(functions=_COMPARISONS), run)
    try:
        value = evaluator.evaluate({"object": _Fields(fields)})
    except _TooCostlyError:
        raise ExpressionError(TOO_COSTLY) from None
    except CELEvalError:
        if not run.fault:
            return False
        raise ExpressionError(f"the part that starts {run.fault} gets a value that it can't take") from None
    if not isinstance(value, celtypes.BoolType | bool):
        raise ExpressionError("it gives something other than true or false")
    return bool(value)
