import pytest

from health.objects.meta import Ref
from health.text.saying import is_quoted_in, quote, say, without_name

POD, OTHER = Ref("Pod", "shop", "web-1"), Ref("Pod", "shop", "web-10")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (say("{pod:Pod} waits for {other:pod}", pod=POD, other=OTHER), "a pod waits for pod shop/web-10"),
        (say("Container app of {pod:pod} hangs", pod=POD), "Container app hangs"),
        (say("{pod:Pod} says: {error}", pod=POD, error=quote(POD, "pod shop/web-1")), "a pod says: pod shop/web-1"),
    ],
)
def test_only_the_name_of_that_object_is_taken_out(text, expected):
    assert without_name(text, POD, "a pod").plain == expected


def test_our_own_words_are_no_quote():
    lines = [say("It failed: {error}", error=quote(POD, "no column"))]

    assert (is_quoted_in("no column", lines), is_quoted_in("failed", lines)) == (True, False)
