"""Real processes that are killed, restarted or run side by side, on SQLite and on PostgreSQL."""

import json
import signal
import subprocess
import sys
import time
from collections import Counter

import pytest

from tests.support.instance import Instance
from tests.support.processes import ROOT, eventually
from tests.support.smtp import MailServer

pytestmark = pytest.mark.slow

RECIPIENTS = [f"person-{number}@example.com" for number in range(6)]


class Installation:
    """Each test has a later hour, and one new pod, to itself."""

    def __init__(self, process, smtp):
        self.process, self.smtp = process, smtp
        self.seconds, self.pods = 0, []

    def do(self, after, *jobs):
        self.seconds += after
        print(json.dumps([job | {"seconds": self.seconds} for job in jobs]), file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())

    def open_alarm(self):
        self.smtp.messages.clear()
        self.pods.append(f"web-{len(self.pods)}")
        assert self.do(3600, {"pods": self.pods}) == [0]

    def mails_by_recipient(self):
        return Counter(message["To"] for message in self.smtp.messages)


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def installation(request, tmp_path_factory):
    smtp = MailServer().start()
    options = {"EMAIL_URL": smtp.url, "KUBEVITALS_ALERT_TO": ",".join(RECIPIENTS), "PYTHONPATH": ROOT}
    if request.param == "postgresql":
        options["DATABASE_URL"] = request.getfixturevalue("postgres").new_database()
    instance = Instance(tmp_path_factory.mktemp("alerts"), **options)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    argv = [sys.executable, "-m", "tests.support.alert_process"]
    with subprocess.Popen(argv, cwd=instance.folder, env=instance.environment, **pipes) as process:
        yield Installation(process, smtp)
    smtp.stop()


@pytest.mark.parametrize(
    ("death", "repeats"),
    [
        pytest.param({"die_after": "alerts.cycle:decide"}, 0, id="after-deciding"),
        pytest.param({"die_after": "alerts.cycle:post"}, 0, id="between-the-outbox-and-the-incident"),
        pytest.param({"die_after": "alerts.state.load_and_save:StoredBoard.save"}, 0, id="before-the-commit"),
        pytest.param({"die_before": "alerts.cycle:send_due"}, 0, id="after-the-commit"),
        pytest.param({"die_before": "smtplib:SMTP.data"}, 0, id="in-mid-conversation"),
        pytest.param({"die_after": "smtplib:SMTP.data"}, 1, id="between-acceptance-and-commit"),
        pytest.param({"die_after": "alerts.cycle:send_due"}, 0, id="after-sending"),
    ],
)
def test_a_kill_at_any_step_loses_nothing_and_a_restart_resends_nothing(installation, death, repeats):
    installation.open_alarm()

    assert installation.do(40, death) == [-signal.SIGKILL]
    assert installation.do(1, {"rounds": 3}) == installation.do(1, {}) == [0]

    messages = installation.smtp.messages
    assert set(installation.mails_by_recipient()) == set(RECIPIENTS)
    assert len(messages) == len(RECIPIENTS) + repeats
    assert len({message["Message-ID"] for message in messages}) == len(RECIPIENTS)


def test_nothing_is_sent_while_the_database_can_not_be_written(installation):
    installation.open_alarm()
    installation.do(40, {"die_before": "alerts.cycle:send_due"})

    assert installation.do(1, {"read_only": True, "rounds": 3}) == [3]
    assert installation.smtp.messages == []

    installation.do(1, {})
    assert installation.mails_by_recipient() == dict.fromkeys(RECIPIENTS, 1)


def test_a_sender_that_freezes_keeps_only_its_own_message_and_only_for_30_seconds(installation):
    installation.open_alarm()

    assert installation.do(40, {"freeze_after": "smtplib:SMTP.rcpt"}) == ["frozen"]
    installation.do(1, {})
    assert installation.mails_by_recipient() == dict.fromkeys(RECIPIENTS[1:], 1)
    installation.do(30, {})
    assert installation.mails_by_recipient() == dict.fromkeys(RECIPIENTS, 1)

    assert installation.do(1, {"thaw": True}) == [0]
    assert len({message["Message-ID"] for message in installation.smtp.messages}) == len(RECIPIENTS)


def test_a_decider_that_freezes_loses_its_lock_and_repeats_nothing_when_it_wakes(installation):
    installation.open_alarm()

    assert installation.do(40, {"freeze_after": "alerts.cycle:decide", "frozen_after": 5}) == ["frozen"]
    eventually(lambda: installation.do(0, {"frozen_after": 5}) and installation.smtp.messages)
    installation.do(1, {"thaw": True})
    installation.do(1, {})

    assert installation.mails_by_recipient() == dict.fromkeys(RECIPIENTS, 1)


def test_workers_side_by_side_send_no_duplicate(installation, monkeypatch):
    installation.open_alarm()
    # A slow server leaves the others time to try the same message.
    monkeypatch.setattr(installation.smtp, "on_data", lambda _: time.sleep(0.05))

    assert installation.do(40, *[{"rounds": 15}] * 3) == [0, 0, 0]

    assert installation.mails_by_recipient() == dict.fromkeys(RECIPIENTS, 1)


def test_the_watchdogs_of_several_web_processes_mail_stopped_workers_once(installation):
    installation.open_alarm()
    installation.do(40, {"pods": installation.pods})
    installation.smtp.messages.clear()

    for after in (65, 40, 10):
        assert installation.do(after, *[{"role": "watchdog", "rounds": 5}] * 3) == [0, 0, 0]

    assert installation.mails_by_recipient() == dict.fromkeys(RECIPIENTS, 1)
    assert "not polled by kubevitals" in installation.smtp.subjects[0]


def test_mail_test_says_what_became_of_each_address(tmp_path):
    smtp = MailServer().start()
    smtp.on_recipient = lambda address: "550 no such user" if address == RECIPIENTS[0] else None
    instance = Instance(tmp_path, EMAIL_URL=smtp.url, KUBEVITALS_ALERT_TO=",".join(RECIPIENTS[:2]))

    result = instance.call("mail", "test")
    smtp.stop()

    assert result.returncode == 1
    assert result.stdout.splitlines() == [
        f"{RECIPIENTS[0]}: not sent. The mail server 127.0.0.1:{smtp.port} refused the recipient: 550 no such user. "
        "Check the address in the route's `to` or KUBEVITALS_ALERT_TO. To relay, it may need a login in EMAIL_URL",
        f"{RECIPIENTS[1]}: accepted by the server",
    ]
