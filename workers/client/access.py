"""What it takes to call one API server, as the `kubernetes` package loads it from a kubeconfig or a service account."""

import atexit
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from health.text.words import one_line
from workers.client.errors import ClusterError
from workers.client.kubeconfig import Endpoint, Entry

# The package shares its temporary files among threads, and each load here deletes its own.
_loading = threading.Lock()


@dataclass(frozen=True, slots=True, kw_only=True)
class Access:
    """Equal ones can share a connection."""

    server: str
    server_name: str = ""
    proxy: str = field(default="", repr=False)
    is_insecure: bool = False
    # PEM. With no authority, the system's are trusted.
    authority: bytes = b""
    certificate: bytes = b""
    key: bytes = field(default=b"", repr=False)
    # Gives the header's value for the next request, or nothing.
    authorization: Callable[[], str] = field(compare=False, repr=False)


def load_access(endpoint: Endpoint, user: Entry) -> Access:
    """`user` is the endpoint's after `obtain_credentials`, so the package runs no plugin and calls no provider."""
    from kubernetes import client, config

    # An empty proxy keeps it from choosing one from the environment, which it does by other rules than kubectl's.
    loaded: Any = client.Configuration(proxy="")

    def authorization() -> str:
        # This is also where the package reads a service account's rotated token.
        with errors_explained(config.ConfigException):
            return str(loaded.get_api_key_with_prefix("BearerToken") or "").strip()

    with _loading, _folder_for_keys() as folder, errors_explained(config.ConfigException):
        if endpoint.in_cluster:
            config.load_incluster_config(loaded)
        else:
            document = _one_context(endpoint.cluster, user)
            config.load_kube_config_from_dict(document, client_configuration=loaded, temp_file_path=folder)
        authority, certificate, key = (
            Path(path).read_bytes() if path else b"" for path in (loaded.ssl_ca_cert, loaded.cert_file, loaded.key_file)
        )
    return Access(
        server=loaded.host,
        server_name=str(loaded.tls_server_name or ""),
        proxy=str(loaded.proxy or ""),
        is_insecure=not loaded.verify_ssl,
        authority=authority,
        certificate=certificate,
        key=key,
        authorization=authorization,
    )


@contextmanager
def _folder_for_keys() -> Iterator[str]:
    """The package would keep every private key that it was given, on disk and in memory, until the process ends."""
    from kubernetes.config import kube_config

    package: Any = kube_config
    with TemporaryDirectory() as folder:
        try:
            yield folder
        finally:
            forget_keys = package._cleanup_temp_files  # noqa: SLF001 - the package has no public way to do it
            forget_keys()
            atexit.unregister(forget_keys)


@contextmanager
def errors_explained(other: type[Exception] = OSError) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, TypeError, other) as error:
        problem = f"The certificates or the token can't be used: {one_line(str(error), 200)}"
        raise ClusterError("unauthorized", problem) from error


def _one_context(cluster: Entry, user: Entry) -> Entry:
    # The package would take the text "false" as true.
    cluster = cluster | {"insecure-skip-tls-verify": cluster.get("insecure-skip-tls-verify") is True}
    return {
        "current-context": "only",
        "contexts": [{"name": "only", "context": {"cluster": "only", "user": "only"}}],
        "clusters": [{"name": "only", "cluster": cluster}],
        "users": [{"name": "only", "user": user}],
    }
