"""Find a context's server and user in the kubeconfig files, which the `kubernetes` package reads and merges.

The package is imported where it is used, since the web server and a plain `check` load this module but don't need it.
"""

import os
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

import yaml

from health.errors import InputError
from health.util.text import some_of

DEFAULT_PATH = "~/.kube/config"
PATH_KEYS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")

Entry = dict[str, Any]


@dataclass(frozen=True)
class Endpoint:
    """A context's `cluster` and `user` entries, with absolute paths. A pod's service account has neither."""

    cluster: Entry = field(default_factory=dict)
    user: Entry = field(default_factory=dict, repr=False)
    in_cluster: bool = False
    # See `workers.plain_kubeconfig`.
    is_plain: bool = False


@dataclass
class Kubeconfig:
    source: str
    current_context: str
    contexts: dict[str, Entry]
    clusters: dict[str, Entry]
    users: dict[str, Entry] = field(repr=False)

    def default_context(self) -> str:
        if not self.contexts:
            raise InputError(f"no kubeconfig with a context at {self.source}; name one with --kubeconfig")
        if not self.current_context:
            raise InputError(f"{self.source} has no current context; give --context, one of {some_of(self.contexts)}")
        return self.current_context

    def endpoint(self, name: str) -> Endpoint:
        if name not in self.contexts:
            raise InputError(f"no context {name!r} in {self.source}; it has {some_of(self.contexts) or 'none'}")
        cluster_name, user_name = (str(self.contexts[name].get(key) or "") for key in ("cluster", "user"))
        cluster = self.clusters.get(cluster_name, {})
        if not str(cluster.get("server")).startswith(("https://", "http://")):
            raise InputError(f"{self.source}: cluster {cluster_name!r} of context {name!r} has no http(s) server URL")
        return Endpoint(cluster, self.users.get(user_name, {}))


def read_kubeconfig(path: str = "") -> Kubeconfig:
    source, files = find_files(path)
    return _merged(source, tuple((file, file.stat().st_mtime_ns) for file in files))


def find_files(path: str) -> tuple[str, list[Path]]:
    """`path`, else KUBECONFIG, else the default file, and which of the files named there exist."""
    named = path or os.environ.get("KUBECONFIG", "")
    paths = [Path(part).expanduser().absolute() for part in (named or DEFAULT_PATH).split(os.pathsep) if part]
    present = [path for path in paths if os.access(path, os.F_OK)]
    if named and not present:
        raise InputError(f"kubeconfig {named} does not exist")
    return named or DEFAULT_PATH, present


def is_in_cluster() -> bool:
    from kubernetes.config import incluster_config as pod

    return bool(os.environ.get(pod.SERVICE_HOST_ENV_NAME)) and Path(pod.SERVICE_TOKEN_FILENAME).exists()


def in_cluster_endpoint() -> Endpoint:
    if not is_in_cluster():
        raise InputError("in-cluster credentials were asked for, but this is no pod with a service account token")
    return Endpoint(in_cluster=True)


@lru_cache(maxsize=256)
def _merged(source: str, files: tuple[tuple[Path, int], ...]) -> Kubeconfig:
    from kubernetes.config import ConfigException
    from kubernetes.config.kube_config import KubeConfigMerger

    merger: Any = KubeConfigMerger("")
    entries: dict[str, dict[str, Entry]] = {"context": {}, "cluster": {}, "user": {}}
    # The package's own errors quote the file, which may hold a credential.
    for path, _modified in files:
        try:
            merger.load_config(path)
            if merger.config_files[path].get("kind", "Config") != "Config":
                raise InputError(f"{path} is not a kubeconfig")
            for kind, by_name in entries.items():
                for item in merger.config.value[f"{kind}s"]:
                    by_name[str(item["name"])] = with_absolute_paths(item.safe_get(kind) or {}, item.path.parent)
        except OSError as error:
            raise InputError(f"can't read kubeconfig {path}: {error.strerror}") from error
        except (yaml.YAMLError, RecursionError, ValueError) as error:
            line = f" at line {mark.line + 1}" if (mark := getattr(error, "problem_mark", None)) else ""
            raise InputError(f"kubeconfig {path} is not valid YAML{line}") from None
        except (ConfigException, AttributeError, KeyError, TypeError) as error:
            # kubectl passes over an empty file.
            if not str(error).endswith("file is empty"):
                problem = "its contexts, clusters and users must be lists of named entries"
                raise InputError(f"{path} is not a kubeconfig: {problem}") from None
    # The package takes the last file's current context, and kubectl the first's.
    current = next(filter(None, (each.get("current-context") for each in merger.config_files.values())), "")
    return Kubeconfig(source, str(current), entries["context"], entries["cluster"], entries["user"])


def with_absolute_paths(entry: Entry, folder: Path) -> Entry:
    """The package would look for a user's certificate and plugin beside the cluster's file, not the user's."""
    entry = {key: value for key, value in entry.items() if value not in (None, "")}
    entry |= {key: str(folder / entry[key]) for key in PATH_KEYS if key in entry}
    if "exec" in entry and os.sep in entry["exec"].get("command", ""):
        entry["exec"] = entry["exec"] | {"command": str(folder / entry["exec"]["command"])}
    return entry
