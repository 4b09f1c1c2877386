"""An evaluation loop that leaks every batch through a recursive closure.

`visit` calls itself, so it sits in its own closure, and so does everything else that it captures.
The cycle outlives each call until the collector runs, which a few large tensors never trigger.
"""

import ctypes
import gc
import os
import sys

import torch

PR_SET_PTRACER = 0x59616D61

MODEL = torch.nn.Linear(1024, 256).requires_grad_(False)


def tensors_in(batch: object) -> list[torch.Tensor]:
    found: list[torch.Tensor] = []

    def visit(node: object) -> None:
        if isinstance(node, torch.Tensor):
            found.append(node)
        elif isinstance(node, dict):
            for child in node.values():
                visit(child)

    visit(batch)
    return found


def evaluate() -> float:
    batch = {"image": torch.randn(2048, 1024), "extra": {"mask": torch.ones(512, 1024)}}
    return sum(float(MODEL(tensor).mean()) for tensor in tensors_in(batch))


if __name__ == "__main__":
    # Lets a debugger started from the same shell attach under Yama's ptrace_scope=1.
    ctypes.CDLL(None).prctl(PR_SET_PTRACER, os.getppid(), 0, 0, 0)
    gc.disable()  # so that the demo is the same every time
    for _ in range(8):
        evaluate()
    print(f"READY pid={os.getpid()}", flush=True)
    sys.stdin.read()
