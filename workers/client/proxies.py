"""Which proxy leads to an API server, by Go's rules, so that we go the way that kubectl goes."""

import re
from collections.abc import Mapping
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from urllib.parse import urlsplit

_Address = IPv4Address | IPv6Address
_HOST_AND_PORT = re.compile(r"\[(.*)\]:(\d*)|([^:]*):(\d*)")
_DEFAULT_PORTS = {"http": 80, "https": 443}


def proxy_from_environment(server: str, environment: Mapping[str, str]) -> str:
    """Its URL, or empty for a direct connection."""

    def variable(name: str) -> str:
        return environment.get(name.upper()) or environment.get(name, "")

    url = urlsplit(server)
    host, port = url.hostname or "", str(url.port or _DEFAULT_PORTS[url.scheme])
    address = _address_of(host)
    proxy = variable(f"{url.scheme}_proxy")
    if not proxy or host == "localhost" or (address and address.is_loopback):
        return ""
    if any(_exempts(entry.strip(), host, address, port) for entry in variable("no_proxy").lower().split(",")):
        return ""
    return proxy if "://" in proxy else f"http://{proxy}"


def _exempts(entry: str, host: str, address: _Address | None, port: str) -> bool:
    """Whether one entry of NO_PROXY covers the server. Names are never resolved."""
    if entry == "*":
        return True
    if "/" in entry:
        with suppress(ValueError):
            return address is not None and address in ip_network(entry, strict=False)
    if parts := _HOST_AND_PORT.fullmatch(entry):
        entry, only_port = parts[1] or parts[3] or "", parts[2] or parts[4]
        if only_port and only_port != port:
            return False
    if address:
        return address == _address_of(entry)
    if entry.startswith((".", "*.")):
        return host.endswith(entry.removeprefix("*"))
    return bool(entry) and f".{host}".endswith(f".{entry}")


def _address_of(host: str) -> _Address | None:
    try:
        address = ip_address(host)
    except ValueError:
        return None
    return (address.ipv4_mapped if isinstance(address, IPv6Address) else None) or address
