"""Settings that load, but can never match or work."""

from collections.abc import Collection, Iterator
from difflib import get_close_matches
from fnmatch import fnmatchcase
from typing import NamedTuple

from health.text.words import one_line, some_of
from health.util import lazy_re as re
from store.config import Config
from store.config.route_checks import as_tuple
from store.config.routes import NO_MATCH, Match, Route
from store.config.secrets import unreadable_secrets

_NAMESPACE_GLOB = re.compile(r"(?:[a-z0-9*?-]|\[[^\]]+\])+")
_LABEL_GLOB = re.compile(r"(?:[\w./*?-]|\[[^\]]+\])*", re.ASCII)
_QUOTES = "\"'\u2018\u2019\u201c\u201d\u201e\u00ab\u00bb` \u00a0"


class ConfigWarning(NamedTuple):
    problem: str
    mend: str


def config_warnings(config: Config, clusters: Collection[str]) -> list[ConfigWarning]:
    """`clusters` are the names of those that are watched, if that is known."""
    warnings: list[ConfigWarning] = []
    for scope in (config, *config.clusters):
        for key in scope.namespaces:
            warnings += _of_namespaces_key(key)
    for route in config.alerts.routes:
        for match in (route.match, *route.exclusions):
            warnings += _of_match(f"route {route.name}", match, {*clusters, *(each.name for each in config.clusters)})
        if route.match in route.exclusions:
            warnings.append(ConfigWarning(f"Route {route.name} excludes all that it matches.", "Narrow its `exclude`."))
        warnings += _of_secrets(route)
    return warnings


def _of_namespaces_key(key: str) -> Iterator[ConfigWarning]:
    if "=" in key:
        for pair in key.split(","):
            for part in pair.split("=", 1):
                yield from _of_label("`namespaces`", part.strip())
    else:
        yield from _of_namespace("`namespaces`", key, in_a_route=False)


def _of_match(where: str, match: Match, clusters: Collection[str]) -> Iterator[ConfigWarning]:
    for pattern in as_tuple(match.namespace):
        yield from _of_namespace(where, pattern, in_a_route=True)
    for pattern in as_tuple(match.cluster) if clusters and match != NO_MATCH else ():
        if not any(fnmatchcase(name, pattern) for name in clusters):
            nearest = get_close_matches(pattern.strip(_QUOTES).lower(), clusters, n=1)
            mend = _meant("cluster", pattern, in_a_route=True) if set(pattern) & set(",!") else ""
            mend = mend or (f"Did you mean `{nearest[0]}`?" if nearest else f"The clusters are {some_of(clusters)}.")
            yield ConfigWarning(f"In {where}, no cluster matches `{one_line(pattern, 100)}`.", mend)
    for pattern in as_tuple(match.team):
        yield from _of_label(where, pattern)
    for key, value in (*match.labels.items(), *match.namespace_labels.items()):
        yield from (warning for part in (key, value) for warning in _of_label(where, part))


def _of_namespace(where: str, pattern: str, *, in_a_route: bool) -> Iterator[ConfigWarning]:
    if not _NAMESPACE_GLOB.fullmatch(pattern):
        problem = f"In {where}, no namespace can match `{one_line(pattern, 100)}`."
        yield ConfigWarning(problem, _meant("namespace", pattern.lower().replace("_", "-"), in_a_route=in_a_route))


def _of_label(where: str, text: str) -> Iterator[ConfigWarning]:
    if not _LABEL_GLOB.fullmatch(text):
        bare = text.strip(_QUOTES)
        mend = f"Did you mean `{bare}`?" if _LABEL_GLOB.fullmatch(bare) else "Give one value, with or without `*`."
        yield ConfigWarning(f"In {where}, no label can match `{one_line(text, 100)}`.", mend)


def _meant(key: str, pattern: str, *, in_a_route: bool) -> str:
    names = [
        name for part in re.split(r"[,|\s]+", pattern) if (name := part.strip(_QUOTES + "^$()").replace(".*", "*"))
    ]
    if any(name.startswith("!") for name in names):
        left_out = ", ".join(f'"{name[1:]}"' for name in names if name.startswith("!"))
        return (
            f"Write `exclude: {{{key}: [{left_out}]}}`." if in_a_route else "There is no `!`. List those that you mean."
        )
    if len(names) > 1:
        listed = ", ".join(f'"{name}"' for name in names)
        return f"Write a list: `{key}: [{listed}]`." if in_a_route else f"Give each an entry of its own: {listed}."
    return f'Did you mean `"{names[0] if names else "*"}"`, with plain quotes?'


def _of_secrets(route: Route) -> Iterator[ConfigWarning]:
    for recipient, settings in route.targets.items():
        for problem in unreadable_secrets(settings):
            yield ConfigWarning(
                f"Nothing can be sent to {recipient}: {problem}.", "Give it to the web server and the workers."
            )
