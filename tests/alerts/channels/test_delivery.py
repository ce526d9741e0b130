"""From the outbox to a real SMTP server."""

import email
import email.policy
from base64 import b64encode
from types import SimpleNamespace

import pytest
import trustme

from alerts.messages.test_message import outcome_of, send_test
from alerts.models import Message
from alerts.queries import trouble_for
from kubevitals.doctor.servers import check_mail
from store.accounts.viewer import Viewer
from store.config import Config
from store.models import Role
from tests.support.alerting import ONCALL, failing_pod, html_of, text_of
from tests.support.builders import condition, node
from tests.support.smtp import PASSWORD, MailServer

ADMIN = Viewer("ana", Role.ADMIN)


@pytest.fixture(autouse=True)
def alarm(world):
    world.add_nodes(1)
    world.put(failing_pod("web-1"))


def test_an_outage_loses_nothing_keeps_the_order_and_is_shown(world, smtp):
    smtp.stop()
    world.run(40)
    world.mend("web-1")
    world.run(120)
    (mail,) = trouble_for(ADMIN, world.clock()).channels
    assert (mail.count, "refused" in mail.latest.error) == (2, True)

    smtp.start()
    world.skip(130)

    assert [subject.split(" prod")[0] for subject in smtp.subjects] == ["[WARNING]", "Resolved:"]
    assert trouble_for(ADMIN, world.clock()) is None


def test_4xx_replies_are_retried_with_backoff_and_the_same_message_id(world, smtp):
    tries = []

    def refuse_three_times(message):
        tries.append((world.seconds, message["Message-ID"]))
        return "451 4.3.0 try later" if len(tries) <= 3 else None

    smtp.on_data = refuse_three_times
    world.run(90)

    (accepted,) = smtp.messages
    assert tries == [(seconds, accepted["Message-ID"]) for seconds in (30, 35, 45, 65)]


@pytest.mark.parametrize(
    ("reply", "state"),
    [
        pytest.param("550 no such user", "failed", id="for-good"),
        pytest.param("452 mailbox full", "pending", id="for-now"),
    ],
)
def test_a_refused_recipient_does_not_block_the_others(world, smtp, settings, reply, state):
    settings.ALERT_TO = ["gone@example.com", ONCALL]
    smtp.on_recipient = lambda address: reply if address != ONCALL else None

    world.run(35)

    assert [message["To"] for message in smtp.messages] == [ONCALL]
    refused = trouble_for(ADMIN, world.clock()).channels[0].latest
    assert (refused.recipient, refused.state, reply in refused.error) == ("gone@example.com", state, True)


def test_a_retry_is_not_put_off_by_our_clock_going_back(world, smtp):
    smtp.stop()
    world.run(35)

    smtp.start()
    world.clock_error = -3600
    world.cycle()

    assert len(smtp.messages) == 1


def test_mail_about_what_is_over_is_given_up_only_after_days_of_tries(world, smtp):
    smtp.stop()
    world.run(35)
    world.remove("web-1")
    world.run(5)
    world.skip(4 * 86400 + 10)
    alarms = Message.objects.filter(kind="alarm")
    assert alarms.get().state == "pending"

    for _ in range(10):
        world.skip(130)
    assert (alarms.get().state, alarms.get().is_final) == ("failed", True)


@pytest.mark.parametrize("scheme", [pytest.param("smtp+tls", id="starttls"), pytest.param("smtps", id="tls")])
def test_tls_and_login_work(secure_server, scheme):
    server = secure_server(scheme)

    (message,) = send_test("ana")

    assert outcome_of(message) == f"{ONCALL}: accepted by the server"
    assert server.subjects == ["Test mail from kubevitals"]


@pytest.mark.parametrize(
    ("options", "said"),
    [
        pytest.param({"password": "wrong"}, "refused the login: 535", id="wrong-password"),
        pytest.param({"issuer": trustme.CA()}, "CERTIFICATE_VERIFY_FAILED", id="unknown-authority"),
    ],
)
def test_a_failed_handshake_is_named_and_the_mail_kept(world, secure_server, options, said):
    server = secure_server("smtp+tls", **options)

    world.run(35)

    message = Message.objects.get()
    assert (server.messages, message.state, said in message.error) == ([], "pending", True)


def test_a_plain_url_with_a_login_uses_starttls(secure_server, use_mail_url):
    server = secure_server("smtp+tls")
    use_mail_url(f"smtp://ana:s3cret%2Fpass@127.0.0.1:{server.port}")

    send_test("ana")

    assert (len(server.messages), server.logins) == (1, [True])


def test_a_plain_url_gives_no_password_to_a_server_that_is_not_trusted(secure_server, use_mail_url):
    server = secure_server("smtp+tls", issuer=trustme.CA())
    use_mail_url(f"smtp://ana:s3cret%2Fpass@127.0.0.1:{server.port}")

    (message,) = send_test("ana")

    assert (server.logins, "SSL_CERT_FILE" in message.error) == ([], True)


@pytest.mark.parametrize(
    ("is_elsewhere", "option", "doctor_says"),
    [(True, "", "failed"), (True, "?starttls=off", "warning"), (False, "", "ok")],
    ids=["refused", "asked for", "on this machine"],
)
def test_a_password_crosses_no_network_unencrypted_by_default(
    use_mail_url, monkeypatch, request, is_elsewhere, option, doctor_says
):
    server = MailServer(login=("ana", PASSWORD)).start()
    request.addfinalizer(server.stop)
    use_mail_url(f"smtp://ana:s3cret%2Fpass@127.0.0.1:{server.port}{option}")
    if is_elsewhere:
        # Tests have only loopback.
        monkeypatch.setattr("alerts.channels.smtp.ip_address", lambda address: SimpleNamespace(is_loopback=False))

    (message,), (result,) = send_test("ana"), check_mail(Config())

    is_refused = doctor_says == "failed"
    assert (result.outcome, server.logins) == (doctor_says, [] if is_refused else [False, False])
    assert [is_refused] * 2 == ["add ?starttls=off" in text for text in (message.error, result.mend)]


def test_a_server_that_quotes_the_password_does_not_get_it_stored_or_logged(secure_server, caplog):
    encoded = b64encode(f"\0ana\0{PASSWORD}".encode()).decode()
    secure_server("smtps").on_data = lambda _: f"554 not for {PASSWORD} or {encoded}"

    (message,) = send_test("ana")

    assert "554 not for *** or ***. " in message.error
    assert "554 not for *** or ***" in caplog.text


def test_without_a_server_mail_is_written_to_files(world, use_mail_url, settings, tmp_path):
    settings.DATA_DIR = tmp_path
    use_mail_url("")

    world.run(35)

    (path,) = (tmp_path / "mail").iterdir()
    message = email.message_from_bytes(path.read_bytes(), policy=email.policy.default)
    assert (path.suffix, message["To"]) == (".eml", ONCALL)
    assert "shop/web-1" in text_of(message)


def test_newlines_and_markup_in_cluster_text_stay_text(world, smtp):
    hostile = "=?utf-8?q?=0A?= é\r\nBcc: x@example.com\r\n.\r\n$ rm -rf /\n<script>alert(1)</script>" + "y" * 3000
    world.mend("web-1")
    # A real API server refuses such a name, but not one that an owner reference or an error gives.
    world.put(node(hostile[:40], status={"conditions": [condition("Ready", "False", message=hostile)]}))

    world.run(35)

    (message,) = smtp.messages
    assert (message["Bcc"], message.defects) == (None, [])
    assert "= ?utf-8?q?=0A?= é Bcc: x@example.com" in message["Subject"]
    assert "<script>alert(1)</script>" in text_of(message)
    assert not [line for line in text_of(message).splitlines() if line.strip().startswith(("$ rm", "Bcc"))]
    assert "<script" not in html_of(message)
    assert "&lt;script&gt;" in html_of(message)
