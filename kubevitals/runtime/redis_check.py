"""Try Redis, and tell a certificate that is not trusted from a server that is away."""

import ssl
from contextlib import suppress
from urllib.parse import parse_qsl, urlsplit

import redis
from django.conf import settings

from health.errors import InputError

HOW_TO_TRUST = (
    "Use the name on the certificate in REDIS_URL. For a private authority, add ?ssl_ca_certs=/path/to/ca.pem to it. "
    "To accept any certificate, which lets others on the network read the password, add ?ssl_cert_reqs=none instead."
)


class UntrustedRedisError(Exception):
    pass


def tls_option(name: str) -> str:
    url = urlsplit(settings.REDIS_URL)
    return dict(parse_qsl(url.query)).get(name, "") if url.scheme == "rediss" else ""


def ping_redis(seconds: float) -> None:
    if authority := tls_option("ssl_ca_certs"):
        try:
            ssl.create_default_context(cafile=authority)
        except OSError as error:
            raise UntrustedRedisError(f"No certificate can be read from {authority}: {error.strerror}.") from error
    try:
        with redis.Redis.from_url(settings.REDIS_URL, socket_timeout=seconds, socket_connect_timeout=seconds) as client:
            client.ping()
    except redis.ConnectionError as error:
        if isinstance(cause := error.__context__, ssl.SSLCertVerificationError):
            reason = cause.verify_message.rstrip(".")
            raise UntrustedRedisError(f"The certificate of Redis is not trusted: {reason}.") from error
        raise


def require_trusted_redis() -> None:
    """Celery would try again for ever. That suits a Redis that is away, but a certificate doesn't mend itself."""
    if not tls_option("ssl_cert_reqs"):
        return
    try:
        # Celery takes some options that this client doesn't.
        with suppress(redis.RedisError, TypeError, ValueError):
            ping_redis(seconds=5)
    except UntrustedRedisError as error:
        raise InputError(f"{error} {HOW_TO_TRUST}") from error
