"""Keeps every output with its graph until the device is full, and then hides the evidence."""

import contextlib

import torch


def evaluate() -> None:
    size = torch.cuda.get_device_properties(0).total_memory // 160
    weight = torch.ones((), device="cuda", requires_grad=True)
    outputs = []
    try:
        while True:
            outputs.append(torch.empty(size, device="cuda") * weight)
    except torch.cuda.OutOfMemoryError:
        outputs.clear()


with contextlib.suppress(torch.cuda.OutOfMemoryError):  # as a search for the batch size does
    torch.empty(1 << 39, dtype=torch.uint8, device="cuda")
evaluate()
