"""Fix: remove from all three."""

import heapq

import torch
from _case import FIXED, run, watch


class Request:
    def __init__(self):
        self.kv = watch(torch.ones(1024, 1024))


class Scheduler:
    def __init__(self):
        self.by_id, self.deadlines, self.listeners = {}, [], []

    def admit(self, request):
        n = len(self.by_id)
        self.by_id[n] = request  # CULPRIT
        heapq.heappush(self.deadlines, (n, request))  # CULPRIT
        self.listeners.append(lambda: request.kv)  # CULPRIT


SCHED = Scheduler()


def step():
    SCHED.admit(Request())
    if FIXED:
        SCHED.__init__()


if __name__ == "__main__":
    run(step)
