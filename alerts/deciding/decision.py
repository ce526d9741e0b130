"""One decision, from start to end."""

from collections.abc import Sequence

from alerts.deciding.ending import end_incidents
from alerts.deciding.grouping import regroup
from alerts.deciding.releasing import release_recipients
from alerts.deciding.state import Board, Entry
from alerts.deciding.telling import tell
from alerts.deciding.timing import Terms, rewind_timers


def decide(boards: Sequence[Board], terms: Terms) -> list[Entry]:
    """What to send now. The boards are left as they are to be stored along with it."""
    for board in boards:
        board.begin_decision()
        rewind_timers(board, terms.now)
        regroup(board, terms.settings, terms.now)
    # A page is closed before the next is opened, in case two teams share a pager.
    return release_recipients(boards, terms) + tell(boards, terms) + end_incidents(boards, terms)
