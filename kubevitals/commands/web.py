"""`kubevitals web`: gunicorn."""

import logging
import os
from argparse import SUPPRESS, ArgumentParser, Namespace
from importlib import import_module
from typing import Any

from django.conf import settings
from django.core.wsgi import get_wsgi_application
from gunicorn.app.base import BaseApplication

from kubevitals.commands.service_options import add_port_option, listen
from kubevitals.conf.base_url import LOOPBACK_HOSTS
from kubevitals.conf.log_format import MaskingFormatter
from kubevitals.runtime.installation import link_command, record_address
from kubevitals.runtime.startup import start_django

logger = logging.getLogger(__name__)

SHORTEST_SECRET_KEY = 32
CONNECTION_SECONDS = 300


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--host", default="127.0.0.1", help="the address to listen on (default: %(default)s)")
    add_port_option(parser)
    parser.add_argument("--processes", type=int, default=2, help="default: %(default)s")
    # A listening socket that `kubevitals run` passes down.
    parser.add_argument("--fd", type=int, help=SUPPRESS)


def run(arguments: Namespace) -> int:
    is_local = arguments.host in LOOPBACK_HOSTS
    if is_local and arguments.port and not os.environ.get("KUBEVITALS_BASE_URL"):
        os.environ["KUBEVITALS_BASE_URL"] = f"http://{arguments.host}:{arguments.port}"
    start_django()
    if is_local and not settings.PUBLIC_ADDRESS.may_be_proxied:
        settings.LINK_COMMAND = link_command()
    if len(settings.SECRET_KEY) < SHORTEST_SECRET_KEY:
        logger.warning("SECRET_KEY is short enough to guess. Beyond a trial, use `openssl rand -hex 32`.")
    # A new connection costs PostgreSQL as much as a page's queries. Workers have too many threads to keep theirs.
    settings.DATABASES["default"]["CONN_MAX_AGE"] = CONNECTION_SECONDS
    descriptor = arguments.fd if arguments.fd is not None else listen(arguments.host, arguments.port).detach()
    record_address()
    WebServer(bind=f"fd://{descriptor}", workers=max(1, arguments.processes)).run()
    return 0


class WebServer(BaseApplication):  # type: ignore[misc]
    def __init__(self, **options: object) -> None:
        self.options = {
            "worker_class": "gthread",
            "threads": 4,
            "preload_app": True,
            "graceful_timeout": 3,
            "loglevel": "warning",
            "control_socket_disable": True,
            "on_starting": _mask_log,
            "post_worker_init": _start_watchdog,
            **options,
        }
        super().__init__()

    def load_config(self) -> None:
        for name, value in self.options.items():
            self.cfg.set(name, value)

    def load(self) -> Any:
        application = get_wsgi_application()
        # Imports every page before the processes fork, or each one's first visitor would wait for that.
        import_module(settings.ROOT_URLCONF)
        return application


def _mask_log(_server: object) -> None:
    """gunicorn has a log of its own, where it quotes the requests that it can't serve."""
    for handler in logging.getLogger("gunicorn.error").handlers:
        handler.setFormatter(MaskingFormatter())


def _start_watchdog(_worker: object) -> None:
    from alerts.liveness.watchdog import start_watchdog

    start_watchdog()
