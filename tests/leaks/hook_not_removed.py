"""Fix: handle.remove()."""

import torch
from _case import FIXED, run, watch
from torch import nn

NET = nn.Sequential(nn.Linear(8, 8), nn.ReLU(), nn.Linear(8, 8))


def step():
    mask = watch(torch.ones(1024, 1024))
    handle = NET[1].register_forward_hook(lambda m, i, o: o * mask[0, :8])  # CULPRIT
    with torch.no_grad():
        NET(torch.ones(8))
    if FIXED:
        handle.remove()


if __name__ == "__main__":
    run(step)
