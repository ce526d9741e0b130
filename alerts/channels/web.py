"""Call a webhook or the heartbeat URL. These URLs are credentials, so no error or log repeats any part of them."""

import logging
import ssl
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from contextvars import ContextVar
from datetime import timedelta
from http.client import RemoteDisconnected
from typing import NamedTuple
from urllib.parse import unquote_to_bytes, urlsplit

from requests import PreparedRequest, Request
from requests.adapters import HTTPAdapter
from requests.auth import HTTPBasicAuth
from requests.utils import get_environ_proxies
from urllib3.exceptions import HTTPError, ReadTimeoutError

from alerts.channels.answers import reason_in
from alerts.channels.failures import DeliveryError, Fault

CONNECT_SECONDS = 5
# A service has the whole message by then, so giving up early makes copies.
ANSWER_SECONDS = 30
_LONGEST_REFUSAL = 2048
# The first reject the request itself, so other messages need not wait. Any other is about the URL or the service.
_FAULTS = dict.fromkeys((400, 413, 415, 422), Fault.PERMANENT) | dict.fromkeys((404, 410), Fault.MISSING)

# While it is set, it gets the records that would have been logged.
_withheld: ContextVar[list[logging.LogRecord] | None] = ContextVar("withheld", default=None)


def _may_log(record: logging.LogRecord) -> bool:
    withheld = _withheld.get()
    if withheld is not None:
        # Apprise logs that a call failed, but not with which error.
        record.exc_info = sys.exc_info()
        withheld.append(record)
    return withheld is None


# These log the URL of each request, and again in a warning if the answer is malformed.
for _logger in ("urllib3.connection", "urllib3.connectionpool", "apprise"):
    logging.getLogger(_logger).addFilter(_may_log)


@contextmanager
def unlogged() -> Iterator[list[logging.LogRecord]]:
    withheld: list[logging.LogRecord] = []
    token = _withheld.set(withheld)
    try:
        yield withheld
    finally:
        _withheld.reset(token)


class _SystemTrustAdapter(HTTPAdapter):
    def cert_verify(self, *arguments: object, **options: object) -> None:
        """Leaves out requests' own list of authorities, so certificates are checked against the system's."""


class Answer(NamedTuple):
    status: int
    headers: Mapping[str, str]
    # Only its start.
    body: bytes


def call(url: str, json: str | None = None, idempotency_key: str = "", secrets: Sequence[str] = ()) -> None:
    """A POST if there is `json`, else a GET. `secrets` are those in `json`, which an answer may quote."""
    ask(url, json, {} if json is None else {"Idempotency-Key": idempotency_key}, secrets=secrets)


def ask(
    url: str, json: str | None, headers: dict[str, str], most_bytes: int = 0, secrets: Sequence[str] = ()
) -> Answer:
    """As `call`, with the answer."""
    headers = {"User-Agent": "kubevitals", **headers}
    if json is not None:
        headers["Content-Type"] = "application/json"
    try:
        with unlogged():
            request = _request(url, headers, json)
            answer = _answer_to(request, most_bytes)
    except (OSError, HTTPError, ValueError) as error:
        raise failure_from(error) from None
    # A redirect is a failure too: a redirected POST would lose its body and still look like a success.
    if not 200 <= answer.status < 300:
        login = str(request.headers.get("Authorization", "")).rpartition(" ")[2]
        raise _refusal(answer, [url, login, *secrets])
    return answer


def failure_from(error: BaseException) -> DeliveryError:
    """For a call that got no answer."""
    if fault := _fault_after_sending(error):
        return DeliveryError("The service took the message and gave no answer, so it may have arrived", fault)
    return DeliveryError(f"The service can't be reached: {_cause(error)}", Fault.RECIPIENT)


def _refusal(answer: Answer, secrets: Sequence[str]) -> DeliveryError:
    fault = _FAULTS.get(answer.status, Fault.RECIPIENT)
    retry_after = answer.headers.get("Retry-After", "")
    wait = timedelta(seconds=int(retry_after) if retry_after.isdecimal() and len(retry_after) < 7 else 0)
    reason = reason_in(answer.body.decode(errors="replace"), secrets)
    return DeliveryError(f"The service answered with status {answer.status}{reason and ': '}{reason}", fault, wait)


def _request(url: str, headers: dict[str, str], json: str | None) -> PreparedRequest:
    parts = urlsplit(url)
    address = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
    request = Request("POST" if json else "GET", address, headers, data=json and json.encode())
    if parts.username:
        # As bytes, because requests would encode text as Latin-1.
        request.auth = HTTPBasicAuth(unquote_to_bytes(parts.username), unquote_to_bytes(parts.password or ""))
    return request.prepare()


def _answer_to(request: PreparedRequest, most_bytes: int) -> Answer:
    proxies, timeout = get_environ_proxies(request.url or ""), (CONNECT_SECONDS, ANSWER_SECONDS)
    # The answer's body may be endless, so little or none is read. A `Session` would read all that of a redirect.
    with (
        closing(_SystemTrustAdapter()) as adapter,
        adapter.send(request, stream=True, timeout=timeout, proxies=proxies) as response,
    ):
        body = b""
        if response.status_code >= 400:
            # One read, and the status stands even if that fails.
            with suppress(OSError, HTTPError):
                body = response.raw.read1(_LONGEST_REFUSAL, decode_content=True)
        elif most_bytes:
            body = response.raw.read(most_bytes, decode_content=True)
        return Answer(response.status_code, response.headers, body)


def _fault_after_sending(error: BaseException) -> Fault | None:
    """None unless the request was sent, and then the time ran out or the other side hung up."""
    chain = [error]
    while inner := chain[-1].__cause__ or chain[-1].__context__:
        chain.append(inner)
    # urllib3 also calls it a read timeout if the TLS handshake takes too long.
    is_in_handshake = any("handshake" in str(each) for each in chain if isinstance(each, TimeoutError))
    if not is_in_handshake and any(isinstance(each, ReadTimeoutError) for each in chain):
        return Fault.UNANSWERED
    return Fault.HUNG_UP if any(isinstance(each, RemoteDisconnected) for each in chain) else None


def _cause(error: BaseException) -> str:
    """From the innermost error, as the ones around it quote the URL."""
    while not (isinstance(error, OSError) and error.strerror) and (inner := error.__cause__ or error.__context__):
        error = inner
    if isinstance(error, ssl.SSLError):
        return f"TLS failed ({error.reason})"
    return (isinstance(error, OSError) and isinstance(error.strerror, str) and error.strerror) or type(error).__name__
