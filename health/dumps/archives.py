"""Read files out of a tar or zip archive, in memory. Nothing is written, so no name or link can lead anywhere."""

import io
import posixpath
import tarfile
import zipfile
import zlib
from collections.abc import Callable
from functools import cache, partial
from pathlib import PurePosixPath
from typing import IO, cast

from health.dumps.files import Data, read_data
from health.dumps.limits import LARGEST_ARCHIVE, LARGEST_FILE, MOST_ARCHIVE_ENTRIES, MalformedError
from health.dumps.unpacking import CHUNK, Unpacked, check_expansion, check_size

# Is given a file's path, and a way to get its first bytes.
Wanted = Callable[[PurePosixPath, Callable[[], bytes]], bool]

SNIFF_SIZE = 200
_ZIP_MAGIC = (b"PK\x03\x04", b"PK\x05\x06")
_ZIP_ENCRYPTED = 0x1
# zipfile unpacks its other methods with no bound on the size.
_ZIP_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)


def is_archive(stream: Unpacked) -> bool:
    return stream.head.startswith(_ZIP_MAGIC) or stream.head[257:263] in (b"ustar\0", b"ustar ")


class Archive:
    """A tar can only be read in its own order, so the wanted files are kept until all are known."""

    def __init__(self, stream: Unpacked, wanted: Wanted, on_size: Callable[[int], None]) -> None:
        self.files: dict[PurePosixPath, bytes] = {}
        self._wanted, self._on_size = wanted, on_size
        self._packed_size: Callable[[], int] = stream.packed.tell
        self._entries = self._whole_size = self._kept_size = self._given_size = 0
        try:
            if stream.head.startswith(_ZIP_MAGIC):
                self._read_zip(stream)
            else:
                self._read_tar(stream)
        except MalformedError:
            raise
        except (tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError, ValueError, RuntimeError) as error:
            raise MalformedError(f"the archive is cut short or damaged: {error}") from error

    def data_of(self, path: PurePosixPath) -> Data:
        """Links, and files that are compressed again, count towards the limits at their full size."""
        data = read_data(io.BytesIO(self.files[path]))
        self._given_size += len(data)
        check_size(self._given_size, LARGEST_FILE, "with it, the archive's JSON and YAML files are")
        check_expansion(self._given_size, self._packed_size())
        return data

    def _read_tar(self, stream: Unpacked) -> None:
        links = {}
        with tarfile.open(fileobj=cast(IO[bytes], stream), mode="r:") as tar:
            for entry in tar:
                self._count(entry.size)
                if entry.isfile():
                    self._keep(entry.name, entry.size, partial(_open_in_tar, tar, entry))
                elif entry.islnk() or entry.issym():
                    folder = posixpath.dirname(entry.name) if entry.issym() else ""
                    links[_inside(entry.name)] = _inside(posixpath.join(folder, entry.linkname))
        # tarfile takes a missing or damaged header for the end. The real end has a second block of zeros.
        if stream.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
            raise tarfile.ReadError(f"it breaks off after {stream.tell():,} bytes")
        # The compression's checksum comes last.
        stream.seek(LARGEST_ARCHIVE)
        for path, target in links.items():
            if target in self.files and self._wanted(path, partial(bytes, self.files[target][:SNIFF_SIZE])):
                self.files[path] = self.files[target]

    def _read_zip(self, stream: Unpacked) -> None:
        file = stream.file
        if stream.compression or not file.seekable():
            # A zip's index is at its end.
            file = io.BytesIO()
            while chunk := stream.read():
                file.write(chunk)
                check_size(file.tell(), LARGEST_FILE)
        else:
            size = file.seek(0, io.SEEK_END)
            self._packed_size = lambda: size
        with zipfile.ZipFile(file) as archive:
            for entry in archive.infolist():
                self._count(entry.file_size)
            for entry in archive.infolist():
                # Windows PowerShell writes backslashes.
                if not (name := entry.filename.replace("\\", "/")).endswith("/"):
                    self._keep(name, entry.file_size, partial(_open_in_zip, archive, entry))

    def _count(self, size: int) -> None:
        self._entries += 1
        self._whole_size += size
        if size < 0:
            raise ValueError("a file has a negative size")
        if self._entries > MOST_ARCHIVE_ENTRIES:
            raise MalformedError(f"it has over {MOST_ARCHIVE_ENTRIES:,} entries, which is the limit; unpack it first")
        check_size(self._whole_size, LARGEST_ARCHIVE, "unpacked, it is")
        self._on_size(self._whole_size)

    def _keep(self, name: str, size: int, open_file: Callable[[], IO[bytes]]) -> None:
        # Opened only if needed, and only once: a tar can't go back.
        path, file = _inside(name), cache(open_file)
        head = cache(lambda: file().read(SNIFF_SIZE))
        if not self._wanted(path, head):
            return
        check_size(self._kept_size + size, LARGEST_FILE, "its JSON and YAML files are together")
        content = io.BytesIO()
        content.write(head())
        while chunk := file().read(CHUNK):
            content.write(chunk)
            check_expansion(self._kept_size + content.tell(), self._packed_size())
        self._kept_size += size
        self.files[path] = content.getvalue()


def _open_in_tar(tar: tarfile.TarFile, entry: tarfile.TarInfo) -> IO[bytes]:
    return cast(IO[bytes], tar.extractfile(entry))


def _open_in_zip(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> IO[bytes]:
    if entry.flag_bits & _ZIP_ENCRYPTED:
        raise MalformedError("it is protected by a password; unpack it first")
    if entry.compress_type not in _ZIP_METHODS:
        raise MalformedError("it is a zip with another compression than the usual Deflate; unpack it first")
    return archive.open(entry)


def _inside(name: str) -> PurePosixPath:
    """Without a leading `/`, `./` or `../`, which unpacking drops too."""
    return PurePosixPath(posixpath.normpath(f"/{name}").lstrip("/"))
