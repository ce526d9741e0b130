"""What all parts of a decision share: the settings, the time, and the rule for sending things together."""

from collections import defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cached_property
from typing import NamedTuple

from alerts.deciding.matching import Matchers
from alerts.deciding.routing import Router
from alerts.deciding.state import Board
from store.config import AlertSettings
from store.config.routes import Route
from store.our_clock import timer_start


@dataclass(frozen=True)
class Terms:
    now: datetime
    settings: AlertSettings
    routes: Sequence[Route]
    silences: Sequence[Matchers]
    poll_interval: timedelta
    # The recipients whose service keeps an incident open until it hears of its end, and those that take an
    # acknowledgement.
    keeping_state: Container[str] = ()
    acknowledging: Container[str] = ()
    # Why an alarm could not be delivered, by the Message-ID of each thread that it is in.
    undelivered: Mapping[str, str] = field(default_factory=dict)
    # The recipients that are no people, and keep track of each incident by its id.
    programs: Container[str] = ()

    @cached_property
    def router(self) -> Router:
        return Router(self.routes)

    @property
    def poll_slack(self) -> timedelta:
        """A poll that ran at most this long before a timer ends counts as confirming the state at its end."""
        return min(self.poll_interval / 2, timedelta(seconds=5))


class Onset(NamedTuple):
    rule: str
    at: datetime


def all_have_company(ready: Iterable[Onset], unready: Iterable[Onset], within: timedelta) -> bool:
    """Whether each item in `ready` has one in `unready` with the same rule that began at about the same time.

    If so, it is worth waiting, so that they share one mail.

    Nodes that die together are noticed over several polls, as their Leases were renewed at different times.
    """
    coming: defaultdict[str, set[datetime]] = defaultdict(set)
    for onset in unready:
        coming[onset.rule].add(onset.at)
    return all(any(abs(at - onset.at) <= within for at in coming[onset.rule]) for onset in set(ready))


def is_confirmed_at(board: Board, end: datetime, terms: Terms) -> bool:
    """Whether `end` has come, and a poll near it confirms that. Or an unreadable cluster would seem unchanged."""
    if terms.now < end:
        board.wake(end)
        return False
    seen_by = end - terms.poll_slack
    if not board.has_poll_from(seen_by):
        board.wake_at_poll = min(seen_by, board.wake_at_poll or seen_by)
        return False
    return True


def rewind_timers(board: Board, now: datetime) -> None:
    """If our clock was put back, timers start again from now, instead of waiting for it to catch up."""
    for member in board.members.values():
        member.waiting_since = timer_start(member.waiting_since, now)
        member.gone_at = member.gone_at and timer_start(member.gone_at, now)
    for incident in board.incidents.values():
        incident.opened_at = timer_start(incident.opened_at, now)
        incident.quiet_since = incident.quiet_since and timer_start(incident.quiet_since, now)
        incident.rootless_since = incident.rootless_since and timer_start(incident.rootless_since, now)
        for notice in incident.notices.values():
            notice.at = timer_start(notice.at, now)
            notice.quiet_since = notice.quiet_since and timer_start(notice.quiet_since, now)
