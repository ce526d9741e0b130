"""Sockets and headers for an `Access`, as Go's client makes them.

The `kubernetes` package's own pool has no proxy login, other rules for NO_PROXY, and refuses older clusters'
certificates from Python 3.13 on. It can't impersonate either.
"""

import os
import ssl
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import quote, unquote, urlsplit

import urllib3
from urllib3.contrib.socks import SOCKSProxyManager
from urllib3.util import create_urllib3_context, parse_url

from workers.client.access import Access, errors_explained
from workers.client.errors import ClusterError
from workers.client.kubeconfig import Entry
from workers.client.proxies import proxy_from_environment


class Sockets:
    def __init__(self, access: Access, size: int) -> None:
        self._server = access.server
        self._manager = _open_pool(access, size)
        self._direct: tuple[urllib3.HTTPConnectionPool, str] | None = None

    def get(self, target: str, headers: urllib3.HTTPHeaderDict, timeout: urllib3.Timeout) -> urllib3.BaseHTTPResponse:
        """`target` is a path with its query. The body is left unread, and no redirect is followed."""
        options: dict[str, Any] = {"timeout": timeout, "retries": False, "redirect": False, "preload_content": False}
        if self._manager.proxy:
            return self._manager.urlopen("GET", self._server + target, headers=headers, **options)
        # The manager would parse the URL and look this pool up each time, which is a third of a request's cost.
        pool, prefix = self._direct = self._direct or (
            self._manager.connection_from_url(self._server),
            parse_url(self._server).path or "",
        )
        return pool.urlopen("GET", prefix + target, headers=headers, assert_same_host=False, **options)

    def close(self) -> None:
        self._direct = None
        self._manager.clear()


def _open_pool(access: Access, size: int) -> urllib3.PoolManager:
    """As with kubectl, a cluster's own proxy is used whatever the environment says."""
    tls = _tls_context(access)
    options: dict[str, Any] = {"maxsize": size, "ssl_context": tls, "cert_reqs": tls.verify_mode}
    if access.server_name:
        options["server_hostname"] = access.server_name
    try:
        proxy = access.proxy or proxy_from_environment(access.server, os.environ)
        return _pool_through(proxy, options) if proxy else urllib3.PoolManager(**options)
    except ValueError:
        # Its message would quote the proxy's password.
        problem = "The URL of the server or its proxy is not valid. A proxy's starts with http, https or socks5."
        raise ClusterError("unreachable", problem) from None


def _pool_through(proxy: str, options: dict[str, Any]) -> urllib3.PoolManager:
    url = urlsplit(proxy)
    address, user, password = url.netloc.rpartition("@")[2], unquote(url.username or ""), unquote(url.password or "")
    if url.scheme.startswith("socks"):
        # Go leaves it to the proxy to resolve the server's name, which may be known only behind it.
        scheme = "socks5h" if url.scheme == "socks5" else url.scheme
        return SOCKSProxyManager(f"{scheme}://{address}", user or None, password or None, **options)
    login = urllib3.make_headers(proxy_basic_auth=f"{user}:{password}") if user else None
    return urllib3.ProxyManager(
        f"{url.scheme}://{address}", proxy_headers=login, proxy_ssl_context=options["ssl_context"], **options
    )


def _tls_context(access: Access) -> ssl.SSLContext:
    context = create_urllib3_context(cert_reqs=ssl.CERT_NONE if access.is_insecure else ssl.CERT_REQUIRED)
    # Python 3.13 turns the strict flag on, and older EKS and GKE certificates lack extensions that it demands.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    # Go trusts the kubeconfig's authority even if it is an intermediate one.
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    if not access.server.startswith("https:"):
        return context
    with errors_explained():
        if access.is_insecure:
            urllib3.disable_warnings(urllib3.exceptions.InsecureRequestWarning)
        elif access.authority:
            context.load_verify_locations(cadata=access.authority.decode("ascii", "ignore"))
        else:
            context.load_default_certs()
        if access.certificate:
            # Python reads these only from a file.
            with TemporaryDirectory() as folder:
                Path(folder, "client.pem").write_bytes(access.certificate + b"\n" + access.key)
                # With no password given, OpenSSL would ask for one on the terminal.
                context.load_cert_chain(Path(folder, "client.pem"), password="")
    return context


def impersonation_headers(user: Entry) -> list[tuple[str, str]]:
    if not user.get("as"):
        return []
    fields = {"User": user["as"], "Uid": user.get("as-uid"), "Group": user.get("as-groups")}
    extra = user.get("as-user-extra") or {}
    if not isinstance(extra, dict):
        raise ClusterError("unauthorized", "The kubeconfig's as-user-extra must map each key to a list.")
    fields |= {f"Extra-{quote(str(key), safe='')}": values for key, values in extra.items()}
    return [
        # The server reads UTF-8, and http.client writes Latin-1.
        (f"Impersonate-{name}", str(value).encode().decode("latin-1"))
        for name, values in fields.items()
        for value in (values if isinstance(values, list) else [values])
        if value is not None
    ]
