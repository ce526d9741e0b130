from itertools import count
from types import SimpleNamespace

from workers import stale_tasks, tasks
from workers.targets import CONTEXTS_VARIABLE


def test_a_pile_of_tasks_runs_once_and_the_next_on_time_runs_again(monkeypatch):
    clock, cycles = SimpleNamespace(now=0), []
    monkeypatch.setattr(stale_tasks, "time", SimpleNamespace(monotonic=lambda: clock.now))
    monkeypatch.setattr(stale_tasks, "_began", {})
    monkeypatch.setattr(tasks, "run_cycle", lambda: cycles.append(clock.now))

    for clock.now in (0, 0.01, 0.02, 0.5, 2.4, 5):
        tasks.send_alerts.apply(**stale_tasks.every(2.5))

    assert cycles == [0, 2.4, 5]


def test_polls_that_were_queued_while_a_slow_worker_was_behind_run_once(db, monkeypatch, tmp_path):
    queue, polled = [], []
    (tmp_path / "kubeconfig").touch()
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "kubeconfig"))
    monkeypatch.setenv(CONTEXTS_VARIABLE, "lab")
    monkeypatch.setattr(stale_tasks, "time", SimpleNamespace(monotonic=count(step=7).__next__))
    monkeypatch.setattr(stale_tasks, "_began", {})
    monkeypatch.setattr(tasks.poll_cluster, "apply_async", lambda args, headers: queue.append((args, headers)))
    monkeypatch.setattr(tasks.Poller, "_poll", lambda _, claim, *__: polled.append(claim.update(claimed_until=None)))

    for rounds, polls in ((5, 1), (1, 2), (3, 3)):
        for _ in range(rounds):
            tasks.queue_polls.run()
        while queue:
            arguments, headers = queue.pop(0)
            tasks.poll_cluster.apply(arguments, headers=headers, throw=True)
        assert len(polled) == polls


def test_a_task_for_an_outdated_turn_does_not_hold_back_the_current_one(monkeypatch):
    ran = []
    monkeypatch.setattr(stale_tasks, "_began", {})
    monkeypatch.setattr(tasks, "run_cycle", lambda: ran.append(turn))

    for turn in ("outdated", "outdated", "current"):
        tasks.send_alerts.apply(**stale_tasks.every(3600, turn=turn))

    assert ran == ["outdated", "current"]
