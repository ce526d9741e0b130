"""What holds for every form."""

import re
import threading
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy

import pytest
from django.db import connection
from django.test import Client
from django.utils import timezone

from alerts.models import IncidentRecord, Message
from store.models import AuditRecord, Token
from tests.accounts.people import PASSWORD, browser_of, person
from tests.accounts.routes import ANYONE, PAGES, addresses_in, store_everything

# Enough for any of the forms.
FIELDS = {"name": "n", "role": "operator", "days": 7, "is_active": True, "node": "worker-1", "duration": "2h"}
FIELDS |= {"reason": "disks", "text": "a note", "new_password1": PASSWORD, "new_password2": PASSWORD}
FORMS = [name for name, access in PAGES.items() if access.write not in (None, ANYONE)]


def shown_token(client):
    return {"csrfmiddlewaretoken": re.search(r'csrfmiddlewaretoken" value="(\w+)', client.get("/tokens/").text)[1]}


@pytest.mark.parametrize("name", [name for name in FORMS if name != "sign-out"])
def test_a_form_that_is_sent_again_is_not_done_again(db, settings, name):
    store_everything(settings)
    address, client = addresses_in("prod")[name].partition("?")[0], browser_of(person("ada", "admin"))
    sent = FIELDS | shown_token(client) | ({"name": "", "days": [], "start": ""} if name == "new-silence" else {})
    Message.objects.update(state="failed", attempted_at=timezone.now())
    IncidentRecord.objects.update(left_open=["oncall@example.com"] if name == "close-alerts" else [])
    before = AuditRecord.objects.count()
    client.post(address, sent)
    after = AuditRecord.objects.count()

    again = client.post(address, sent, follow=True)

    assert before < after == AuditRecord.objects.count()
    assert "not done a second time" in again.text


def test_a_form_may_be_filled_in_alike_twice_and_a_mistake_is_shown_each_time(db):
    client = browser_of(person("ada", "admin"))
    wrong = FIELDS | shown_token(client) | {"name": ""}

    for _ in range(2):
        assert "This field is required" in client.post("/tokens/", wrong).text
        client.post("/tokens/", FIELDS | shown_token(client))

    assert Token.objects.count() == 2


def test_of_the_same_form_sent_at_once_only_one_is_done(transactional_db):
    client = browser_of(person("ada", "admin"))
    sent, together = FIELDS | shown_token(client), threading.Barrier(4)

    def send(_):
        own = Client()
        own.cookies = deepcopy(client.cookies)
        together.wait()
        try:
            return own.post("/tokens/", sent).status_code
        finally:
            connection.close()

    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(send, range(4))) == [200, 302, 302, 302]
    assert Token.objects.count() == 1


def test_a_signed_out_sender_is_led_back_to_the_page_of_any_form(db, settings, client):
    store_everything(settings)
    addresses = addresses_in("prod")

    def led_to(name, page):
        return client.post(addresses[name], headers={"Referer": page}).url

    assert {led_to(name, "http://testserver/nodes/?page=2") for name in FORMS} == {"/sign-in/?next=/nodes/%3Fpage%3D2"}
    assert {led_to("tokens", page) for page in ("", "http://[", "http://testserver//example.com")} == {
        "/sign-in/?next=/"
    }
