"""The part of an object that an expression reads. Replicas mostly agree in it, and then get the same answer."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from lark import Tree

from health.checks.expression import parsed, unwrapped

# Unlike `filter`, these hand on nothing of an item but what their own expression makes of it.
_LOOPS = ("all", "exists", "exists_one", "map")


@dataclass(slots=True)
class Reads:
    """Of one value."""

    is_whole: bool = False
    fields: defaultdict[str, "Reads"] = field(default_factory=lambda: defaultdict(Reads))
    items: "Reads | None" = None

    def part_of(self, value: Any) -> Any:
        if self.is_whole:
            return value
        if isinstance(value, dict) and not self.items:
            return {name: reads.part_of(value[name]) for name, reads in self.fields.items() if name in value}
        return [self.items.part_of(each) for each in value] if self.items and isinstance(value, list) else value


@lru_cache(maxsize=256)
def reads_of(source: str) -> Reads:
    """Whatever is used in any way other than to choose a field or to loop over it counts as read whole."""
    of_object = Reads()
    pending = [(parsed(source), {"object": of_object})]
    while pending:
        tree, names = pending.pop()
        tree = unwrapped(tree)
        is_loop = tree.data == "member_dot_arg" and tree.children[1] in _LOOPS
        if reads := _at_path(tree, names):
            reads.is_whole = True
        elif is_loop and (reads := _at_path(tree.children[0], names)):
            variable, body = tree.children[2].children
            reads.items = reads.items or Reads()
            pending.append((body, names | {_name_in(each): reads.items for each in variable.find_data("ident")}))
        else:
            pending += ((child, names) for child in tree.children if isinstance(child, Tree))
            if tree.data in ("ident", "dot_ident", "dot_ident_arg") and _name_in(tree) in names:
                names[_name_in(tree)].is_whole = True
    return of_object


def _at_path(tree: Tree[Any], names: Mapping[str, Reads]) -> Reads | None:
    """None unless it is one of `names` with nothing but fields after it."""
    path = []
    while (tree := unwrapped(tree)).data == "member_dot":
        tree, name = tree.children
        path.append(str(name))
    is_a_name = tree.data == "primary" and tree.children[0].data == "ident"
    reads = names.get(_name_in(tree.children[0])) if is_a_name else None
    while reads and path:
        reads = reads.fields[path.pop()]
    return reads


def _name_in(identifier: Tree[Any]) -> str:
    return str(identifier.children[0])
