"""`REDIS_URL`, with its TLS options spelled out: left to itself, Celery checks no certificate."""

import os
from urllib.parse import parse_qsl, urlencode

from health.errors import InputError
from kubevitals.conf.environment import url_variable


def redis_url() -> str:
    url = url_variable("REDIS_URL", "redis", "rediss", example="redis://host:6379/0")
    if url is None or url.scheme == "redis":
        return os.environ.get("REDIS_URL", "")
    options = dict(parse_qsl(url.query))
    # Celery also takes `CERT_NONE`, and reads any word that it doesn't know as that.
    options["ssl_cert_reqs"] = options.get("ssl_cert_reqs", "required").lower().removeprefix("cert_")
    if options["ssl_cert_reqs"] not in ("required", "optional", "none"):
        raise InputError("REDIS_URL: ssl_cert_reqs is `required`, or `none` to accept any certificate")
    if options["ssl_cert_reqs"] != "none":
        options.setdefault("ssl_check_hostname", "true")
    return url._replace(query=urlencode(options)).geturl()
