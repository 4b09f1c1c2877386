"""Fix: default to None."""

import torch
from _case import FIXED, run, watch


def pyramid(x, feats=[]):  # CULPRIT
    if FIXED:
        feats = []
    feats.append(x)  # CULPRIT
    return feats[-1]


def step():
    pyramid(watch(torch.ones(1024, 1024)))


if __name__ == "__main__":
    run(step)
