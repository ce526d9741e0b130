"""From a file or a pipe to UTF-8 bytes, whatever it was packed or encoded with."""

import codecs
import io
import json
import mmap
import os
import stat
from collections.abc import Callable, Iterator
from typing import IO

from health.dumps.limits import LARGEST_FILE, MalformedError
from health.dumps.unpacking import CHUNK, Unpacked, check_size

Data = bytes | bytearray | mmap.mmap

_OTHER_PACKINGS = {b"PK\x03\x04": "zip", b"\xfd7zXZ": "xz", b"BZh9": "bzip2", b"\x28\xb5\x2f\xfd": "zstd"}


class NotTextError(MalformedError):
    pass


def read_data(
    file: IO[bytes], largest: int = LARGEST_FILE, on_chunk: Callable[[int], None] = lambda size: None
) -> Data:
    return text_of(Unpacked(file), largest, on_chunk)


def text_of(stream: Unpacked, largest: int, on_chunk: Callable[[int], None]) -> Data:
    file, size = stream.file, _size_on_disk(stream.file)
    check_size(size, largest)
    encoding = json.detect_encoding(stream.head)
    _refuse_binary(stream.head, encoding)
    if size > CHUNK and not stream.compression and encoding == "utf-8" and file.tell() == CHUNK:
        # The system can drop mapped pages again, so a dump need not fit in memory.
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    chunks: Iterator[bytes] = iter(stream.read, b"")
    if encoding.startswith("utf-8"):
        # Bytes that are not UTF-8 stay, for `first_garbled_line` to find.
        stream.seek(len(codecs.BOM_UTF8) if encoding == "utf-8-sig" else 0)
    else:
        chunks = (text.encode() for text in codecs.iterdecode(chunks, encoding, errors="replace"))
    data = bytearray()
    for chunk in chunks:
        data += chunk
        check_size(len(data), largest)
        on_chunk(len(data))
    return data


def line_at(data: Data, position: int) -> int:
    return 1 + sum(data[start : min(start + CHUNK, position)].count(b"\n") for start in range(0, position, CHUNK))


def first_garbled_line(data: Data) -> int | None:
    """The first that is not UTF-8, as in a file that was saved as Windows-1252."""
    decoder = codecs.getincrementaldecoder("utf-8")()
    for start in range(0, len(data), CHUNK):
        try:
            decoder.decode(data[start : start + CHUNK], final=start + CHUNK >= len(data))
        except UnicodeDecodeError as error:
            return line_at(data, start + error.start)
    return None


def _size_on_disk(file: IO[bytes]) -> int:
    try:
        status = os.fstat(file.fileno())
    except io.UnsupportedOperation:
        return 0
    return status.st_size if stat.S_ISREG(status.st_mode) else 0


def _refuse_binary(head: bytes, encoding: str) -> None:
    packing = next((name for magic, name in _OTHER_PACKINGS.items() if head.startswith(magic)), None)
    if packing or head[257:262] == b"ustar":
        raise NotTextError(f"it is a {packing or 'tar'} archive: unpack it, and give the folder or file inside")
    if "\0" in head[:64].decode(encoding, errors="replace")[:16]:
        raise NotTextError("it is binary, not JSON or YAML")
