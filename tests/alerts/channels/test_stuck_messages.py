"""A message that is slow, refused or over the cap is not repeated, not lost, and keeps no other from arriving."""

import threading
import time
from datetime import timedelta

import pytest
from django.db import connection
from django.utils import timezone

from alerts.channels import claims
from alerts.channels.sender import send_due
from alerts.messages.test_message import send_test
from alerts.models import Message
from store.config import AlertSettings
from tests.accounts.people import audited, browser_of, person
from tests.support.alerting import ONCALL, failing_pod
from tests.support.builders import NOW
from tests.support.processes import eventually


def queue(subject, at=NOW):
    times = {"created_at": at, "due_at": at}
    return Message.objects.create(message_id=f"<{subject}@x>", kind="alarm", recipient=ONCALL, subject=subject, **times)


def openings(smtp):
    return [subject.split(" prod")[0] for subject in smtp.subjects]


def test_the_answer_to_the_final_dot_may_take_longer_than_other_steps(world, smtp, use_mail_url):
    use_mail_url(f"{smtp.url}?timeout=1")
    smtp.on_accepted = lambda _: time.sleep(1.5)
    world.put(failing_pod("web-1"))

    world.run(45)

    assert (len(smtp.messages), Message.objects.get().state) == (1, "sent")


def test_no_answer_to_the_final_dot_is_said_to_be_uncertain(world, smtp, monkeypatch):
    monkeypatch.setattr("alerts.channels.smtp.FINAL_REPLY_SECONDS", 0.1)
    smtp.on_accepted = lambda _: time.sleep(0.5)

    (message,) = send_test("ana")

    assert "may have arrived" in message.error


def test_a_slow_try_keeps_its_claim_and_lets_later_mail_pass(transactional_db, smtp, monkeypatch):
    monkeypatch.setattr(claims, "RENEW_EVERY_SECONDS", 0.05)
    now, arrived, may_answer = [NOW], threading.Event(), threading.Event()
    smtp.on_data = lambda mail: mail["Subject"] == "slow" and (arrived.set() or not may_answer.wait(60))
    slow = queue("slow")

    def send():
        send_due(AlertSettings(), lambda: now[0])
        connection.close()

    first = threading.Thread(target=send)
    first.start()
    try:
        assert arrived.wait(60)
        now[0] += timedelta(minutes=9)
        eventually(lambda: Message.objects.get(pk=slow.pk).due_at > now[0], timeout=20)
        queue("later", now[0])
        send()
    finally:
        may_answer.set()
        first.join()

    assert smtp.subjects == ["later", "slow"]


def test_a_lasting_4xx_on_one_mail_holds_back_only_its_own_ending(world, smtp):
    smtp.on_data = lambda mail: "451 4.7.1 content deferred" if mail["Subject"].startswith("[WARNING]") else None
    world.add_nodes(3)
    world.put(failing_pod("web-1"))
    world.run(200)

    world.kill("worker-2")
    world.run(90)
    assert openings(smtp) == ["[CRITICAL]"]
    world.revive("worker-2")
    world.mend("web-1")
    world.run(90)
    assert openings(smtp) == ["[CRITICAL]", "Resolved:"]
    assert "web-1" not in smtp.messages[1].as_string()

    smtp.on_data = lambda _: None
    world.skip(130)
    assert openings(smtp)[2:] == ["[WARNING]", "Resolved:"]


def test_an_outage_does_not_let_a_new_alarm_overtake_an_old_recovery(world, smtp):
    world.add_nodes(3)
    world.kill("worker-2")
    world.run(90)
    smtp.stop()
    world.revive("worker-2")
    world.run(250)

    world.kill("worker-2")
    world.run(50)
    smtp.start()
    world.run(40)

    assert openings(smtp) == ["[CRITICAL]", "Resolved:", "[CRITICAL]"]


def test_endings_are_neither_counted_nor_held_by_the_cap(world, smtp):
    world.configure(hourly_cap=2)
    world.add_nodes(3)
    world.kill("worker-2")
    world.run(90)
    for name in ("web-1", "web-2"):
        world.put(failing_pod(name))
        world.run(50)
        world.mend(name)
        world.run(80)
    assert openings(smtp) == ["[CRITICAL]", *["[WARNING]", "Resolved:"] * 2]
    world.put(failing_pod("held"))
    world.run(50)

    world.revive("worker-2")
    world.mend("held")
    world.run(80)

    assert [subject[:24] for subject in smtp.subjects[5:]] == ["Resolved: prod: worker-2"]
    assert "held" not in smtp.messages[5].as_string()


@pytest.fixture
def refused(world, smtp):
    smtp.on_data = lambda _: "550 5.7.1 looks like spam"
    message = queue("the-alarm", timezone.now())
    send_due(AlertSettings(), timezone.now)
    smtp.on_data = lambda _: None
    return message


def has_banner(browser):
    return "Mail is failing" in browser.get("/alerts/").text


@pytest.mark.parametrize("how", ["one", "all", "rest"])
def test_a_refused_alarm_stays_on_the_banner_until_it_is_sent_again(refused, smtp, how):
    ana = browser_of(person("ana", "operator"))
    send_test("ana")
    assert has_banner(ana)

    for _ in range(2):
        if how == "rest":
            ana.post(f"/api/v1/mail/{ana.get('/api/v1/mail/?state=failed,pending').json()['results'][0]['id']}/retry/")
        else:
            ana.post("/mail/retry/", {"id": refused.pk} if how == "one" else {})
    send_due(AlertSettings(), timezone.now)

    assert [mail["Message-ID"] for mail in smtp.messages[1:]] == [refused.message_id]
    assert (has_banner(ana), len(audited("mail.retry"))) == (False, 1)
    assert "only a failed one" in ana.post(f"/api/v1/mail/{refused.pk}/retry/").json()["detail"]


def test_a_refused_alarm_can_be_dismissed_by_those_who_see_it(refused):
    ana, limited = browser_of(person("ana", "operator")), browser_of(person("bo", "operator", ["other"]))

    limited.post("/mail/retry/", {"id": refused.pk, "dismiss": ""})
    assert has_banner(ana)
    ana.post("/mail/retry/", {"dismiss": ""})

    assert (has_banner(ana), Message.objects.get().state) == (False, "failed")


def test_a_good_test_mail_makes_up_for_a_failed_one(world, smtp):
    ana = browser_of(person("ana"))
    smtp.on_data = lambda _: "550 no"
    send_test("ana")
    assert has_banner(ana)

    smtp.on_data = lambda _: None
    send_test("ana")

    assert not has_banner(ana)
