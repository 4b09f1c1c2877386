"""Keeps 8 MiB at each step, and has a peak at which 256 MiB is no longer needed."""

import torch

HISTORY: list[object] = []


def step() -> None:
    scratch = torch.ones(64 << 20, device="cuda")
    HISTORY.append(scratch[: 2 << 20] * 2)
    torch.ones(96 << 20, device="cuda")


for _ in range(5):
    step()
print(torch.cuda.max_memory_allocated())
