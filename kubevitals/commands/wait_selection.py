"""What `kubevitals wait` is to wait for: by name, by labels, or by manifests."""

import argparse
import platform
from collections.abc import Mapping

from health.errors import InputError
from health.objects.custom_kinds import is_custom
from health.objects.meta import Ref, Requirement
from health.objects.selectors import parse_selector
from health.objects.template import PodTemplate
from health.objects.typed_names import built_in_kind, typed_names
from health.releases.selection import RELEASED_KINDS, Selection
from health.text.words import some_of
from kubevitals.commands.source import namespace_name

_ONLY = "wait follows Deployments, StatefulSets, DaemonSets and Jobs"


def selection_in(arguments: argparse.Namespace, namespace: str) -> tuple[Selection, list[str]]:
    """With notes on what is left out."""
    names, selector, paths = arguments.names, arguments.selector, arguments.filename
    if selector is not None and not paths and not any("/" in word for word in names):
        kinds = [_released_kind(word) for words in names for word in words.split(",")] or RELEASED_KINDS
        return Selection([namespace], kinds, labels=_labels(selector), own_pod=platform.node()), []
    if bool(names) == bool(paths) or selector is not None:
        raise InputError("say what to wait for in one way: by name, as in deploy/web, or with -l, or with -f")
    if paths:
        return _in_manifests(paths, namespace)
    return _named({Ref(_released_kind(kind), namespace, name): None for kind, name in typed_names(names)}), []


def _named(templates: Mapping[Ref, PodTemplate | None]) -> Selection:
    namespaces = list(dict.fromkeys(ref.namespace for ref in templates))
    return Selection(namespaces, list(dict.fromkeys(ref.kind for ref in templates)), templates)


def _in_manifests(paths: list[str], namespace: str) -> tuple[Selection, list[str]]:
    from health.dumps.manifests import manifests_in

    workloads, others = {}, []
    for ref, template in manifests_in(paths):
        if template and template.spec.containers and is_custom(ref.kind):
            others.append(f"{ref.kind} {ref.name}")
        if ref.kind not in RELEASED_KINDS:
            continue
        if not ref.name:
            raise InputError(f"{some_of(paths)}: a {ref.kind} has no name. Give the one that the server made for it")
        try:
            workloads[ref._replace(namespace=namespace_name(ref.namespace or namespace))] = template
        except argparse.ArgumentTypeError as error:
            raise InputError(f"{some_of(paths)}: {error}") from None
    if not workloads:
        raise InputError(f"{some_of(paths)}: no workload in it; {_ONLY}")
    return _named(workloads), [f"{some_of(others)}: {_ONLY}"] if others else []


def _released_kind(word: str) -> str:
    kind = built_in_kind(word)
    if kind is None or kind not in RELEASED_KINDS:
        raise InputError(f"{_ONLY}, not {word!r}")
    return kind


def _labels(selector: str) -> list[Requirement]:
    try:
        labels = parse_selector(selector)
    except ValueError as error:
        raise InputError(f"-l: {error}") from None
    if not labels:
        raise InputError("-l is empty, as from a variable that is not set. It would take every workload")
    return labels
