"""Cut text to fit a service. The mark is three dots, because an SMS with "…" in it holds less than half as much."""

_CUT = "..."
# Less of a sentence than this says nothing.
_SHORTEST_SENTENCE = 20


def leading_lines(text: str, room: int) -> str:
    """Half a command or half a link is worse than none, so only a sentence is cut short."""
    text = text.strip()
    if len(text) <= room:
        return text
    end = max(room - len(_CUT), 0)
    whole, _, start = text[:end].rpartition("\n")
    if len(start) >= _SHORTEST_SENTENCE and not start.startswith(("$ ", "http")):
        return text[:end] + _CUT
    return f"{whole.rstrip()}\n{_CUT}" if whole.strip() else ""


def without_its_middle(subject: str, room: int) -> str:
    """A subject starts with what is wrong where, and ends with what that has taken down."""
    if len(subject) <= room:
        return subject
    tail = room // 3
    return subject[: room - tail - len(_CUT)] + _CUT + subject[len(subject) - tail :]
