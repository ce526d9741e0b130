from datetime import datetime, timedelta

import pytest

from health.text.words import count_of, format_duration, format_time, one_line, some_of


@pytest.mark.parametrize("breaker", ["\n", "\r\n", "\x1b", "\x85", "\u2028", "\u202e"])
def test_cluster_text_stays_on_one_line(breaker):
    assert one_line(f"a{breaker}b{breaker}") == "a b"


def test_long_text_is_cut_at_the_limit():
    assert (one_line("abcde", 5), one_line("abcdef", 5)) == ("abcde", "abcd…")


@pytest.mark.parametrize(
    ("seconds", "text"),
    [(119, "119 s"), (120, "2 min"), (7199, "119 min"), (7200, "2 h"), (172800, "2 days"), (-5, "5 s")],
)
def test_a_duration_takes_the_unit_that_reads_best(seconds, text):
    assert format_duration(timedelta(seconds=seconds)) == text


def test_times_are_given_in_utc():
    assert format_time(datetime.fromisoformat("2030-01-01T01:00:00+02:00")) == "2029-12-31 23:00:00 UTC"


def test_counts_and_lists_read_as_words():
    assert (count_of(1, "pod"), count_of(1200, "pod")) == ("1 pod", "1,200 pods")
    assert (some_of("ba", 2), some_of("cba", 2)) == ("a, b", "a, b and 1 more")
