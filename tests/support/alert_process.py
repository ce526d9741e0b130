"""A process for crash tests. Each line on its input is a job, which it does in a child of its own.

Importing Django takes a second, and forking does not.
"""

import json
import os
import signal
import sys
import time
from datetime import timedelta
from importlib import import_module

from django.db import Error, connection

from kubevitals.runtime.startup import start_django
from store import apps


def serve():
    start_django(migrate=True)
    import_module("tests.support.alerting")
    frozen = []
    for line in sys.stdin:
        children = [thaw(frozen.pop()) if "thaw" in job else os.fork() or do(**job) for job in json.loads(line)]
        print(json.dumps([outcome(pid, frozen) for pid in children]), flush=True)
    for pid in frozen:
        os.kill(pid, signal.SIGKILL)


def thaw(pid):
    os.kill(pid, signal.SIGCONT)
    return pid


def outcome(pid, frozen):
    status = os.waitpid(pid, os.WUNTRACED)[1]
    if os.WIFSTOPPED(status):
        frozen.append(pid)
        return "frozen"
    return os.waitstatus_to_exitcode(status)


def do(seconds, pods=None, role="worker", rounds=1, die_before=None, die_after=None, **faults):
    from alerts.cycle import run_cycle
    from alerts.liveness.watchdog import watch_once
    from tests.support.alerting import failing_pod
    from tests.support.builders import NOW, lease, node
    from tests.support.stored import store_poll

    if "frozen_after" in faults:
        apps.FROZEN_AFTER_SECONDS = import_module("alerts.locks").FROZEN_AFTER_SECONDS = faults["frozen_after"]
    now = NOW + timedelta(seconds=seconds)
    if pods is not None:
        store_poll(node(), lease(), *map(failing_pod, pods), at=now)
    if die_before or die_after:
        die_at(die_before or die_after, is_done_first=bool(die_after))
    if "freeze_after" in faults:
        die_at(faults["freeze_after"], is_done_first=True, how=signal.SIGSTOP)
    if "read_only" in faults:
        is_sqlite = connection.vendor == "sqlite"
        connection.cursor().execute("PRAGMA query_only = ON" if is_sqlite else "SET default_transaction_read_only = on")
    failures = 0
    for _ in range(rounds):
        try:
            (run_cycle if role == "worker" else watch_once)(lambda: now)
        except Error:
            failures += 1
        time.sleep(0.01)
    os._exit(failures)


def die_at(step, *, is_done_first, how=signal.SIGKILL):
    module, _, path = step.partition(":")
    *owners, name = path.split(".")
    owner = getattr(import_module(module), owners[0]) if owners else import_module(module)
    real = getattr(owner, name)

    def fatal(*arguments, **options):
        setattr(owner, name, real)
        result = real(*arguments, **options) if is_done_first else None
        os.kill(os.getpid(), how)
        return result

    setattr(owner, name, fatal)


if __name__ == "__main__":
    serve()
