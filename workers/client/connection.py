"""GET requests to one API server, each with a timeout. Nothing here can send another method."""

import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime
from typing import NamedTuple
from urllib.parse import urlencode, urlsplit

import msgspec
import urllib3
from isal import isal_zlib
from urllib3 import exceptions

from health.objects.kinds import SPECS
from health.text.words import one_line
from workers.client.access import Access, load_access
from workers.client.credentials import Credentials, obtain_credentials
from workers.client.errors import ClusterError
from workers.client.kubeconfig import Endpoint
from workers.client.open_stream import OpenStream
from workers.client.plain_kubeconfig import plain_access
from workers.client.transport import impersonation_headers, open_pool

CONNECT_SECONDS = 5
SILENCE_SECONDS = 15
# For a whole answer, so that one which trickles ends too.
REQUEST_SECONDS = 40
# A poll leaves a longer wait to the next poll.
LONGEST_WAIT_ON_429 = timedelta(seconds=5)
ATTEMPTS = 3
# A command has no next poll. The API server asks for up to 32 s at a time, and kubectl tries ten more times.
_ATTENDED_ATTEMPTS = 11
_ATTENDED_WAIT_IN_ALL = timedelta(minutes=2)
LARGEST_ANSWER = 512 * 2**20
LARGEST_LINE = 16 * 2**20
READ_SIZE = 2**18
_GZIP_FORMAT = 31
# Every kind is read at once, and usage beside them.
POOL_SIZE = len(SPECS) + 4
HEADERS = {"Accept": "application/json, */*", "Accept-Encoding": "gzip", "User-Agent": "kubevitals"}
CAUSES = {401: "unauthorized", 403: "forbidden"}


class Answer(NamedTuple):
    body: bytes
    # The server's clock.
    date: datetime


class Status(msgspec.Struct):
    code: int = 0
    message: str = ""


class Connection:
    def __init__(self, endpoint: Endpoint, credentials: Credentials | None = None, *, attended: bool = False) -> None:
        """`attended` is for a command that someone waits for, who can answer a prompt. Polls are unattended."""
        self.endpoint = endpoint
        self.credentials = credentials or obtain_credentials(endpoint, attended=attended)
        self._attended = attended
        self._announced_until = 0.0
        self.access = self._load_access()
        self._headers = urllib3.HTTPHeaderDict(HEADERS)
        self._headers.extend(impersonation_headers(endpoint.user))
        self._pool = open_pool(self.access, POOL_SIZE)
        self.server = urlsplit(self.access.server).netloc.rpartition("@")[2]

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
        self._pool.clear()

    def get(self, path: str, *, patience: float | None = None, **query: str | int) -> Answer:
        """`patience` shortens the timeouts, in seconds, for a request that a poll can do without."""
        with self._response(path, query, patience) as response:
            return Answer(self._body(response, patience), _date_of(response))

    def lines(self, path: str, **query: str | int) -> Iterator[bytes]:
        with self._response(path, query, None) as response:
            for batch in self._lines_in(self._chunks(response, None)):
                yield from batch

    def open_stream(self, path: str, patience: float, **query: str | int) -> OpenStream | None:
        """None if the answer is not one that can be read in parts."""
        with self._errors_explained():
            response = self._send(self._address(path, query), patience)
        if not OpenStream.can_hold(response):
            response.close()
            return None

        def batches() -> Iterator[list[bytes]]:
            with self._errors_explained():
                yield from self._lines_in(response.read_chunked(READ_SIZE, decode_content=True))

        return OpenStream(response, batches())

    def _lines_in(self, chunks: Iterable[bytes]) -> Iterator[list[bytes]]:
        """It reads on while a line is incomplete, unless that chunk has completed another."""
        rest = b""
        for chunk in chunks:
            *lines, rest = (rest + chunk).split(b"\n")
            if lines:
                yield list(filter(None, lines))
            self._refuse_beyond(LARGEST_LINE, len(rest))
        if rest.strip():
            raise self._unreachable("its answer was cut short")

    def _address(self, path: str, query: dict[str, str | int]) -> str:
        return f"{self.access.server}{path}?{urlencode(query)}".removesuffix("?")

    @contextmanager
    def _errors_explained(self) -> Iterator[None]:
        try:
            yield
        except (exceptions.HTTPError, OSError) as error:
            raise self._failure(error) from error

    @contextmanager
    def _response(
        self, path: str, query: dict[str, str | int], patience: float | None
    ) -> Iterator[urllib3.BaseHTTPResponse]:
        url = self._address(path, query)
        with self._errors_explained():
            response = self._send(url, patience)
            try:
                yield response
            except BaseException:
                # Unread bytes would be taken for the next answer.
                response.close()
                raise
            finally:
                response.release_conn()

    def _send(self, url: str, patience: float | None) -> urllib3.BaseHTTPResponse:
        timeout = urllib3.Timeout(connect=CONNECT_SECONDS, read=patience or SILENCE_SECONDS)
        # A request with its own patience is one that we can do without.
        persists = self._attended and patience is None
        attempts_left, waited = _ATTENDED_ATTEMPTS if persists else ATTEMPTS, timedelta()
        headers = self._headers.copy()
        if authorization := self.access.authorization():
            headers["Authorization"] = authorization
        while True:
            attempts_left -= 1
            try:
                response = self._pool.request(
                    "GET", url, headers=headers, timeout=timeout, retries=False, preload_content=False
                )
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
            refusal = self._refusal(response)
            wait = refusal.retry_after
            waited += wait
            is_passing = refusal.status == 429 or (refusal.status >= 500 and wait)
            is_too_long = waited > _ATTENDED_WAIT_IN_ALL if persists else wait > LONGEST_WAIT_ON_429
            if not is_passing or is_too_long or not attempts_left:
                raise refusal
            self._wait(wait.total_seconds())

    def _wait(self, seconds: float) -> None:
        # Once for all the requests that wait side by side.
        if self._attended and sys.stderr.isatty() and time.monotonic() >= self._announced_until:
            self._announced_until = time.monotonic() + seconds
            print(f"{self.server} is busy. Waiting {seconds:g} s, as it asks.", file=sys.stderr)
        time.sleep(seconds)

    def _body(self, response: urllib3.BaseHTTPResponse, patience: float | None) -> bytes:
        chunks, size = [], 0
        is_gzipped = response.headers.get("Content-Encoding") == "gzip"
        for chunk in self._chunks(response, patience, decode=not is_gzipped):
            chunks.append(chunk)
            size += len(chunk)
            self._refuse_beyond(LARGEST_ANSWER, size)
        return self._inflated(b"".join(chunks)) if is_gzipped else b"".join(chunks)

    def _inflated(self, packed: bytes) -> bytes:
        """With urllib3's zlib, this would be a fifth of a `check`."""
        inflater = isal_zlib.decompressobj(wbits=_GZIP_FORMAT)
        try:
            body = inflater.decompress(packed, LARGEST_ANSWER + 1)
        except isal_zlib.error as error:  # type: ignore[misc]
            raise self._unreachable("its answer is damaged") from error
        self._refuse_beyond(LARGEST_ANSWER, len(body))
        if not inflater.eof:
            raise self._unreachable("its answer was cut short")
        return body

    def _refuse_beyond(self, limit: int, size: int) -> None:
        if size > limit:
            raise self._unreachable(f"an answer was larger than {limit >> 20} MiB")

    def _chunks(
        self, response: urllib3.BaseHTTPResponse, patience: float | None, *, decode: bool = True
    ) -> Iterator[bytes]:
        limit = patience or REQUEST_SECONDS
        deadline = time.monotonic() + limit
        while chunk := response.read1(READ_SIZE, decode_content=decode):
            if time.monotonic() > deadline:
                raise self._unreachable(f"an answer took over {limit:g} s")
            yield chunk

    def _refusal(self, response: urllib3.BaseHTTPResponse) -> ClusterError:
        try:
            message = msgspec.json.decode(self._body(response, CONNECT_SECONDS), type=Status).message
        except (ValueError, ClusterError):
            response.close()
            message = response.reason or ""
        response.release_conn()
        wait = response.headers.get("Retry-After", "")
        return ClusterError(
            CAUSES.get(response.status, "unreachable"),
            f"{self.server} answered {response.status}: {one_line(message, 300)}",
            status=response.status,
            retry_after=timedelta(seconds=int(wait[:6]) if wait.isdecimal() else response.status == 429),
        )

    def _failure(self, error: Exception) -> ClusterError:
        if isinstance(error, exceptions.ProxyError):
            return self._unreachable("the proxy can't be reached or refuses the connection")
        if isinstance(error, exceptions.NameResolutionError):
            return self._unreachable("its name does not resolve")
        if isinstance(error, exceptions.NewConnectionError):
            return self._unreachable(getattr(error.__cause__, "strerror", None) or "no connection")
        if isinstance(error, exceptions.TimeoutError | TimeoutError):
            return self._unreachable("it did not answer in time")
        if isinstance(error, exceptions.SSLError):
            return self._unreachable(f"TLS failed: {one_line(str(error), 200)}")
        return self._unreachable("its answer was cut short")

    def _unreachable(self, reason: str) -> ClusterError:
        return ClusterError("unreachable", f"Can't read from {self.server}: {reason}.")


def _date_of(response: urllib3.BaseHTTPResponse) -> datetime:
    try:
        return parsedate_to_datetime(response.headers.get("Date", "")).astimezone(UTC)
    except ValueError:
        return datetime.now(UTC)
