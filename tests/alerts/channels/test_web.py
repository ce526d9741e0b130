"""What a call to a secret URL guarantees, against a server on loopback that answers as each test says."""

import logging
import socket
import ssl
import threading
from contextlib import suppress

import pytest
import trustme

from alerts.channels import web
from alerts.channels.failures import DeliveryError

SECRET = "T0-secret-path"
ENDLESS = b"Location: /elsewhere\r\nContent-Length: 999999999999\r\n\r\nand so on"


@pytest.fixture
def serve():
    """Sends the answer to one caller, and keeps the connection open until the caller closes it."""
    listener = socket.create_server(("127.0.0.1", 0))

    def answer_once(answer, tls):
        with suppress(OSError):
            caller = listener.accept()[0]
            with tls.wrap_socket(caller, server_side=True) if tls else caller as caller:
                caller.recv(65536)
                caller.sendall(answer)
                while caller.recv(65536):
                    pass

    def serve(answer, tls=None):
        threading.Thread(target=answer_once, args=[answer, tls], daemon=True).start()
        return f"{'https' if tls else 'http'}://127.0.0.1:{listener.getsockname()[1]}/{SECRET}"

    with listener:
        yield serve


def outcome(url):
    try:
        web.call(url, "{}", "key")
    except DeliveryError as error:
        return str(error)
    return "accepted"


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        pytest.param(b"HTTP/1.1 200 OK\r\n" + ENDLESS, "accepted", id="endless-body"),
        pytest.param(b"HTTP/1.1 307 Go\r\n" + ENDLESS, "The service answered with status 307", id="endless-redirect"),
        pytest.param(b"HTTP/1.1 200 OK\r\nno colon\r\n\r\n", "accepted", id="malformed-header"),
        pytest.param(f"/{SECRET}?\r\n".encode(), "The service can't be reached: BadStatusLine", id="not-http"),
        pytest.param(b"", "The service took the message and gave no answer, so it may have arrived", id="no-answer"),
        pytest.param(
            b"HTTP/1.1 404 No\r\n" + ENDLESS, "The service answered with status 404: and so on", id="endless-refusal"
        ),
    ],
)
def test_an_odd_answer_neither_holds_us_up_nor_leaks_the_url(serve, monkeypatch, caplog, answer, expected):
    monkeypatch.setattr(web, "ANSWER_SECONDS", 5 if answer else 0.1)
    caplog.set_level(logging.DEBUG)
    caplog.set_level(logging.DEBUG, "urllib3")

    assert outcome(serve(answer)) == expected
    assert SECRET not in caplog.text


@pytest.mark.parametrize(
    ("is_trusted", "name", "is_accepted"),
    [(True, "127.0.0.1", True), (False, "127.0.0.1", False), (True, "other.example.com", False)],
)
def test_certificates_are_checked_against_the_systems(serve, monkeypatch, tmp_path, is_trusted, name, is_accepted):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert(name).configure_cert(tls)
    (authority if is_trusted else trustme.CA()).cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))

    refused = "The service can't be reached: TLS failed (CERTIFICATE_VERIFY_FAILED)"
    assert outcome(serve(b"HTTP/1.1 204 OK\r\n\r\n", tls)) == ("accepted" if is_accepted else refused)


def test_a_message_can_not_have_arrived_before_the_handshake_is_over(serve, monkeypatch):
    monkeypatch.setattr(web, "CONNECT_SECONDS", 0.1)

    assert outcome(serve(b"").replace("http:", "https:")) == "The service can't be reached: TimeoutError"
