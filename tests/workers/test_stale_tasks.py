from types import SimpleNamespace

from workers import stale_tasks, tasks


def test_a_pile_of_tasks_runs_once_and_the_next_on_time_runs_again(monkeypatch):
    clock, cycles = SimpleNamespace(now=0), []
    monkeypatch.setattr(stale_tasks, "time", SimpleNamespace(monotonic=lambda: clock.now))
    monkeypatch.setattr(stale_tasks, "_began", {})
    monkeypatch.setattr(tasks, "run_cycle", lambda: cycles.append(clock.now))

    for clock.now in (0, 0.01, 0.02, 0.5, 2.4, 5):
        tasks.send_alerts.apply(**stale_tasks.every(2.5))

    assert cycles == [0, 2.4, 5]
