"""What a message says of an incident's course: that it has happened before, what people noted, and what it cost."""

from alerts.deciding.recurrence import episodes_before, held_open_for, longest_gap_for
from alerts.deciding.state import Entry, Reason
from alerts.history.story import Story
from alerts.messages.sources import Reader, Sources
from health.engine.endings import Ending
from health.text.words import count_of, format_duration, format_length, format_time, one_line

_MOST_LOSSES = 8


def has_happened_before(entry: Entry) -> bool:
    return bool(episodes_before(entry.incident, entry.notice) if entry.notice.part else entry.incident.earlier)


def history_of(entry: Entry, sources: Sources) -> str:
    """Sentences to put after the facts of an alarm, each with the full stop before it."""
    sentences = _history_of_their_part(entry) if entry.notice.part else _history_of_the_whole(entry, sources)
    if entry.stayed_since:
        sentences.append(f"This time it has not cleared: its alarm opened at {format_time(entry.stayed_since)}")
    elif gap := longest_gap_for(entry.incident, entry.notice):
        quiet = format_duration(held_open_for(gap))
        sentences.append(f"As it keeps coming back, it stays open as one incident until it has been quiet for {quiet}")
    return "".join(f". {each}" for each in sentences)


def _history_of_the_whole(entry: Entry, sources: Sources) -> list[str]:
    incident, sentences = entry.incident, []
    ending, ended_at = sources.end_of_the_last(incident)
    if ended_at and Ending(ending).is_unseen:
        sentences.append(f"It was reported before, and closed without a recovery at {format_time(ended_at)} ({ending})")
    elif incident.earlier:
        times = count_of(len(incident.earlier), "earlier incident")
        until = f", the last until {format_time(ended_at)}" if ended_at else ""
        sentences.append(f"It has happened again, after {times} in the past week{until}")
    return [*sentences, _returns(entry)] if incident.returns else sentences


def _history_of_their_part(entry: Entry) -> list[str]:
    latest = episodes_before(entry.incident, entry.notice)[:1]
    return [f"It has happened again. The same cause last hit you until {format_time(each.ended_at)}" for each in latest]


def notes_on(entry: Entry, sources: Sources) -> list[str]:
    """They may have been written before this recipient was told."""
    notes = sources.notes(entry.incident)
    return [f"Note from {each.author}, {format_time(each.at)}: {one_line(each.text, 600)}" for each in notes]


def account_of_the_end(entry: Entry, reader: Reader, sources: Sources) -> tuple[str, list[str]]:
    """How it ended, and a line for each workload or node that was down or short."""
    has_ended = entry.recipient in entry.incident.notices
    story = sources.story(reader, entry, has_ended=has_ended)
    if not has_ended:
        return _end_of_their_part(entry, story)
    start, end, length = story.span.start, story.span.end, format_length(story.span.length.total_seconds())
    opening = "It has recovered. It" if entry.reason is Reason.RESOLVED else "No recovery was seen. The alarm"
    facts = [f"{opening} lasted {length}, from {format_time(start)} until {format_time(end)}."]
    facts += [f"{_returns(entry)}."] if entry.incident.returns else []
    facts += [line.plain for line in story.caveats]
    return " ".join(facts), _first_of([loss.sentence for loss in story.losses])


def _end_of_their_part(entry: Entry, story: Story) -> tuple[str, list[str]]:
    since = entry.notice.quiet_since
    if entry.reason is Reason.RESOLVED and since:
        facts = f"Your part has recovered. Its alarm ended at {format_time(since)}."
    else:
        facts = "No recovery was seen."
    losses = [loss.sentence_so_far if loss.ref in story.lacks else loss.sentence for loss in story.losses]
    why = "in case its cause comes back" if entry.incident.quiet_since else "for others"
    return f"{facts} The incident is still open {why}.", _first_of(losses)


def _returns(entry: Entry) -> str:
    return f"It came back {count_of(len(entry.incident.returns), 'time')} while this incident was open"


def _first_of(lines: list[str]) -> list[str]:
    more = [f"And {count_of(len(lines) - _MOST_LOSSES, 'more workload')}."] if len(lines) > _MOST_LOSSES else []
    return [*lines[:_MOST_LOSSES], *more]
