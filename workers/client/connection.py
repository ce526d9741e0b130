"""GET requests to one API server, each with a timeout. Nothing here can send another method."""

import re
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from typing import NamedTuple
from urllib.parse import urlencode, urlsplit

import urllib3
from urllib3 import exceptions

from health.objects.kinds import SPECS
from workers.client.access import Access, load_access
from workers.client.answers import READ_SIZE, AnswerReader, date_of
from workers.client.credentials import Credentials, obtain_credentials
from workers.client.errors import ClusterError
from workers.client.kubeconfig import Endpoint
from workers.client.open_stream import OpenStream
from workers.client.plain_kubeconfig import plain_access
from workers.client.transport import Sockets, impersonation_headers

CONNECT_SECONDS = 5
SILENCE_SECONDS = 15
# A poll leaves a longer wait to the next poll.
LONGEST_WAIT_ON_429 = timedelta(seconds=5)
ATTEMPTS = 3
# A command has no next poll. The API server asks for up to 32 s at a time, and kubectl tries ten more times.
_ATTENDED_ATTEMPTS = 11
_ATTENDED_WAIT_IN_ALL = timedelta(minutes=2)
# Every kind is read at once, and usage and some custom kinds beside them.
POOL_SIZE = len(SPECS) + 16
_METADATA_LISTS_AT_ONCE = 4
HEADERS = {"Accept": "application/json, */*", "Accept-Encoding": "gzip", "User-Agent": "kubevitals"}
# With no alternative after it, so a server that can't leave out the data refuses.
_METADATA_ONLY = "application/json;as=PartialObjectMetadata{};g=meta.k8s.io;v=v1"
_METADATA_PREFERRED = f"{_METADATA_ONLY.format('List')}, {HEADERS['Accept']}"
_METADATA_ONLY_PATH = re.compile(
    "|".join(f"{spec.path()}|{spec.path('[^/]+')}" for spec in SPECS.values() if spec.metadata_only)
)


class Answer(NamedTuple):
    body: bytes
    # The server's clock.
    date: datetime


class Connection:
    def __init__(self, endpoint: Endpoint, credentials: Credentials | None = None, *, attended: bool = False) -> None:
        """`attended` is for a command that someone waits for, who can answer a prompt. Polls are unattended."""
        self.endpoint = endpoint
        self.credentials = credentials or obtain_credentials(endpoint, attended=attended)
        self._attended = attended
        self._announced_until = 0.0
        self._metadata_turns = threading.Semaphore(_METADATA_LISTS_AT_ONCE)
        self.access = self._load_access()
        self._headers = urllib3.HTTPHeaderDict(HEADERS)
        self._headers.extend(impersonation_headers(endpoint.user))
        self._sockets = Sockets(self.access, POOL_SIZE)
        self.server = urlsplit(self.access.server).netloc.rpartition("@")[2]
        self._reader = AnswerReader(self.server)

    def renew_credentials(self) -> bool:
        """If they are due. False if it takes a new connection to use them, as with a new certificate."""
        if time.monotonic() < self.credentials.renew_at:
            return True
        self.credentials = obtain_credentials(self.endpoint, attended=self._attended)
        if (access := self._load_access()) != self.access:
            return False
        self.access = access
        return True

    def _load_access(self) -> Access:
        return (plain_access if self.endpoint.is_plain else load_access)(self.endpoint, self.credentials.user)

    def close(self) -> None:
        self._sockets.close()

    def get(self, path: str, *, patience: float | None = None, **query: str | int) -> Answer:
        """`patience` shortens the timeouts, in seconds, for a request that a poll can do without."""
        with self._response(path, query, patience) as response:
            return Answer(self._reader.body(response, patience), date_of(response))

    def list_metadata(self, path: str, **query: str | int) -> bytes:
        """A list whose items may have nothing but their metadata. These take turns, which saves TLS handshakes."""
        with self._metadata_turns, self._response(path, query, None, _METADATA_PREFERRED) as response:
            return self._reader.body(response, None)

    def lines(self, path: str, **query: str | int) -> Iterator[bytes]:
        with self._response(path, query, None) as response:
            for batch in self._reader.lines_in(self._reader.chunks(response, None)):
                yield from batch

    def open_stream(self, path: str, patience: float, **query: str | int) -> OpenStream | None:
        """None if the answer is not one that can be read in parts."""
        with self._reader.errors_explained():
            response = self._send(path, query, patience)
        if not OpenStream.can_hold(response):
            response.close()
            return None

        def batches() -> Iterator[list[bytes]]:
            with self._reader.errors_explained():
                yield from self._reader.lines_in(response.read_chunked(READ_SIZE, decode_content=True))

        return OpenStream(response, batches())

    @contextmanager
    def _response(
        self, path: str, query: dict[str, str | int], patience: float | None, accept: str = ""
    ) -> Iterator[urllib3.BaseHTTPResponse]:
        with self._reader.errors_explained():
            response = self._send(path, query, patience, accept)
            try:
                yield response
            except BaseException:
                # Unread bytes would be taken for the next answer.
                response.close()
                raise
            finally:
                response.release_conn()

    def _send(
        self, path: str, query: dict[str, str | int], patience: float | None, accept: str = ""
    ) -> urllib3.BaseHTTPResponse:
        target = f"{path}?{urlencode(query)}".removesuffix("?")
        timeout = urllib3.Timeout(connect=CONNECT_SECONDS, read=patience or SILENCE_SECONDS)
        # A request with its own patience is one that we can do without.
        keeps_trying = self._attended and patience is None
        attempts_left, waited = _ATTENDED_ATTEMPTS if keeps_trying else ATTEMPTS, timedelta()
        headers = self._headers.copy()
        # Here, so that no caller can forget it.
        if _METADATA_ONLY_PATH.fullmatch(path):
            headers["Accept"] = _METADATA_ONLY.format("" if "watch" in query else "List")
        elif accept:
            headers["Accept"] = accept
        if authorization := self.access.authorization():
            headers["Authorization"] = authorization
        while True:
            attempts_left -= 1
            try:
                response = self._sockets.get(target, headers, timeout)
            except exceptions.ProtocolError:
                # A kept-alive connection can be closed just as we use it.
                if attempts_left:
                    continue
                raise
            except ValueError as error:
                if isinstance(error, exceptions.HTTPError):
                    raise
                # Its message would quote the header.
                raise ClusterError("unauthorized", "The token has characters that HTTP can't carry.") from None
            if response.status == 200:
                return response
            refusal = self._reader.refusal(response)
            wait = refusal.retry_after
            waited += wait
            is_temporary = refusal.status == 429 or (refusal.status >= 500 and wait)
            is_too_long = waited > _ATTENDED_WAIT_IN_ALL if keeps_trying else wait > LONGEST_WAIT_ON_429
            if not is_temporary or is_too_long or not attempts_left:
                raise refusal
            self._wait(wait.total_seconds())

    def _wait(self, seconds: float) -> None:
        # Once for all the requests that wait side by side.
        if self._attended and sys.stderr.isatty() and time.monotonic() >= self._announced_until:
            self._announced_until = time.monotonic() + seconds
            print(f"{self.server} is busy. Waiting {seconds:g} s, as it asks.", file=sys.stderr)
        time.sleep(seconds)
