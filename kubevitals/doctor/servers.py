"""Check the broker and the mail server."""

from contextlib import suppress

import redis
from django.conf import settings
from django.core.mail import get_connection

from alerts.channels import smtp
from alerts.channels.eml_files import mail_folder
from alerts.channels.mail_faults import mail_fault
from kubevitals.doctor.results import Result, failed, ok, warning
from kubevitals.runtime.redis_check import HOW_TO_TRUST, UntrustedRedisError, ping_redis, tls_option
from store.config import Config

REDIS_SECONDS = 5


def check_broker() -> list[Result]:
    if not settings.REDIS_URL:
        return [ok("Tasks go through the data folder, so all processes must share it.")]
    try:
        ping_redis(REDIS_SECONDS)
    except UntrustedRedisError as error:
        return [failed(str(error), HOW_TO_TRUST)]
    except redis.AuthenticationError:
        return [failed("Redis refused the login.", "Give its password in REDIS_URL: redis://:PASSWORD@host:6379/0")]
    except (redis.RedisError, ValueError) as error:
        return [failed(f"Redis can't be used: {error}", "Start Redis, or correct the host and port in REDIS_URL.")]
    if tls_option("ssl_cert_reqs") == "none":
        mend = "In REDIS_URL, remove ssl_cert_reqs=none. For a private authority, give ssl_ca_certs=/path/to/ca.pem."
        return [warning("Redis answers, but its certificate is not checked.", mend)]
    return [ok("Redis answers.")]


def check_mail(config: Config) -> list[Result]:
    results = [_mail_server()]
    if not settings.ALERT_TO and not config.alerts.routes:
        results.append(
            warning("Nobody gets the alarms.", "Set KUBEVITALS_ALERT_TO, or add a route to kubevitals.yaml.")
        )
    return results


def _mail_server() -> Result:
    if folder := mail_folder():
        return warning(f"Mail is only written to {folder}.", "To have it sent, set EMAIL_URL, such as smtp://host:25.")
    server, connection = smtp.mail_server(), get_connection()
    try:
        connection.open()
    except (OSError, UnicodeError) as error:
        return failed(*(f"{sentence}." for sentence in mail_fault(error)))
    finally:
        with suppress(OSError):
            connection.close()
    if settings.EMAIL_HOST_USER and isinstance(connection, smtp.CleartextBackend):
        return warning(f"{server} takes the login, which is sent unencrypted.", "Remove ?starttls=off from EMAIL_URL.")
    login = " and takes the login" if settings.EMAIL_HOST_USER else ""
    return ok(f"{server} answers{login}. Nothing was sent.")
