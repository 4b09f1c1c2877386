"""Fix: do not give self to finalize."""

import weakref

import torch
from _case import FIXED, run, watch


class Engine:
    def __init__(self):
        self.cache = watch(torch.ones(1024, 1024))
        self._finalizer = weakref.finalize(self, int if FIXED else self.shutdown)  # CULPRIT

    def shutdown(self):
        pass


def step():
    Engine()


if __name__ == "__main__":
    run(step)
