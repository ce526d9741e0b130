import threading

import pytest

from workers.threads import SideBySide


def test_any_number_of_jobs_run_at_once_and_all_end_within_the_block():
    together = threading.Barrier(200, timeout=60)

    with SideBySide() as pool:
        jobs = [pool.submit(together.wait) for _ in range(200)]

    assert sorted(job.result(timeout=0) for job in jobs) == list(range(200))


def test_an_error_waits_for_whoever_asks_for_the_result():
    with SideBySide() as pool:
        job = pool.submit(divmod, 1, 0)

    with pytest.raises(ZeroDivisionError):
        job.result()
