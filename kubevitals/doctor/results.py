"""What a check gives, and how checks run side by side."""

import threading
import time
from collections.abc import Callable, Mapping
from typing import Literal, NamedTuple

Outcome = Literal["ok", "skipped", "warning", "failed"]


class Result(NamedTuple):
    outcome: Outcome
    text: str
    mend: str = ""


Check = Callable[[], list[Result]]


def ok(text: str) -> Result:
    return Result("ok", text)


def skipped(why: str) -> Result:
    return Result("skipped", why)


def warning(text: str, mend: str) -> Result:
    return Result("warning", text, mend)


def failed(text: str, mend: str) -> Result:
    return Result("failed", text, mend)


def side_by_side(checks: Mapping[str, Check], seconds: float) -> dict[str, list[Result]]:
    """On daemon threads: an executor would keep the process waiting for a check that hangs."""
    results: dict[str, list[Result]] = {}

    def run(name: str) -> None:
        try:
            results[name] = checks[name]()
        except Exception as error:
            # Only its type, since the text of an error that we did not foresee may hold a credential.
            text = f"The check itself stopped with {type(error).__name__}."
            results[name] = [failed(text, "Mend the other failures first. If this stays, report it as a bug.")]

    threads = [threading.Thread(target=run, args=[name], daemon=True) for name in checks]
    deadline = time.monotonic() + seconds
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(max(0, deadline - time.monotonic()))
    late = failed(f"No answer in {seconds:g} s.", "Look for a firewall or a stalled server, or raise --timeout.")
    return {name: results.get(name, [late]) for name in checks}
