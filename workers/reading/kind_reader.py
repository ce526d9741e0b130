"""Bring one kind up to date: list it once, then follow it with a standing watch, or a short one at each poll.

A watch can be broken and only look quiet, so one that delivers nothing new for a while is checked against a list.
"""

import time
from collections.abc import Mapping
from datetime import UTC, datetime
from functools import cached_property
from typing import Generic, TypeVar

import msgspec
from msgspec.structs import replace

from health.objects.custom_kinds import is_custom
from health.objects.decode import DECODE_ERRORS, UnreadableObjectError, decoder_for
from health.objects.event import ROUTINE_REASONS, Event
from health.objects.kinds import EVENT_SUBJECTS
from health.objects.meta import KubeObject
from health.objects.spec import KindSpec
from health.state.absorb import Change, KindUpdate
from store.polls.watch_proof import USUAL_WAIT, WatchProof, staggered
from workers.client.answers import Status
from workers.client.connection import Connection
from workers.client.errors import ClusterError
from workers.reading.list_pages import AnyObject, current_version, decode_answer, list_pages, list_versions
from workers.reading.standing_watches import StandingWatch, StandingWatches

WATCH_SECONDS = 1
# How long a standing watch gets to deliver a change that a list has shown.
LAG_SECONDS = 3
# A watch has no end-of-backlog mark. One that was silent this long before it ended had nothing more to send.
QUIET_SECONDS = 0.4
MOST_WATCHES = 20
# A busy kind keeps only about 75 s of history, so a long list stops this often to follow the changes.
FOLLOW_EVERY_SECONDS = 15
LIST_ATTEMPTS = 3
GONE = 410


T = TypeVar("T")


class WatchLine(msgspec.Struct, Generic[T]):
    type: str
    object: T


_AnyLine = WatchLine[msgspec.Raw]


def is_at_least(version: str, other: str) -> bool:
    """Versions are opaque by contract, but numbers on every server we know. If not, this is never true."""
    return version.isdecimal() and other.isdecimal() and int(version) >= int(other)


class KindReader:
    def __init__(
        self,
        connection: Connection,
        spec: KindSpec,
        cursor: str,
        known: Mapping[str, KubeObject],
        proof: WatchProof | None,
        *,
        reread: bool,
        namespace: str,
        standing: StandingWatches | None,
    ) -> None:
        """With `reread`, the known objects lack fields that we now keep, so it lists the kind despite its cursor."""
        self.spec = spec
        self.kind = spec.kind
        self.namespace = namespace
        self.cursor = cursor
        self.updates: list[KindUpdate] = []
        self.unreadable = 0
        self.pages = 0
        # The server no longer had the changes since the cursor.
        self.lost_history = False
        self.proof = proof
        # Set if the watch turned out to be behind: when it was last known not to be.
        self.behind_since: datetime | None = None
        self._is_checked = False
        self._connection = connection
        self._known = known
        self._reread = reread
        self._path = self.spec.path(namespace)
        self._standing = standing if standing and self.kind not in standing.left_out else None

    def has_news(self) -> bool | None:
        """None if only a request can tell."""
        if self.needs_check():
            return None
        watch = self._standing.at(self._path, self.cursor) if self._standing and not self._reread else None
        return watch.stream.has_news() if watch else None

    def advance(self, version_at_start: str) -> None:
        for attempts_left in reversed(range(LIST_ATTEMPTS)):
            try:
                can_watch = self.cursor and self.spec.watched
                # Before a reread too: a list alone would miss the pods that came and went during the upgrade.
                is_broken = bool(can_watch) and not self._could_catch_up(version_at_start)
                if self._reread or not can_watch:
                    self._list(version_at_start)
                elif self.proof and self.needs_check():
                    self._check_watch(self.proof, version_at_start, is_broken=is_broken)
                self.proof = self.proof and replace(self.proof, failing_since=None)
                return
            except ClusterError as error:
                if error.status != GONE or not attempts_left:
                    raise
                self.lost_history, self.cursor = True, ""

    def _could_catch_up(self, version_at_start: str) -> bool:
        """A watch that hangs or breaks off is an error at first, since the next may bring all that it missed."""
        try:
            self._catch_up(version_at_start)
        except ClusterError as error:
            if error.status or not self.needs_check():
                raise
            return False
        return True

    def needs_check(self) -> bool:
        return not self._is_checked and self.proof is not None and self.proof.needs_check(datetime.now(UTC))

    def _check_watch(self, proof: WatchProof, version_at_start: str, *, is_broken: bool) -> None:
        """If the watch is right, it goes on from its own cursor, so that no change between the two is skipped."""
        version, newest, unlisted = self._compare_with_list()

        def is_behind() -> bool:
            deleted = {change.obj.key for update in self.updates for change in update.changes if change.deleted}
            return not unlisted <= deleted or (newest != self.cursor and is_at_least(newest, self.cursor))

        if is_behind() and not is_broken:
            # The change may have been made just now.
            self._catch_up(version, patience=0 if proof.has_failed_lately else LAG_SECONDS)
        if is_behind():
            self._note_behind()
            self._list(version_at_start, wait=0)
        else:
            self._note_listed(version, version_at_start, staggered(proof.wait_after_passing(len(self._known))))

    def _compare_with_list(self) -> tuple[str, str, set[str]]:
        """The list's version, that of its newest object, and the keys of the known objects that it lacks."""
        version, listed = list_versions(self._connection, self.spec, self.namespace)
        newest = max(filter(str.isdecimal, listed.values()), key=int, default="")
        newest = newest if is_at_least(newest, self.cursor) else self.cursor
        # An object with no name can't be told from one that is gone.
        lacking = () if any(not key.rpartition("/")[2] for key in listed) else self._known.keys() - listed.keys()
        unlisted = {key for key in lacking if self.namespace in ("", self._known[key].namespace)}
        return version, newest, unlisted

    def note_failure(self) -> None:
        """A passing failure is no gap, as the watch goes on from its cursor."""
        if self.proof:
            now = datetime.now(UTC)
            since = min(self.proof.failing_since or now, now)
            self.proof = replace(self.proof, failing_since=since)
            if (now - since).total_seconds() >= USUAL_WAIT:
                self._note_behind()

    def _note_behind(self) -> None:
        if self.proof and not self.behind_since:
            self.behind_since = self.proof.current_at

    def _note_listed(self, version: str, version_at_start: str, wait: int) -> None:
        """Large clusters keep some kinds in an etcd of their own, whose versions may never reach the Nodes'."""
        comparable = version if is_at_least(version, version_at_start) else ""
        self.proof, self._is_checked = WatchProof(datetime.now(UTC), comparable, wait), True

    def _list(self, version_at_start: str, wait: int = USUAL_WAIT) -> None:
        self.cursor = ""
        objects: list[KubeObject] = []
        followed: list[Change] = []
        followed_at, self.unreadable = time.monotonic(), 0
        for page in list_pages(self._connection, self.spec, namespace=self.namespace):
            self.pages += 1
            self.cursor = self.cursor or page.version
            self.unreadable += page.unreadable
            objects += [self._known_copy(obj) for obj in page.objects if _is_wanted(obj)]
            if self.spec.watched and time.monotonic() - followed_at > FOLLOW_EVERY_SECONDS:
                self._watch_until_quiet(followed, "", most=3)
                followed_at = time.monotonic()
        self.updates.append(KindUpdate(self.kind, objects, followed, self._reread, self.namespace))
        self._reread = False
        if self.spec.watched:
            self._note_listed(self.cursor, version_at_start, wait)

    def _known_copy(self, obj: KubeObject) -> KubeObject:
        """Without this, a relist would hold the whole cluster in memory twice."""
        known = self._known.get(obj.key)
        return known if known == obj else obj

    def _catch_up(self, version_at_start: str, patience: float = 0) -> None:
        cursor_before, now = self.cursor, datetime.now(UTC)
        # An earlier release stored no proof.
        self.proof = self.proof or WatchProof(now, version_at_start)
        self._follow(version_at_start, patience)
        versions_compare = bool(self.proof.version)
        if self.cursor != cursor_before and (not versions_compare or is_at_least(self.cursor, self.proof.version)):
            self.proof = WatchProof(now, version_at_start if versions_compare else "")

    def _follow(self, version_at_start: str, patience: float) -> None:
        changes: list[Change] = []
        self.updates.append(KindUpdate(self.kind, changes=changes, reread=self._reread))
        if self._standing and self._follow_standing_watch(self._standing, changes, version_at_start, patience):
            return
        if self._watch_until_quiet(changes, version_at_start, most=1):
            return
        # As in `_note_listed`, this kind may never reach the Nodes' version.
        own_version = current_version(self._connection, self.spec, self.namespace)
        goal = version_at_start if is_at_least(own_version, version_at_start) else own_version
        if not is_at_least(self.cursor, goal):
            self._watch_until_quiet(changes, goal, MOST_WATCHES)

    def _follow_standing_watch(
        self, standing: StandingWatches, changes: list[Change], version_at_start: str, patience: float
    ) -> bool:
        """Whether it caught up. If the watch has ended, it opens the next."""
        try:
            watch = standing.at(self._path, self.cursor)
            is_current = watch and self._read_backlog(watch, changes, version_at_start, first_wait=patience)
            if changes and is_at_least(standing.read_up_to, changes[0].obj.metadata.resource_version):
                standing.give_up()
                self._note_behind()
            elif is_current:
                return True
            watch = standing.open(self._path, self.cursor)
            if watch and self._read_backlog(watch, changes, version_at_start, first_wait=WATCH_SECONDS):
                return True
        except ClusterError:
            standing.end(self._path)
            raise
        standing.end(self._path)
        return False

    def _read_backlog(self, watch: StandingWatch, changes: list[Change], goal: str, first_wait: float) -> bool:
        """Whether it caught up, with the watch still open."""
        wait, deadline = first_wait, time.monotonic() + FOLLOW_EVERY_SECONDS
        while watch.stream.has_news(wait):
            try:
                lines = watch.stream.read()
            except ClusterError:
                return False
            if lines is None or time.monotonic() > deadline:
                return False
            for line in lines:
                self._take(line, changes)
            watch.cursor = self.cursor
            wait = 0 if is_at_least(self.cursor, goal) else QUIET_SECONDS
        return True

    def _watch_until_quiet(self, changes: list[Change], version_at_start: str, most: int) -> bool:
        """Whether it caught up."""
        for _ in range(most):
            heard_at, cursor_before = None, self.cursor
            query: dict[str, str | int] = {"watch": 1, "allowWatchBookmarks": "true", "timeoutSeconds": WATCH_SECONDS}
            try:
                for line in self._connection.lines(self._path, resourceVersion=self.cursor, **query):
                    self._take(line, changes)
                    heard_at = time.monotonic()
            except ClusterError as error:
                # A backlog too long for one request would otherwise fail every poll at the same place.
                if error.status or self.cursor == cursor_before:
                    raise
                continue
            is_quiet = heard_at is None or time.monotonic() - heard_at > QUIET_SECONDS
            if is_quiet or is_at_least(self.cursor, version_at_start):
                return True
        return False

    def _take(self, text: bytes, changes: list[Change]) -> None:
        line = self._decode_in_one_pass(text) or self._decode_odd_line(text)
        if line:
            self.cursor = line.object.metadata.resource_version or self.cursor
            if _is_wanted(line.object):
                changes.append(Change(line.object, deleted=line.type == "DELETED"))

    def _decode_in_one_pass(self, text: bytes) -> WatchLine[KubeObject] | None:
        try:
            line = self._decoder and self._decoder.decode(text)
        except DECODE_ERRORS:
            return None
        return line if line and line.type not in ("ERROR", "BOOKMARK") else None

    def _decode_odd_line(self, text: bytes) -> WatchLine[KubeObject] | None:
        """If it has no object for us, this moves the cursor past it."""
        line = decode_answer(text, _AnyLine)
        if line.type == "ERROR":
            status = decode_answer(line.object, Status)
            raise ClusterError(
                "unreachable", f"The watch on {self.spec.plural} failed: {status.message}", status=status.code
            )
        if line.type != "BOOKMARK":
            try:
                return WatchLine(line.type, self.spec.read(line.object))
            except UnreadableObjectError:
                self.unreadable += 1
        self.cursor = decode_answer(line.object, AnyObject).metadata.resource_version or self.cursor
        return None

    @cached_property
    def _decoder(self) -> msgspec.json.Decoder[WatchLine[KubeObject]] | None:
        return None if self.spec.reader else decoder_for(WatchLine[self.spec.type])  # type: ignore[name-defined]


def _is_wanted(obj: KubeObject) -> bool:
    if not isinstance(obj, Event):
        return True
    kind = obj.involved_object.kind
    if kind in EVENT_SUBJECTS:
        return obj.reason not in ROUTINE_REASONS
    # Whether or not that kind is read yet: a watch doesn't send an event again.
    return obj.type == "Warning" and is_custom(kind)
