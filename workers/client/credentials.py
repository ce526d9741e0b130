"""Settle which of a kubeconfig user's credentials count and for how long, where the `kubernetes` package is wrong."""

import base64
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime

import msgspec

from health.objects.meta import Fields, Time
from workers.client.errors import ClusterError
from workers.client.exec_plugin import plugin_name, run_plugin
from workers.client.kubeconfig import Endpoint, Entry

EXEC_TIMEOUT_SECONDS = 30
TOKEN_FILE_SECONDS = 60
RENEW_EARLY_SECONDS = 60
# kubectl runs no plugin for a user who has one of these.
_INSTEAD_OF_A_PLUGIN = {"token", "username", "client-certificate", "client-certificate-data"}


@dataclass(frozen=True, slots=True)
class Credentials:
    # A kubeconfig user with no plugin or auth-provider left in it.
    user: Entry = field(repr=False)
    # On the monotonic clock.
    renew_at: float = float("inf")


class ExecStatus(Fields, frozen=True):
    token: str = ""
    client_certificate_data: str = ""
    client_key_data: str = ""
    expiration_timestamp: Time | None = None


class ExecCredential(Fields, frozen=True):
    status: ExecStatus


def obtain_credentials(endpoint: Endpoint, *, attended: bool = False) -> Credentials:
    user = dict(endpoint.user)
    plugin = user.pop("exec", None)
    if user.keys().isdisjoint({"client-certificate", "client-certificate-data"}):
        # kubectl doesn't look at a key that has no certificate, so its file may be long gone.
        user.pop("client-key", None)
    if provider := user.pop("auth-provider", None):
        user["token"] = _saved_token(provider)
    if "tokenFile" in user:
        # As in kubectl, the file wins and is read again. The package would prefer the token, and read the file once.
        user.pop("token", None)
        return Credentials(user, time.monotonic() + TOKEN_FILE_SECONDS)
    if not plugin or not _INSTEAD_OF_A_PLUGIN.isdisjoint(user):
        return Credentials(user)
    output = run_plugin(plugin, endpoint.cluster, EXEC_TIMEOUT_SECONDS, attended=attended)
    try:
        status = msgspec.json.decode(output, type=ExecCredential).status
    except ValueError:
        raise ClusterError("unauthorized", f"{plugin_name(plugin)} printed no ExecCredential.") from None
    if status.token:
        user["token"] = status.token
    if status.client_certificate_data:
        user["client-certificate-data"] = base64.b64encode(status.client_certificate_data.encode()).decode()
        user["client-key-data"] = base64.b64encode(status.client_key_data.encode()).decode()
    if status.expiration_timestamp is None:
        return Credentials(user)
    life = (status.expiration_timestamp - datetime.now(UTC)).total_seconds()
    return Credentials(user, time.monotonic() + max(life - RENEW_EARLY_SECONDS, life / 2))


def _saved_token(provider: Entry) -> str:
    """The package would refresh it with no timeout and without saving it, which can spend kubectl's refresh token."""
    saved = provider.get("config") if isinstance(provider, dict) else None
    token = (saved.get("id-token") or saved.get("access-token")) if isinstance(saved, dict) else None
    if not token:
        raise ClusterError("unauthorized", "The kubeconfig's auth-provider holds no token. Use an exec plugin instead.")
    return str(token)
