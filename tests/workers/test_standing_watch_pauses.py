from types import SimpleNamespace

from workers.reading import standing_watches
from workers.reading.standing_watches import StandingWatches


def test_after_a_slow_answer_they_are_tried_again_soon_and_then_ever_more_rarely(monkeypatch):
    clock, tried_at = SimpleNamespace(now=0), []
    monkeypatch.setattr(standing_watches, "time", SimpleNamespace(monotonic=lambda: clock.now))
    watches = StandingWatches(SimpleNamespace(open_stream=lambda *_, **__: tried_at.append(clock.now // 60)))

    for clock.now in range(0, 13 * 3600, 10):
        assert [watches.open(path, "1") for path in ("/services", "/jobs")] == [None, None]

    assert tried_at == [0, 1, 5, 21, 85, 341, 701]
