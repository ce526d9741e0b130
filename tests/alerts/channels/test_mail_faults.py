"""A test mail that fails names the server that was tried, and the setting to look at."""

import socket
from html import unescape

import pytest
import trustme

from alerts.messages.test_message import outcome_of, send_test
from tests.accounts.people import browser_of, person
from tests.support.processes import free_port
from tests.support.smtp import PASSWORD

LOGIN = "ana:s3cret%2Fpass"

pytestmark = [pytest.mark.usefixtures("world"), pytest.mark.one_database]


@pytest.fixture
def told():
    """What the page says after the test button is pressed."""

    def press(address, *phrases):
        page = browser_of(person("ada", "admin")).post("/mail/test/", follow=True).text
        line = unescape(page[page.index("oncall@example.com: not sent.") :].partition("<")[0])
        assert [each for each in (f"The mail server {address} ", *phrases) if each not in line] == [], line
        assert PASSWORD.partition("/")[0] not in page

    return press


def test_a_closed_port(use_mail_url, told):
    address = f"127.0.0.1:{free_port()}"
    use_mail_url(f"smtp://{LOGIN}@{address}")

    told(address, "refused the connection", "host and port in EMAIL_URL")


def test_an_unknown_host_is_named_with_the_default_port(use_mail_url, monkeypatch, told):
    def unknown(*_):
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")

    # Tests ask no name server.
    monkeypatch.setattr("socket.getaddrinfo", unknown)
    use_mail_url(f"smtp+tls://{LOGIN}@mial.example.com")

    told("mial.example.com:587", "can't be resolved", "host in EMAIL_URL")


@pytest.mark.parametrize("scheme", ["smtp", "smtps"])
def test_a_server_that_never_answers(use_mail_url, told, scheme):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"127.0.0.1:{listener.getsockname()[1]}"
        use_mail_url(f"{scheme}://{LOGIN}@{address}?timeout=1")

        told(address, "did not answer within 1 s", "EMAIL_URL", "firewall")


@pytest.mark.parametrize(
    ("served", "asked", "said"),
    [
        pytest.param("smtp+tls", "smtps", "did not answer in TLS", id="tls-to-a-starttls-port"),
        pytest.param("smtps", "smtp+tls", "did not answer within", id="starttls-to-a-tls-port"),
    ],
)
def test_the_wrong_kind_of_tls(secure_server, use_mail_url, told, served, asked, said):
    address = f"127.0.0.1:{secure_server(served).port}"
    use_mail_url(f"{asked}://{LOGIN}@{address}?timeout=1")

    told(address, said, "EMAIL_URL", "smtps:// for TLS from the start")


def test_starttls_to_a_server_that_has_none(smtp, use_mail_url, told):
    use_mail_url(f"smtp+tls://{LOGIN}@127.0.0.1:{smtp.port}")

    told(f"127.0.0.1:{smtp.port}", "offers no STARTTLS", "scheme and port in EMAIL_URL")


def test_a_login_to_a_server_that_takes_none(smtp, use_mail_url, told):
    use_mail_url(f"smtp://{LOGIN}@127.0.0.1:{smtp.port}")

    told(f"127.0.0.1:{smtp.port}", "takes no login", "EMAIL_URL")


@pytest.mark.parametrize("scheme", ["smtp+tls", "smtps"])
def test_a_certificate_of_an_unknown_authority(secure_server, told, scheme):
    told(f"127.0.0.1:{secure_server(scheme, issuer=trustme.CA()).port}", "is not trusted", "SSL_CERT_FILE")


def test_a_certificate_for_another_name(secure_server, use_mail_url, told):
    address = f"localhost:{secure_server('smtps').port}"
    use_mail_url(f"smtps://{LOGIN}@{address}")

    told(address, "Hostname mismatch", "name on its certificate in EMAIL_URL")


def test_a_wrong_password(secure_server, told):
    server = secure_server("smtp+tls", password="s3cret")

    told(f"127.0.0.1:{server.port}", "refused the login: 535", "user and password in EMAIL_URL")


@pytest.mark.parametrize(("served", "asked"), [("smtp+tls", "smtp"), ("smtps", "smtps")])
def test_a_missing_login_is_not_blamed_on_an_address(secure_server, use_mail_url, told, served, asked):
    address = f"127.0.0.1:{secure_server(served).port}"
    use_mail_url(f"{asked}://{address}")

    told(address, "refused us: 530", "wants a login or encryption", "EMAIL_URL")


@pytest.mark.parametrize(
    ("hook", "said", "setting"),
    [
        ("on_sender", "refused the sender kubevitals <kubevitals@localhost>: 550 not you", "KUBEVITALS_MAIL_FROM"),
        ("on_recipient", "refused the recipient: 550 not you", "KUBEVITALS_ALERT_TO"),
    ],
)
def test_a_refused_address(secure_server, told, hook, said, setting):
    server = secure_server("smtp+tls")
    setattr(server, hook, lambda _: f"550 not you, {PASSWORD}")

    told(f"127.0.0.1:{server.port}", said, setting)


def test_the_reason_of_a_failed_test_is_a_sentence(world, tmp_path):
    world.configure(routes=[{"name": "hook", "webhook": f"${{file:{tmp_path}/missing}}"}])

    (message,) = send_test("ana", ["webhook:hook"])

    assert outcome_of(message).startswith("webhook:hook: not sent. The file ")


def test_a_folder_that_cannot_be_written_is_not_called_a_server(use_mail_url, settings, tmp_path):
    settings.DATA_DIR = tmp_path
    (tmp_path / "mail").touch()
    use_mail_url("")

    (message,) = send_test("ana")

    assert f"EMAIL_URL is not set, and {tmp_path / 'mail'} can't be written" in outcome_of(message)
