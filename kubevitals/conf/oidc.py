"""The OpenID Connect provider, from the environment."""

import os
from typing import Any

import msgspec

from health.errors import InputError
from kubevitals.conf.base_url import is_loopback
from kubevitals.conf.environment import url_variable
from store.accounts.groups import GroupGrant, RoleName

GROUPS_EXAMPLE = '{"sre": "admin", "shop": {"role": "operator", "clusters": ["prod"]}}'


def oidc_settings() -> dict[str, Any]:
    """Empty if there is no provider."""
    if not any(name.startswith("KUBEVITALS_OIDC_") and value for name, value in os.environ.items()):
        return {}
    issuer = _required("KUBEVITALS_OIDC_ISSUER")
    url = url_variable("KUBEVITALS_OIDC_ISSUER", "https", "http", example="https://id.example.com/realms/main")
    if url and url.scheme == "http" and not is_loopback(issuer):
        raise InputError("KUBEVITALS_OIDC_ISSUER must use https, unless it is on loopback")
    scopes = (os.environ.get("KUBEVITALS_OIDC_SCOPES") or "profile email").replace(",", " ").split()
    client_id, groups = _required("KUBEVITALS_OIDC_CLIENT_ID"), _groups()
    return {
        "issuer": issuer,
        "client_id": client_id,
        "client_secret": os.environ.get("KUBEVITALS_OIDC_CLIENT_SECRET") or None,
        "scope": " ".join(dict.fromkeys(["openid", *scopes])),
        "groups_claim": os.environ.get("KUBEVITALS_OIDC_GROUPS_CLAIM") or "groups",
        "groups": groups,
    }


def _groups() -> dict[str, GroupGrant]:
    try:
        groups = msgspec.json.decode(_required("KUBEVITALS_OIDC_GROUPS"), type=dict[str, RoleName | GroupGrant])
    except msgspec.DecodeError as error:
        raise InputError(f"KUBEVITALS_OIDC_GROUPS is not like {GROUPS_EXAMPLE}: {error}") from error
    grants = {group: GroupGrant(grant) if isinstance(grant, str) else grant for group, grant in groups.items()}
    try:
        for group, grant in grants.items():
            grant.check(group)
    except InputError as error:
        raise InputError(f"KUBEVITALS_OIDC_GROUPS: {error}") from error
    return grants


def _required(name: str) -> str:
    if value := os.environ.get(name):
        return value
    raise InputError(f"{name} is not set, and OIDC sign-in needs it")
