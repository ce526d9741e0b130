"""A text for a reader who is limited to some namespaces. What is left out goes by where each part came from."""

from collections.abc import Callable, Sequence
from itertools import groupby
from typing import NamedTuple

from health.text.parts import NOTHING, PLATFORM_TEAM, Command, Name, Part, Quote, Text
from health.text.saying import namespace_of
from health.text.storing import Texts

# That a part of these is down is everyone's to know. What it wrote is not.
SYSTEM_NAMESPACES = ("kube-system", "openshift-dns")
LEFT_OUT = "[left out]"
_OTHERS_COMMAND = Text(("[A command for whoever runs another namespace is left out.]",))
_PLATFORMS_NODE = Text(("The node is the platform team's to deal with, so commands that change it are left out.",))
# Whether the reader has a namespace.
HasNamespace = Callable[[str], bool]


class _Hidden(NamedTuple):
    """Objects of one kind in one list."""

    kind: str
    number: int
    is_first: bool

    @property
    def words(self) -> str:
        # A custom kind's group can be a team's own.
        kind = self.kind.partition(".")[0]
        if self.number > 1:
            return f"{self.number} {'other namespaces' if kind == 'Namespace' else f'{kind}s in other namespaces'}"
        article = "an" if kind[:1] in "AEIOU" else "a"
        words = "another namespace" if kind == "Namespace" else f"{article} {kind} in another namespace"
        return "A" + words[1:] if self.is_first else words


def scoped_texts(texts: Texts, has_namespace: HasNamespace, title: str) -> Texts:
    """`title` stands in for a summary of which nothing may be shown."""
    summary = scoped(texts.summary, has_namespace) or Text((title,))
    # Two lines may differ only in what is left out.
    evidence = dict.fromkeys(scoped(line, has_namespace) for line in texts.evidence)
    theirs = texts.remedy if has_namespace(PLATFORM_TEAM) else _without_changes_to_nodes(texts.remedy)
    # The step before a command often introduces it, and would otherwise seem to introduce the next.
    steps = [scoped(step, has_namespace) or (_OTHERS_COMMAND if step.is_command else NOTHING) for step in theirs]
    remedy = [step for step, _ in groupby(steps)] if set(steps) - {NOTHING, _OTHERS_COMMAND} else []
    return Texts(summary, list(filter(None, evidence)), list(filter(None, remedy)))


def _without_changes_to_nodes(remedy: Sequence[Text]) -> Sequence[Text]:
    """Each goes with the step that leads up to it."""
    kept: list[Text] = []
    for step in remedy:
        match step.parts:
            case [Command() as command] if command.namespace == PLATFORM_TEAM:
                kept = kept[:-1] if kept and kept[-1].plain.endswith(":") else kept
            case _:
                kept.append(step)
    return remedy if len(kept) == len(remedy) else [_PLATFORMS_NODE, *kept]


def scoped(text: Text, has_namespace: HasNamespace) -> Text:
    """Empty if it is only a command or a quote, and that is left out."""
    parts: list[Part | _Hidden] = []
    for part in text.parts:
        if isinstance(part, Name) and not may_name(namespace_of(part.ref), has_namespace):
            _add_hidden(part.ref.kind, parts)
        elif isinstance(part, Quote | Command) and part.namespace and not has_namespace(part.namespace):
            parts.append(LEFT_OUT)
        else:
            parts.append(part)
    return NOTHING if parts == [LEFT_OUT] else Text(tuple(p.words if isinstance(p, _Hidden) else p for p in parts))


def _add_hidden(kind: str, parts: list[Part | _Hidden]) -> None:
    """If `parts` end in a list of names that already hides some of that kind, it is counted with those."""
    for place in range(len(parts) - 2, -1, -2):
        before = parts[place]
        if parts[place + 1] != ", " or not isinstance(before, Name | _Hidden):
            break
        if isinstance(before, _Hidden) and before.kind == kind:
            parts[place] = before._replace(number=before.number + 1)
            parts.pop()
            return
    parts.append(_Hidden(kind, 1, is_first=not parts or str(parts[-1]).endswith(". ")))


def may_name(namespace: str, has_namespace: HasNamespace) -> bool:
    return not namespace or namespace in SYSTEM_NAMESPACES or has_namespace(namespace)
