"""Fix: atexit.unregister."""

import atexit

import torch
from _case import FIXED, run, watch


class Checkpointer:
    def __init__(self):
        self.staged = watch(torch.ones(1024, 1024))
        atexit.register(self.flush)  # CULPRIT

    def flush(self):
        pass


def step():
    saver = Checkpointer()
    if FIXED:
        atexit.unregister(saver.flush)


if __name__ == "__main__":
    run(step)
