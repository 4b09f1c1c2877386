"""Fix: reset the token."""

import contextvars

import torch
from _case import FIXED, run, watch

SPANS = contextvars.ContextVar("SPANS", default=())


def step():
    token = SPANS.set(SPANS.get() + (watch(torch.ones(1024, 1024)),))  # CULPRIT
    if FIXED:
        SPANS.reset(token)


if __name__ == "__main__":
    run(step)
