"""Fix: stop the thread."""

import threading

import torch
from _case import FIXED, run, watch


class Monitor:
    def __init__(self):
        self.reference = watch(torch.ones(1024, 1024))
        self.stop = threading.Event()
        self.thread = threading.Thread(target=self.loop, daemon=True)  # CULPRIT
        self.thread.start()  # CULPRIT

    def loop(self):
        self.stop.wait()


def step():
    monitor = Monitor()
    if FIXED:
        monitor.stop.set()
        monitor.thread.join()


if __name__ == "__main__":
    run(step)
