"""Making a text, keeping it, and wording it for a limited reader."""

import shlex
from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as some

from health.objects.meta import Ref
from health.text.parts import NOTHING, Command, Name, Quote, Text, Time
from health.text.saying import as_clause, as_sentence, command, joined, listed, our_words, quote, say
from health.text.scoping import scoped, scoped_texts
from health.text.storing import Texts, references_in, texts_from
from health.text.words import one_line

CART, PG = Ref("Deployment", "shop", "cart"), Ref("Pod", "data", "pg-0")
NODE, DNS = Ref("Node", "", "worker-1"), Ref("Deployment", "kube-system", "coredns")
NOON = datetime(2030, 1, 1, 12, tzinfo=UTC)


def in_shop(namespace):
    return namespace == "shop"


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ("", "shop/cart"),
        ("name", "cart"),
        ("kind", "Deployment shop/cart"),
        ("kind name", "Deployment cart"),
        ("workload", "workload shop/cart"),
        ("workload name", "workload cart"),
    ],
)
def test_an_object_is_named_as_its_placeholder_says(spec, words):
    assert say(f"{{x:{spec}}}", x=CART).parts == (Name(words, CART),)


def test_times_numbers_and_other_texts_go_in_whole():
    text = say("{n:,} since {at}: {said}", n=1200, at=NOON, said=quote(PG, "no {such} file"))

    assert text.plain == "1,200 since 2030-01-01 12:00:00 UTC: no {such} file"
    assert text.parts[-3:] == (Time("2030-01-01 12:00:00 UTC", NOON), ": ", Quote("no {such} file", "data"))


def test_lists_and_sentences():
    assert listed([PG, NODE, CART], 2).plain == "data/pg-0, shop/cart and 1 more"
    assert joined([our_words("a"), NOTHING, our_words("b")], "; ").plain == "a; b"
    assert as_sentence(say("{x:pod} fails", x=PG)).plain == "Pod data/pg-0 fails."
    assert as_sentence(say("{x} fails", x=PG)).plain == "data/pg-0 fails."
    assert as_clause(say("Its pod fails")).plain == "its pod fails"


@pytest.mark.parametrize("flatten", [str, "{}".format])
def test_a_text_cannot_be_flattened_by_accident(flatten):
    with pytest.raises(TypeError, match="use say"):
        flatten(say("{x}", x=PG))


def test_a_command_keeps_odd_arguments_whole():
    arguments = ["kubectl", "--context", "it's $(odd); really"]

    (step,) = texts_from(*Texts(NOTHING, remedy=[command(*arguments)]).stored()).remedy

    assert step.is_command
    assert shlex.split(step.plain) == arguments


def test_text_cannot_pass_for_a_command():
    stored = Texts(NOTHING, remedy=[quote(PG, "$ reboot"), NOTHING, our_words("see\n$ reboot")]).stored()

    assert stored.remedy == "reboot\nsee $ reboot"
    assert [step.is_command for step in texts_from(*stored).remedy] == [False, False]


FOR_SHOP = {
    "their own object": (say("{x:kind} fails", x=CART), "Deployment shop/cart fails"),
    "a node": (say("{x:Node}: {y}", x=NODE, y=quote(NODE, "PLEG")), "Node worker-1: PLEG"),
    "another team's object": (say("held by {x:pod}", x=PG), "held by a Pod in another namespace"),
    "at the start of a sentence": (say("Full. {x} holds it", x=PG), "Full. A Pod in another namespace holds it"),
    "several": (listed([PG, PG._replace(name="pg-1"), CART]), "2 Pods in other namespaces, shop/cart"),
    "several, with others between them": (
        listed([PG, CART, Ref("Pod", "web", "a"), Ref("Job", "web", "b"), Ref("Pod", "web", "c")]),
        "3 Pods in other namespaces, shop/cart, a Job in another namespace",
    ),
    "two lists": (
        say("of {x}, {y}; then {x}", x=PG, y=CART),
        "of a Pod in another namespace, shop/cart; then a Pod in another namespace",
    ),
    "a namespace": (say("in {x:namespace}", x=Ref("Namespace", "", "data")), "in another namespace"),
    "a custom kind's group": (
        say("of {x}", x=Ref("Index.data.example", "data", "a")),
        "of an Index in another namespace",
    ),
    "their own quote, whatever it names": (quote(CART, "lookup pg.data.svc: refused"), "lookup pg.data.svc: refused"),
    "another team's quote": (say("It wrote: {x}", x=quote(PG, "oops")), "It wrote: [left out]"),
    "a system part, but not its words": (
        say("{x}: {y}", x=DNS, y=quote(DNS, "a.data")),
        "kube-system/coredns: [left out]",
    ),
    "their own command": (command("kubectl", "get", namespace="shop"), "kubectl get"),
    "another team's command": (command("kubectl", "get", namespace="data"), ""),
}


@pytest.mark.parametrize(("text", "shown"), FOR_SHOP.values(), ids=FOR_SHOP)
def test_what_a_limited_reader_gets(text, shown):
    assert scoped(text, in_shop).plain == shown


def test_a_step_never_seems_to_introduce_another_command_than_its_own():
    theirs, ours = (command("kubectl", "get", namespace=each) for each in ("data", "shop"))
    remedy = [say("Read its Lease:"), theirs, theirs, say("Then its log:"), theirs, ours]

    shown = scoped_texts(Texts(NOTHING, remedy=remedy), in_shop, "").remedy

    assert [step.plain[:10] for step in shown] == ["Read its L", "[A command", "Then its l", "[A command", "kubectl ge"]


def test_text_from_an_earlier_release_is_whole_for_all_but_limited_readers():
    texts = texts_from("Pod data/pg fails", ["It wrote: x"], "Look:\n$ kubectl logs pg", "")

    assert [(step.plain, step.is_command) for step in texts.remedy] == [("Look:", False), ("kubectl logs pg", True)]
    assert scoped_texts(texts, in_shop, "a title").stored()[:3] == ("a title", (), "")


def test_references_are_the_named_objects_once_each():
    texts = Texts(say("{a} on {b}", a=PG, b=NODE), [say("{a}: {b}", a=PG, b=quote(CART, "x"))], [say("{a}", a=DNS)])

    assert references_in(texts.stored().marks) == [PG, NODE, DNS]


OURS = some.text("ab $\n\t\0é\u2028\u00a0", max_size=6) | some.just("a" * 290)
HIDDEN = some.text("XY $\n\u202e", min_size=1, max_size=6) | some.just("X" * 990)
PARTS = OURS | some.builds(Quote, HIDDEN, some.just("data")) | some.builds(Name, HIDDEN, some.just(PG))
TEXTS = some.builds(Text, some.lists(PARTS, max_size=5).map(tuple))
COMMANDS = some.builds(Text, some.tuples(some.builds(Command, HIDDEN, some.just("data"))))


@settings(derandomize=True, max_examples=200, deadline=None)
@given(TEXTS, some.lists(TEXTS, max_size=2), some.lists(TEXTS | COMMANDS, max_size=2))
def test_marks_stay_on_their_words_however_a_line_is_tidied_or_cut(summary, evidence, remedy):
    stored = Texts(summary, evidence, remedy).stored()
    texts = texts_from(*stored)
    shown = scoped_texts(texts, in_shop, "").stored()

    assert stored.summary.split() == one_line(stored.summary, 300).split()
    assert texts.stored()[:3] == stored[:3]
    assert not {"X", "Y"} & {*shown.summary, *"".join(shown.evidence), *shown.remedy}
