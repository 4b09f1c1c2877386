"""Fix: store numbers."""

import collections

import torch
from _case import FIXED, run, watch


class Meter:
    def __init__(self):
        self.series = collections.defaultdict(list)

    def update(self, **values):
        for name, value in values.items():
            self.series[name].append(value.mean().item() if FIXED else value)  # CULPRIT


METER = Meter()


def step():
    METER.update(attn=watch(torch.ones(1024, 1024)), resid=watch(torch.ones(1024, 1024)))


if __name__ == "__main__":
    run(step)
