"""Read a file or a pipe from start to end, undoing its compression within the limits."""

import bz2
import gzip
import lzma
import re
import zlib
from collections.abc import Callable
from typing import IO, Any

from health.dumps.limits import GZIP_ALLOWANCE, GZIP_EXPANSION, MalformedError
from health.util.quantity import MIB, format_amount

CHUNK = MIB
_COMPRESSIONS: dict[str, tuple[bytes, Callable[[Any], Any]]] = {
    "gzip": (b"\x1f\x8b", gzip.open),
    "xz": (b"\xfd7zXZ", lzma.open),
    "bzip2": (rb"BZh\d", bz2.open),
}


def check_size(size: int, largest: int, subject: str = "it is") -> None:
    if size > largest:
        raise MalformedError(f"{subject} larger than the limit of {format_amount('memory', largest)}B")


def check_expansion(unpacked: int, packed: int) -> None:
    if unpacked > GZIP_ALLOWANCE + GZIP_EXPANSION * packed:
        raise MalformedError(f"it unpacks to over {GZIP_EXPANSION} times its size, which is the limit")


class Stream:
    """A file that only goes forward, as a pipe does, but whose `head` can be looked at first."""

    def __init__(self, read: Callable[[int], bytes]) -> None:
        self._read = read
        self._position = 0
        self.head = read(CHUNK)

    def read(self, size: int = CHUNK) -> bytes:
        data = self.head[self._position : self._position + size]
        if len(data) < size:
            data += self._read(size - len(data))
        self._position += len(data)
        return data

    def tell(self) -> int:
        return self._position

    def seekable(self) -> bool:
        return False

    def seek(self, position: int) -> None:
        while self._position < position and self.read(min(CHUNK, position - self._position)):
            pass


class Unpacked(Stream):
    def __init__(self, file: IO[bytes]) -> None:
        self.file = file
        self.packed = Stream(file.read)
        self.compression = ""
        for name, (magic, open_packed) in _COMPRESSIONS.items():
            if re.match(magic, self.packed.head):
                self.compression, self._unpacker = name, open_packed(self.packed)
        self._size = 0
        super().__init__(self._unpack if self.compression else self.packed.read)

    def _unpack(self, size: int) -> bytes:
        # In chunks, since a tar's header can ask for any amount at once.
        data = bytearray()
        try:
            while chunk := self._unpacker.read(min(CHUNK, size - len(data))):
                data += chunk
                self._size += len(chunk)
                check_expansion(self._size, self.packed.tell())
        except (EOFError, OSError, zlib.error, lzma.LZMAError) as error:
            place = f"near byte {self.packed.tell():,}"
            raise MalformedError(f"the {self.compression} data is cut short or damaged {place}: {error}") from error
        return bytes(data)
