"""Which clusters to watch: those named by flags, else those in `kubevitals.yaml`, else the current context."""

import logging
import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass

from health.errors import InputError
from store.config import ClusterConfig, Config
from workers.client.kubeconfig import Endpoint, in_cluster_endpoint, is_in_cluster, read_kubeconfig

# Commands hand their flags to child processes in these.
CONTEXTS_VARIABLE = "KUBEVITALS_CONTEXTS"
PINNED_CONTEXT_VARIABLE = "KUBEVITALS_PINNED_CONTEXT"
_NONE: Mapping[str, str] = {}


@dataclass(frozen=True, slots=True)
class Target:
    name: str
    context: str = ""
    kubeconfig: str = ""
    in_cluster: bool = False
    kubelet_stats: bool = False
    logs: bool = False
    # Empty for all.
    namespaces: tuple[str, ...] = ()

    def endpoint(self) -> Endpoint:
        return in_cluster_endpoint() if self.in_cluster else read_kubeconfig(self.kubeconfig).endpoint(self.context)


def watched_targets(
    config: Config, in_use: Mapping[str, str], has_open_incident: Callable[[str], bool] = lambda name: False
) -> list[Target]:
    """`in_use` has the context that each watched cluster was polled through.

    A listed cluster that names no context keeps that one. With no list, see `_main_target`. An earlier cluster is
    then watched as well while it has an open incident, since dropping it would resolve its pages.
    """
    if contexts := os.environ.get(CONTEXTS_VARIABLE):
        return list(dict.fromkeys(target_for(context, config, in_use=in_use) for context in contexts.splitlines()))
    if config.clusters:
        return [_configured(entry, in_use) for entry in config.clusters]
    earlier = [name for name, used in in_use.items() if name == used and name in read_kubeconfig().contexts]
    main = _main_target(config, earlier)
    return [main, *(Target(name, name) for name in earlier if name != main.name and has_open_incident(name))]


def pin_current_context(config: Config) -> Target | None:
    """For `run`, which watches the current context whatever was watched before. None if the clusters are listed."""
    return None if os.environ.get(CONTEXTS_VARIABLE) or config.clusters else _main_target(config, [])


def _main_target(config: Config, earlier: list[str]) -> Target:
    """The `earlier` context if there is just one, else the current one. This process and its children keep it."""
    context = os.environ.get(PINNED_CONTEXT_VARIABLE) or (earlier[0] if len(earlier) == 1 else "")
    target = target_for(context, config)
    os.environ[PINNED_CONTEXT_VARIABLE] = target.context
    return target


def has_anything_to_watch(config: Config) -> bool:
    named = os.environ.get(CONTEXTS_VARIABLE) or os.environ.get("KUBECONFIG") or config.clusters
    return bool(named or read_kubeconfig().contexts or is_in_cluster())


def target_for(context: str, config: Config, kubeconfig: str = "", in_use: Mapping[str, str] = _NONE) -> Target:
    """The current context if `context` is empty. Takes the name and options that the configuration gives it."""
    if not context:
        if is_in_cluster() and not read_kubeconfig(kubeconfig).contexts:
            configured = (_configured(entry, in_use) for entry in config.clusters if entry.in_cluster)
            return next(configured, Target("in-cluster", in_cluster=True))
        context = read_kubeconfig(kubeconfig).default_context()
    for target in (_configured(entry, in_use) for entry in config.clusters):
        if context in (target.context, target.name) and kubeconfig in ("", target.kubeconfig):
            return target
    return Target(context, context, kubeconfig)


def check_targets(
    config: Config, in_use: Mapping[str, str], has_open_incident: Callable[[str], bool] = lambda name: False
) -> list[Target]:
    """At start-up: raises `InputError` if no cluster has a usable kubeconfig and context. It calls none of them.

    One that is wrong must not stop the watch on the others. Its polls report it.
    """
    targets = watched_targets(config, in_use, has_open_incident)
    errors = {}
    for target in targets:
        try:
            target.endpoint()
        except InputError as error:
            errors[target] = error
    if errors.keys() == set(targets):
        raise errors[targets[0]]
    for target, wrong in errors.items():
        logging.getLogger(__name__).warning("%s can't be watched until this is mended: %s", target.name, wrong)
    return targets


def _configured(entry: ClusterConfig, in_use: Mapping[str, str]) -> Target:
    context = entry.context or ("" if entry.in_cluster else entry.name)
    if entry.kubeconfig and not entry.context:
        # If the file is broken, the poll says so.
        with suppress(InputError):
            kubeconfig = read_kubeconfig(entry.kubeconfig)
            known = (name for name in (entry.name, in_use.get(entry.name)) if name and name in kubeconfig.contexts)
            context = next(known, "") or kubeconfig.default_context()
    return Target(
        entry.name, context, entry.kubeconfig, entry.in_cluster, entry.kubelet_stats, entry.logs, entry.watch_namespaces
    )
