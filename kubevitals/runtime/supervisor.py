"""Keep a few child processes running until told to stop."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Sequence

from kubevitals.runtime.import_path import own_command
from kubevitals.runtime.startup import SUPERVISED_VARIABLE

STOP_SECONDS = 5
# A child that keeps dying young is restarted ever more slowly, up to this.
LONGEST_DELAY_SECONDS = 15
HEALTHY_AFTER_SECONDS = 30


class Child:
    def __init__(self, *arguments: str, pass_fds: Sequence[int] = ()) -> None:
        self.arguments = arguments
        self.pass_fds = pass_fds
        self.process: subprocess.Popen[bytes] | None = None
        self._delay = 0.0
        self._start_at = 0.0

    def keep_running(self) -> None:
        now = time.monotonic()
        if self.process is None and now >= self._start_at:
            self._start_at = now
            self.process = subprocess.Popen(
                [*own_command(), *self.arguments],
                stdin=subprocess.PIPE,
                env=os.environ | {SUPERVISED_VARIABLE: "1"},
                pass_fds=self.pass_fds,
            )
        elif self.process is not None and (code := self.process.poll()) is not None:
            self.process.communicate()
            died_young = now - self._start_at < HEALTHY_AFTER_SECONDS
            self._delay = min(self._delay * 2 + 0.5, LONGEST_DELAY_SECONDS) if died_young else 0.5
            self.process, self._start_at = None, now + self._delay
            print(f"kubevitals: {self.arguments[0]} exited with {code}; restarting it", file=sys.stderr, flush=True)


def supervise(children: Sequence[Child]) -> None:
    stop_signals: list[int] = []
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda received, _: stop_signals.append(received))
    try:
        while not stop_signals:
            for child in children:
                child.keep_running()
            time.sleep(0.2)
    finally:
        _stop([child.process for child in children if child.process])


def _stop(processes: list["subprocess.Popen[bytes]"]) -> None:
    for process in processes:
        process.terminate()
    deadline = time.monotonic() + STOP_SECONDS
    for process in processes:
        try:
            process.wait(max(0, deadline - time.monotonic()))
        except subprocess.TimeoutExpired:
            # Safe at any moment: a poll or a mail that is cut short is simply done again.
            process.kill()
            process.wait()
