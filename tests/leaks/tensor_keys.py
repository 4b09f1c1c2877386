"""Fix: WeakTensorKeyDictionary (WeakKeyDictionary raises on lookup)."""

import torch
from _case import FIXED, run, watch
from torch.utils.weak import WeakTensorKeyDictionary

SCALES = WeakTensorKeyDictionary() if FIXED else {}


def step():
    weight = watch(torch.ones(1024, 1024))
    SCALES[weight] = 0.1  # CULPRIT
    assert SCALES[weight]


if __name__ == "__main__":
    run(step)
