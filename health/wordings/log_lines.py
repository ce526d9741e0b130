"""What a program said in its log, without what wraps it (times, colours, JSON) and without the frames of its traces."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import msgspec

from health.text.redaction import redacted
from health.util import lazy_re as re

LONGEST_LINE = 2000
# Not counting the frames of traces.
_LAST_LINES = 10
# As `kubectl logs --prefix --timestamps` and the runtime's own log files start a line.
_PREFIX = re.compile(r"^(\[pod/\S+\] )?(\d{4}-\d\d-\d\dT[\d:.]+(Z|[+-]\d\d:\d\d)( std(out|err) [FP])?( |$))?")
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
# It begins at the first colon, which is quick to look for.
_CLOCK = re.compile(r":(?<=(?<![\d.])\d\d:)[0-5]\d:[0-6]\d(?!\d)([.,]\d++(?!\.\d))?")
_ZEROS = str.maketrans("123456789", "0" * 9)
_FRAME = re.compile(
    r"\s*+(at |from \S+:\d|File \"|(\.\.\.|…) \d+ |goroutine \d|created by \S+|#\d+ |\S+\.(go|s):\d+( \+0x.*)?$"
    r"|[\w./*()\[\]-]+\([^\"]*\)$|--- End of |Traceback \(most|During handling of|The above exception|Node\.js v\d"
    r"|(errno|code|syscall|address|port|hostname|fatal): \S+$|\S+:\d+:in [`'][^']*'$|\W*$"
    r"|npm (ERR!|error|notice)(?!.*(Error|Missing)))"
    # The fields of an error that Node.js prints, and the options in a program's help.
    r"|\s++(\w+: (.*[,{]|null|undefined)$|--?[a-z])| {4}\t"
)
_LEVELS = ("level", "severity", "lvl", "log.level", "levelname", "@l", "s")
_MESSAGES = ("msg", "message", "event", "log", "@m", "error", "err", "cause", "error.message", "attr")
_TRACES = ("stack", "stack_trace", "stacktrace", "stackTrace", "exception", "exc_info", "error.stack_trace", "@x")
_TIMES = ("time", "ts", "timestamp", "@timestamp", "@t", "t", "stream")
_KNOWN_FIELDS = {*_LEVELS, *_MESSAGES, *_TRACES, *_TIMES}
# Pino and Bunyan count their levels, and MongoDB gives one letter.
_LEVEL_NAMES = {"10": "debug", "20": "debug", "30": "info", "40": "warn", "50": "error", "60": "fatal"}
_LEVEL_NAMES |= {name[0]: name for name in _LEVEL_NAMES.values()}
_RECORD = msgspec.json.Decoder(dict[str, Any])


def unwrapped(text: str) -> list[str]:
    """One JSON record gives several lines if it holds a trace. Times and JSON's escapes may have hidden a secret."""
    lines: list[str] = []
    for written in _COLOUR.sub("", text).splitlines():
        line = _PREFIX.sub("", written, count=1)
        record = _record_in(line) if line.startswith("{") else None
        lines += _lines_of(record) if record else [line]
    # A whole log is too large for the cache.
    return redacted.__wrapped__("\n".join(lines)).splitlines()


def timeless(line: str) -> str:
    """With zeros for the minutes and seconds of its times. Replicas then say the same, which need be read only once."""
    return _CLOCK.sub(lambda clock: clock[0].translate(_ZEROS), line)


def statements(lines: Sequence[str]) -> list[int]:
    """The places of the last lines that are no part of a trace's frames."""
    backwards = (
        place
        for place, line in reversed(list(enumerate(lines)))
        # Python follows each frame with its line of source code.
        if not _FRAME.match(line[:LONGEST_LINE])
        and not (line.startswith("    ") and place and lines[place - 1].lstrip().startswith('File "'))
    )
    return sorted(islice(backwards, _LAST_LINES))


def _record_in(line: str) -> dict[str, Any] | None:
    try:
        record = _RECORD.decode(line)
    except (msgspec.DecodeError, RecursionError):
        return None
    return record if record.keys() & {*_MESSAGES, *_TRACES} else None


def _lines_of(record: dict[str, Any]) -> list[str]:
    level = next((str(record[name]).lower() for name in _LEVELS if name in record), "")
    words = [
        level and f"level={_LEVEL_NAMES.get(level, level)}",
        ": ".join(dict.fromkeys(text.rstrip() for text in _texts_under(record, _MESSAGES))),
        *(f"{name}={_as_word(value)}" for name, value in record.items() if _is_extra(name, value)),
    ]
    traces = _texts_under(record, (*_TRACES, *_MESSAGES), only=_TRACES)
    # The trace of a warning is of an error that the program got over.
    is_passing = words[0].startswith(("level=warn", "level=info", "level=debug"))
    return "\n".join([" ".join(filter(None, words)), *([] if is_passing else traces)]).splitlines()


def _texts_under(record: dict[str, Any], names: Sequence[str], only: Sequence[str] = ()) -> Iterator[str]:
    """An error is often a record of its own, one level down."""
    for name in names:
        value = record.get(name)
        found = [(each, value.get(each)) for each in names] if isinstance(value, dict) else [(name, value)]
        yield from (text for key, text in found if text and isinstance(text, str) and key in (only or names))


def _is_extra(name: str, value: object) -> bool:
    return name not in _KNOWN_FIELDS and isinstance(value, str | int)


def _as_word(value: object) -> str:
    """Quoted where it has to be, so that a secret with a space in it is masked whole."""
    return str(value) if re.fullmatch(r"[\w.:/@-]+", str(value)) else msgspec.json.encode(value).decode()
