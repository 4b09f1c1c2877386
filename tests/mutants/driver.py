"""What the workloads share: the loop over steps, and a payload."""

import gc
from collections.abc import Iterator

import numpy as np

WARMUP, STEPS = 2, 5
PAYLOAD_BYTES = 2 << 20


def payload() -> np.ndarray:
    """It is written to, so that its pages are resident."""
    return np.ones(PAYLOAD_BYTES // 4, np.float32)


def observe() -> None:
    """The search replaces this with its measurement."""


def steps(collector: bool = False) -> Iterator[int]:
    """A workload that needs the collector also ends each step with gc.collect()."""
    gc.collect()
    if not collector:
        gc.disable()
    for number in range(1, WARMUP + STEPS + 1):
        yield number
        if number >= WARMUP:
            observe()
