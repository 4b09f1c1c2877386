"""A background scheduler runs one job on an array at each step, and drops another."""

import gc
import threading
import time

from apscheduler.events import EVENT_JOB_EXECUTED
from apscheduler.schedulers.background import BackgroundScheduler
from driver import payload, steps


def schedule() -> None:
    done, results = threading.Event(), []

    def on_done(event: object) -> None:
        results.append(event.retval)
        done.set()

    scheduler.add_listener(on_done, EVENT_JOB_EXECUTED)
    scheduler.add_job(lambda data: data * 2, args=[payload()])
    assert done.wait(5)
    scheduler.remove_listener(on_done)
    scheduler.add_job(lambda data: None, "interval", hours=1, args=[payload()]).remove()


def step() -> None:
    schedule()
    time.sleep(0.01)
    gc.collect()


scheduler = BackgroundScheduler(timezone="UTC")
scheduler.start()
for _ in steps(collector=True):
    step()
