"""From paths to a snapshot."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO

from health.checks.problems import not_run, sound_checks
from health.dumps.archives import SNIFF_SIZE, Archive, Wanted, is_archive
from health.dumps.broken_files import may_hold_our_kinds
from health.dumps.clock_skew import stamp_skewed_leases
from health.dumps.contents import Contents
from health.dumps.documents import HEAD, StrayLine, documents_in
from health.dumps.files import Data, NotTextError, first_garbled_line, read_data, text_of
from health.dumps.limits import LARGEST_FILE, MalformedError
from health.dumps.observed_time import newest_observation
from health.dumps.saved_logs import SavedLogs, is_log
from health.dumps.saved_readings import PROBE_METRICS_START
from health.dumps.unpacking import Unpacked
from health.errors import InputError
from health.objects.kinds import SPECS
from health.objects.spec import KindSpec
from health.policy import DEFAULTS, Policy
from health.state.absence import Absence
from health.state.absorb import KindUpdate, absorb
from health.state.snapshot import Snapshot
from health.text.words import count_of, one_line, some_of
from health.util import lazy_re as re
from health.util.quantity import format_amount

STANDARD_INPUT = "-"
DUMP_SUFFIXES = frozenset({".json", ".jsonl", ".ndjson", ".yaml", ".yml"})
_CLUSTER_INFO_START = re.compile(rb'\s*\{\s*"kind": "NodeList"')

NO_LOGS = "no log of a failed container is in the input"
# Is told what is being read, and how far that has come.
Progress = Callable[[str, str], None]


@dataclass(frozen=True, slots=True)
class Dump:
    snapshot: Snapshot
    at: datetime
    # What was left out or assumed, beyond what the snapshot says itself.
    notes: list[str]


def read_dump(
    paths: Sequence[str],
    *,
    now: datetime,
    at: datetime | None = None,
    context: str = "",
    progress: Progress = lambda name, done: None,
    logs: bool = False,
    policy: Policy = DEFAULTS,
) -> Dump:
    """The time is `at`, else the newest observation, else `now`. Raises `InputError`."""
    checks = sound_checks(policy)
    reader = _Reader(progress, SavedLogs() if logs else None, Contents(checks))
    for path in dict.fromkeys(paths):
        reader.read_path(path)
    contents, notes = reader.contents, reader.notes
    if at is None:
        at, time_notes = newest_observation(contents, several_files=reader.files_used > 1)
        notes += time_notes
    notes += stamp_skewed_leases(contents, at or now)
    snapshot = _snapshot_of(contents, at or now, context)
    notes += contents.readings.attach_to(snapshot)
    present = [spec for spec in contents.specs.values() if _is_in(contents, spec)]
    for check in checks:
        if not any(spec.goes_by(check.kind) for spec in present):
            notes.append(not_run(check, f"no {check.kind} in the input"))
    if reader.logs:
        reader.logs.attach_to(snapshot)
        notes += [] if snapshot.logs else [NO_LOGS]
    if not any(contents.objects.values()) and not snapshot.readings:
        problem = contents.first_unreadable or f"{some_of(paths)}: no Nodes, Pods, Events or workloads in it"
        raise InputError(f"nothing to check. {problem}")
    if contents.first_unreadable:
        notes.append(f"the first object that could not be read: {contents.first_unreadable}")
    return Dump(snapshot, at or now, [one_line(note) for note in notes])


def read_into(contents: Contents, paths: Sequence[str]) -> None:
    reader = _Reader(lambda name, done: None, None, contents)
    for path in dict.fromkeys(paths):
        reader.read_path(path)


def _snapshot_of(contents: Contents, at: datetime, context: str) -> Snapshot:
    snapshot = Snapshot(context, context)
    snapshot.is_one_look = True
    snapshot.absences = {kind: Absence.NOT_IN_INPUT for kind, spec in SPECS.items() if not _is_in(contents, spec)}
    snapshot.missing = {kind: absence.of(SPECS[kind]) for kind, absence in snapshot.absences.items()}
    snapshot.unreadable = dict(contents.unreadable)
    absorb(
        snapshot,
        [KindUpdate(kind, list(contents.objects.get(kind, {}).values())) for kind in contents.specs],
        at,
        first_poll=True,
    )
    return snapshot


def _is_in(contents: Contents, spec: KindSpec) -> bool:
    """An empty list says that there are none. It does not say so of one namespace, which it may not have covered."""
    objects = contents.objects.get(spec.kind)
    if spec.only_in:
        return any(obj.namespace == spec.only_in for obj in contents.all(spec.type).values())
    return objects is not None and bool(objects or not contents.unreadable[spec.kind])


class _Reader:
    def __init__(self, progress: Progress, logs: SavedLogs | None, contents: Contents) -> None:
        self.progress = progress
        self.logs = logs
        self.contents = contents
        self.notes: list[str] = []
        self.files_used = 0

    def read_path(self, name: str) -> None:
        path = Path("standard input" if name == STANDARD_INPUT else name)
        with _errors_in(path):
            if name == STANDARD_INPUT:
                if sys.stdin is None or sys.stdin.isatty():
                    raise MalformedError("nothing is piped into it")
                self._read_named(sys.stdin.buffer, path)
            elif not name:
                raise InputError("a path is empty")
            elif path.is_dir():
                self._read_bundle(
                    path, "folder", _dump_files_in(path, self._wants), lambda inner: self._data_in(path / inner)
                )
            else:
                with path.open("rb") as file:
                    self._read_named(file, path)

    def _read_named(self, file: IO[bytes], path: Path) -> None:
        stream, on_size = Unpacked(file), partial(self._show_size, path)
        if is_archive(stream):
            archive = Archive(stream, self._wants, on_size)
            self._read_bundle(path, "archive", archive.files, archive.data_of)
        else:
            self._read(text_of(stream, LARGEST_FILE, on_size), path, is_named=True)

    def _wants(self, path: PurePosixPath, head: Callable[[], bytes]) -> bool:
        return bool(self.logs and is_log(path)) or _may_be_dump(path, head)

    def _data_in(self, path: Path) -> Data:
        with path.open("rb") as file:
            return read_data(file, on_chunk=partial(self._show_size, path))

    def _show_size(self, path: Path, size: int) -> None:
        self.progress(str(path), f"{format_amount('memory', size)}B")

    def _read_bundle(
        self, root: Path, noun: str, files: Iterable[PurePosixPath], load: Callable[[PurePosixPath], Data]
    ) -> None:
        """A bundle holds all sorts of files. Only those with a kind that we read must be sound."""
        used_before = self.files_used
        for inner in sorted(files, key=lambda inner: (inner.parent.parts, inner.name)):
            path = root / inner
            with _errors_in(path), suppress(NotTextError):
                data = load(inner)
                if self.logs and is_log(inner):
                    self.logs.add(inner, data)
                    self.files_used += 1
                    continue
                try:
                    self._read(data, path, is_named=False)
                except MalformedError as error:
                    if may_hold_our_kinds(data):
                        raise
                    self.notes.append(f"skipped {error.in_file(path)}")
        if self.files_used == used_before:
            raise InputError(f"{root}: no JSON or YAML file in this {noun} holds Kubernetes objects")

    def _read(self, data: Data, path: Path, *, is_named: bool) -> None:
        def on_progress(fraction: float) -> None:
            self.progress(str(path), f"{fraction:.0%}")

        if PROBE_METRICS_START.match(data):
            self.contents.readings.add_probe_metrics(bytes(data))
            self.files_used += 1
            return
        if self.logs and is_named:
            # Without `--output-directory`, `kubectl cluster-info dump` prints the logs between the objects.
            self.logs.add(PurePosixPath(), data)
        used, stray_count, first_stray = False, 0, ""
        for document in documents_in(data, on_progress):
            if isinstance(document, StrayLine):
                stray_count, first_stray = stray_count + 1, first_stray or document.text
            else:
                used |= self.contents.add(document, path, on_progress)
        self.files_used += used
        if used and (line := first_garbled_line(data)):
            self.notes.append(f"{path}, line {line}: it is not UTF-8, so some letters may be wrong; save it as UTF-8")
        if used and stray_count:
            self.notes.append(f"{path}: skipped {count_of(stray_count, 'line')} of other text, first: {first_stray}")
        if is_named and not used and data[:HEAD].strip() != b"[]":
            if not data[:HEAD].strip():
                raise MalformedError("it is empty")
            raise MalformedError("no Kubernetes objects here; save them with `kubectl get -o json` or `-o yaml`", 1)


@contextmanager
def _errors_in(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{error.filename or path}: {error.strerror or error}") from error
    except MalformedError as error:
        raise InputError(error.in_file(path)) from error


def _dump_files_in(folder: Path, wanted: Wanted) -> Iterator[PurePosixPath]:
    def fail(error: OSError) -> None:
        raise error

    def head_of(path: Path) -> bytes:
        with path.open("rb") as file:
            return file.read(SNIFF_SIZE)

    for parent, folders, names in os.walk(folder, onerror=fail):
        folders[:] = (name for name in folders if not name.startswith("."))
        for name in names:
            path = Path(parent, name)
            inner = PurePosixPath(path.relative_to(folder))
            if path.is_file() and wanted(inner, partial(head_of, path)):
                yield inner


def _may_be_dump(path: PurePosixPath, head: Callable[[], bytes]) -> bool:
    """Container logs are never read for objects, since they can hold anything, Kubernetes objects included."""
    name = path.name.lower()
    if name == "logs.txt" or any(part.startswith(".") for part in path.parts):
        return False
    suffix = PurePosixPath(re.sub(r"\.(gz|xz|bz2)$", "", name)).suffix
    if suffix not in ("", ".txt", ".prom"):
        return suffix in DUMP_SUFFIXES
    start = head()
    return bool(_CLUSTER_INFO_START.match(start) or PROBE_METRICS_START.match(start))
