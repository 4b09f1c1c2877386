"""Fix: log a number, not the tensor."""

import logging
import logging.handlers

import torch
from _case import FIXED, run, watch

LOG = logging.getLogger("train")
LOG.setLevel(logging.INFO)
LOG.addHandler(logging.handlers.MemoryHandler(1000))


def step():
    acts = watch(torch.ones(1024, 1024))
    LOG.info("activations %s", acts.mean().item() if FIXED else acts)  # CULPRIT


if __name__ == "__main__":
    run(step)
