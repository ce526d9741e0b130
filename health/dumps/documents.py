"""Cut a file into its JSON or YAML documents, leaving each list's items unparsed."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import msgspec
from msgspec import Raw

from health.dumps.files import Data, line_at
from health.dumps.limits import MalformedError
from health.objects.meta import Fields
from health.util import lazy_re as re

_JSON_START = re.compile(rb"\{|\[\s*[\[{\]\"]")
_JSON_INSIDE = re.compile(rb'[,}\]]|"\w+": ')
_YAML_START = rb"---|[ -]*[\"']?(?:apiVersion|kind|items|metadata)[\"']? *:\s"
_FIRST_DOCUMENT = re.compile(rb"\A\s*[{\[]\s*[\"{\[]|^(?:(?P<yaml>%b)|%b)" % (_YAML_START, _JSON_START.pattern), re.M)
_KUBERNETES_KEY = re.compile(rb"\b(?:apiVersion|kind|items|metadata|kubeletconfig|nodeName)[\"']?\s*:")
_LOGS_START = re.compile(rb"==== START (logs for [^\r\n]{1,1000} ====)")
# Windows files that were joined have a byte order mark between documents.
_BLANK = re.compile(rb"(?:\s|\xef\xbb\xbf)*+")
_BYTE_NUMBER = re.compile(r" \(byte (\d+)\)")
HEAD = 64 * 1024


class Envelope(Fields, frozen=True):
    """As much of a document as tells what it is."""

    kind: Any = None
    api_version: Any = None
    # Go writes an empty list as null.
    items: list[Raw] | msgspec.UnsetType | None = msgspec.UNSET
    message: Any = None
    node: Raw = Raw()
    kubeletconfig: Raw = Raw()


class Document(NamedTuple):
    envelope: Envelope
    json: bytes | memoryview
    # A function, since counting lines is only worth it for an error.
    line: Callable[[], int]


class StrayLine(NamedTuple):
    """Text between documents, such as a warning from kubectl."""

    text: str


_DECODER: msgspec.json.Decoder[Envelope | list[Raw]] = msgspec.json.Decoder(Envelope | list[Raw])


def documents_in(data: Data, on_progress: Callable[[float], None]) -> Iterator[Document | StrayLine]:
    first = _FIRST_DOCUMENT.search(data[:HEAD])
    if first is None:
        return iter(())
    return _yaml_documents(data, on_progress) if first["yaml"] else _json_documents(data)


def _json_documents(data: Data) -> Iterator[Document | StrayLine]:
    position = 0
    while (position := _after_blanks(data, position)) < len(data):
        line_end = data.find(b"\n", position) + 1 or len(data)
        if logs := _LOGS_START.match(data, position):
            position = _end_of_logs(data, logs)
        elif found := _json_document_at(data, position, line_end):
            yield found
            position += len(found.json)
        elif _JSON_INSIDE.match(data, position):
            raise MalformedError("this is the middle of JSON whose beginning is missing", line_at(data, position))
        else:
            yield StrayLine(data[position : min(line_end, position + 200)].decode(errors="replace"))
            position = line_end


def _after_blanks(data: Data, position: int) -> int:
    blanks = _BLANK.match(data, position)
    return blanks.end() if blanks else position


def _end_of_logs(data: Data, start: re.Match[bytes]) -> int:
    # The end mark can follow a last line with no line break. What is between is never read, JSON or not.
    mark = b"==== END " + start[1]
    end = data.find(mark, start.end())
    if end < 0:
        raise MalformedError("the dump is cut short: these logs have no end", line_at(data, start.start()))
    return end + len(mark)


def _json_document_at(data: Data, start: int, line_end: int) -> Document | None:
    """None if the text here is no JSON, and was not meant to be an object of ours."""
    if not _JSON_START.match(data, start):
        return None
    rest = memoryview(data)[start:]
    try:
        envelope, json = _first_in(rest)
    except RecursionError:
        raise MalformedError("the JSON is nested too deeply", line_at(data, start)) from None
    except msgspec.DecodeError as error:
        is_alone_on_its_line = line_end - start < 10
        if start and not is_alone_on_its_line and not _KUBERNETES_KEY.search(data, start, line_end):
            return None
        if offset := _BYTE_NUMBER.search(str(error)):
            position = min(start + int(offset[1]), len(data))
            column = position - data.rfind(b"\n", 0, position)
            problem = f"{_BYTE_NUMBER.sub('', str(error))} at column {column}"
            raise MalformedError(problem, line_at(data, position)) from None
        problem = f"the JSON that starts on line {line_at(data, start)} is cut short after {len(data):,} bytes"
        raise MalformedError(problem, line_at(data, len(data) - 1)) from None
    return Document(envelope, json, lambda: line_at(data, start))


def _first_in(text: memoryview) -> tuple[Envelope, memoryview]:
    try:
        return _envelope_of(text), text
    except msgspec.DecodeError as error:
        # The decoder can't stop after one document, but it says where the next begins.
        offset = _BYTE_NUMBER.search(str(error))
        if offset is None or "trailing characters" not in str(error):
            raise
        first = text[: int(offset[1]) - 1]
        return _envelope_of(first), first


def _envelope_of(json: bytes | memoryview) -> Envelope:
    try:
        decoded = _DECODER.decode(json)
    except (msgspec.ValidationError, UnicodeDecodeError):
        # Not one of ours, but it may be broken further on, and its end has to be found.
        msgspec.json.decode(json, type=Raw)
        return Envelope()
    return Envelope(items=decoded) if isinstance(decoded, list) else decoded


def _yaml_documents(data: Data, on_progress: Callable[[float], None]) -> Iterator[Document]:
    from health.dumps.bounded_yaml import Place, load_documents

    text = _without_logs(data)
    line_count = text.count("\n") + 1

    def compact(place: Place, line: int, value: Any) -> Any:
        """An item is kept as JSON, which takes a tenth of the memory."""
        if len(place) == 2 and place[0] == "items":
            on_progress(line / line_count)
            return Raw(msgspec.json.encode(value))
        return value

    for line, value in load_documents(text, compact, visit_depth=2):
        if not isinstance(value, dict | list):
            continue
        json = msgspec.json.encode(value)
        envelope = _envelope_of(json)
        # YAML that is cut short is still valid, but kubectl writes a list's kind last.
        if envelope.api_version and envelope.items is not msgspec.UNSET and not envelope.kind:
            raise MalformedError(f"the list that starts on line {line} is cut short: it has no `kind`", line_count)
        yield Document(envelope, json, line.__int__)


def _without_logs(data: Data) -> str:
    """With the same line numbers."""
    parts, position = [], 0
    while logs := _LOGS_START.search(data, position):
        end = _end_of_logs(data, logs)
        parts += [data[position : logs.start()], b"---" + b"\n" * data[logs.start() : end].count(b"\n")]
        position = end
    text = b"".join([*parts, data[position:]]).decode(errors="replace").replace("\ufeff", "")
    # A dump that was pasted into a ticket comes back between Markdown fences.
    return re.sub(r"(?m)^```\w*", "---", text) if "```" in text else text
