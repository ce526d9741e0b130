"""`kubevitals run`: the web server, a worker and beat together."""

import os
from argparse import ArgumentParser, Namespace

from django.conf import settings
from django.db import connection
from django.utils import timezone

from health.text.words import some_of
from kubevitals.commands.service_options import add_cluster_options, add_port_option, apply_cluster_options, listen
from kubevitals.runtime.installation import link_command, record_address
from kubevitals.runtime.redis_check import require_trusted_redis
from kubevitals.runtime.startup import start_django
from kubevitals.runtime.supervisor import Child, supervise
from store.config.file import current_config
from workers.targets import check_targets, has_anything_to_watch, pin_current_context

HOST = "127.0.0.1"


def add_arguments(parser: ArgumentParser) -> None:
    add_cluster_options(parser)
    parser.add_argument("--host", default=HOST, help="the address to listen on (default: %(default)s)")
    add_port_option(parser)
    parser.add_argument("--demo", action="store_true", help="show recorded incidents instead of a cluster")


def run(arguments: Namespace) -> int:
    apply_cluster_options(arguments)
    config, host = current_config(), arguments.host
    is_demo = arguments.demo or not has_anything_to_watch(config)
    # Bound here, so that a port in use is a clear error, and requests wait while the web server restarts.
    with listen(host, arguments.port) as listener:
        address = f"http://{HOST}:{listener.getsockname()[1]}"
        os.environ["KUBEVITALS_BASE_URL"] = os.environ.get("KUBEVITALS_BASE_URL") or address
        os.environ["KUBEVITALS_DEMO"] = "1" if is_demo else "0"
        start_django(migrate=True)
        require_trusted_redis()
        record_address()
        _prepare(is_demo=is_demo, asked_for_demo=arguments.demo)
        connection.close()
        web = Child("web", "--host", host, "--fd", str(listener.fileno()), pass_fds=[listener.fileno()])
        supervise([web, Child("worker"), Child("beat")])
    return 0


def _prepare(*, is_demo: bool, asked_for_demo: bool) -> None:
    # These define models, which needs Django to be set up.
    from store.accounts.sign_in_links import create_sign_in_secret
    from store.polls.cluster_sync import contexts_in_use, sync_clusters
    from workers.demo.replay import replay_demo
    from workers.open_incidents import has_open_incident

    if not is_demo:
        config, earlier = current_config(), contexts_in_use()
        current = pin_current_context(config)
        targets = check_targets(config, earlier, has_open_incident)
        watched = sync_clusters({target.name: target.context for target in targets})
        print(f"Watching {some_of(watched)}.")
        if current and (kept := sorted(watched.keys() - {current.name})):
            print(
                f"The current context is {current.name}. Still watching {some_of(kept)} until the open incidents there "
                f"end. To stop now, use --context {current.name}."
            )
        if dropped := sorted(earlier.keys() - watched.keys()):
            print(
                f"Leaving {some_of(dropped)} to other workers, if any. A cluster that none has is removed. "
                "To keep one, name it with --context or in `clusters`."
            )
    else:
        replay_demo(timezone.now())
        why = "Demo" if asked_for_demo else "No kubeconfig found, so this is the demo"
        print(f"{why}: recorded incidents. No cluster is read and no mail is sent.")
    print(f"Data is in {settings.DATA_DIR}. Ctrl-C stops everything. Sign in with this one-time link:")
    print(f"\n    {settings.BASE_URL}/sign-in/{create_sign_in_secret()}/\n")
    print(f"For another link, run: {link_command()}", flush=True)
