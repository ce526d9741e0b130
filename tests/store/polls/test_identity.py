import pytest

from store.polls.identity import Identity, Kinship, kinship

SAME, SUCCESSOR, STRANGER = Kinship
# The known UID and address, those found, and whether TLS vouches for the address.
CASES = {
    "the first poll": (("", ""), ("u", "a"), True, SAME),
    "moved, or its authority renewed": (("u", "a"), ("u", "b"), True, SAME),
    "rebuilt behind the same kubeconfig": (("u", "a"), ("v", "a"), True, SUCCESSOR),
    "another behind kubectl proxy": (("u", "a"), ("v", "a"), False, STRANGER),
    "another at another address": (("u", "a"), ("v", "b"), True, STRANGER),
    "starting, and refusing everything": (("u", "a"), ("", "a"), True, SAME),
    "another, on which we have no rights": (("u", "a"), ("", "b"), True, STRANGER),
    "rights in some namespaces only": (("", "a"), ("", "a"), True, SAME),
    "those rights, at another address": (("", "a"), ("", "b"), True, STRANGER),
    "rights were added": (("", "a"), ("u", "a"), True, SAME),
    "stored by an earlier release": (("u", ""), ("u", "a"), True, SAME),
    "stored by an earlier release, and refusing": (("u", ""), ("", "a"), True, SAME),
    "switched during the upgrade": (("u", ""), ("v", "a"), True, STRANGER),
}


@pytest.mark.parametrize(("known", "found", "is_verified", "expected"), CASES.values(), ids=CASES)
def test_who_answers(known, found, is_verified, expected):
    assert kinship(Identity(*known), Identity(*found), "", is_verified=is_verified) is expected


@pytest.mark.parametrize(
    ("known_address", "is_verified", "has_known_object", "expected"),
    [
        pytest.param("old", True, True, SAME, id="moved"),
        pytest.param("a", False, False, STRANGER, id="another-behind-a-tunnel"),
        pytest.param("a", True, False, SUCCESSOR, id="rebuilt"),
        pytest.param("", True, False, STRANGER, id="switched-during-the-upgrade"),
    ],
)
def test_with_no_uid_a_known_object_decides(known_address, is_verified, has_known_object, expected):
    known, found = Identity("", known_address), Identity("", "a")

    assert kinship(known, found, "", is_verified=is_verified, has_known_object=has_known_object) is expected


def test_only_the_cluster_that_was_accepted_takes_over():
    known, accepted, third = Identity("u", "a"), Identity("v", "b"), Identity("w", "b")

    outcomes = [kinship(known, found, str(accepted), is_verified=True) for found in (accepted, third)]

    assert outcomes == [SUCCESSOR, STRANGER]
