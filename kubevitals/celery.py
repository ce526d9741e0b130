"""The Celery app."""

import os
import time
import warnings
from typing import Any

from celery import Celery
from celery.beat import Scheduler
from celery.exceptions import SecurityWarning
from celery.signals import setup_logging
from django.conf import settings

from kubevitals.runtime.import_path import working_folder_last
from store.config.file import current_config
from workers.stale_tasks import every

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "kubevitals.settings")
# Django's checks would load every page and API module into each worker.
os.environ["CELERY_SKIP_CHECKS"] = "1"
# This warns of running as root, whose danger is pickled tasks. Only JSON is accepted.
warnings.simplefilter("ignore", SecurityWarning)

POLL_QUEUE, MAIL_QUEUE = "polls", "mail"
ALERT_SECONDS, RETENTION_SECONDS = 2.5, 60


def _broker() -> dict[str, Any]:
    # A demo beside a real instance must not take its tasks.
    name = "demo" if settings.DEMO else "broker"
    if settings.REDIS_URL:
        timeouts = {"socket_timeout": 10, "socket_connect_timeout": 5, "socket_keepalive": True}
        return {
            "broker_url": settings.REDIS_URL,
            "broker_transport_options": {"global_keyprefix": f"kubevitals:{name}:", **timeouts},
        }
    folder = settings.DATA_DIR / name
    folder.mkdir(exist_ok=True)
    folders = dict.fromkeys(("data_folder_in", "data_folder_out", "control_folder"), str(folder))
    return {
        "broker_url": "filesystem://localhost",
        "broker_transport": "kubevitals.runtime.broker:Transport",
        "broker_transport_options": {**folders, "polling_interval": 0.2},
    }


with working_folder_last():
    app = Celery("kubevitals", include=["workers.tasks"])
app.conf.update(
    **_broker(),
    broker_connection_max_retries=None,
    broker_connection_retry_on_startup=True,
    task_default_queue=POLL_QUEUE,
    task_routes={"workers.tasks.send_alerts": {"queue": MAIL_QUEUE}},
    task_ignore_result=True,
    # Polls mostly wait, and threads can share each cluster's snapshot.
    worker_pool="threads",
    worker_prefetch_multiplier=1,
    worker_enable_remote_control=False,
    worker_cancel_long_running_tasks_on_connection_loss=False,
    beat_scheduler="kubevitals.celery:SteadyScheduler",
)


@setup_logging.connect
def _keep_djangos_logging(**_: object) -> None:
    """Any receiver stops Celery from setting up its own."""


class SteadyScheduler(Scheduler):
    """Queues every task at start-up and then by the monotonic clock. Celery's own stalls if the clock is put back."""

    def setup_schedule(self) -> None:
        self.due: dict[str, float] = {}

    def tick(self, *_: object, **__: object) -> float:
        intervals = {
            "queue_polls": current_config().poll_interval.total_seconds(),
            "send_alerts": ALERT_SECONDS,
            "delete_expired": RETENTION_SECONDS,
        }
        for task, interval in intervals.items():
            if time.monotonic() >= self.due.get(task, 0):
                self.due[task] = time.monotonic() + interval
                entry = self.Entry(name=task, task=f"workers.tasks.{task}", options=every(interval), app=self.app)
                self.apply_entry(entry)
        return max(0.05, min(self.due.values()) - time.monotonic())
