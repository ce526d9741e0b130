"""Django's mail settings, from the environment. An error never shows `EMAIL_URL`, which may hold a password."""

import os
from email.utils import formataddr, parseaddr
from urllib.parse import parse_qsl, unquote

from health.errors import InputError
from kubevitals.conf.environment import url_variable
from store.config.route_checks import check_address

DEFAULT_PORTS = {"smtp": 25, "smtp+tls": 587, "smtp+ssl": 465, "smtps": 465}
EXAMPLE = "smtp://host:25, smtp+tls://user:password@host:587 (STARTTLS) or smtps://user:password@host:465"


def mail_settings() -> dict[str, object]:
    common: dict[str, object] = {"DEFAULT_FROM_EMAIL": _sender()}
    url = url_variable("EMAIL_URL", *DEFAULT_PORTS, example=EXAMPLE)
    if url is None:
        return common | {"EMAIL_BACKEND": "alerts.channels.eml_files.EmlBackend"}
    if not url.hostname or url.path.strip("/") or url.fragment:
        raise InputError(f"EMAIL_URL is not a URL like {EXAMPLE}. Percent-encode any / ? # or @ in the password")
    user, password = unquote(url.username or ""), unquote(url.password or "")
    if bool(user) != bool(password) or not (user + password).isascii():
        raise InputError("EMAIL_URL: a login needs both a user and a password, in ASCII")
    options = dict(parse_qsl(url.query, keep_blank_values=True))
    seconds, starttls = options.pop("timeout", "15"), options.pop("starttls", None)
    is_starttls_valid = starttls is None or (starttls, url.scheme) == ("off", "smtp")
    if options or seconds not in map(str, range(1, 601)) or not is_starttls_valid:
        raise InputError("EMAIL_URL takes two options: ?timeout=SECONDS, from 1 to 600, and for smtp:// ?starttls=off")
    return common | {
        "EMAIL_BACKEND": f"alerts.channels.smtp.{'CleartextBackend' if starttls else 'EmailBackend'}",
        "EMAIL_HOST": url.hostname,
        "EMAIL_PORT": url.port or DEFAULT_PORTS[url.scheme],
        "EMAIL_HOST_USER": user,
        "EMAIL_HOST_PASSWORD": password,
        "EMAIL_USE_TLS": url.scheme == "smtp+tls",
        "EMAIL_USE_SSL": url.scheme in ("smtp+ssl", "smtps"),
        "EMAIL_TIMEOUT": int(seconds),
    }


def _sender() -> str:
    given = os.environ.get("KUBEVITALS_MAIL_FROM") or "kubevitals@localhost"
    name, address = parseaddr(given)
    try:
        check_address(address if given.isprintable() else "")
    except ValueError as error:
        raise InputError(f"KUBEVITALS_MAIL_FROM: {given!r} is not a mail address") from error
    return formataddr((name or "kubevitals", address))
