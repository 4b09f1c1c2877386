"""An evaluation loop that leaks every batch through a recursive closure.

`visit` calls itself, so it sits in its own closure, and so does everything else that it captures.
The cycle outlives each call until the collector runs, which a few large tensors never trigger.
"""

import ctypes
import gc
import importlib
import importlib.util
import os
import sys
from typing import Any

PR_SET_PTRACER = 0x59616D61

# The leak is the same with either.
arrays = importlib.import_module("torch" if importlib.util.find_spec("torch") else "numpy")


def ones(*shape: int) -> Any:
    return arrays.ones(shape, dtype=arrays.float32)


WEIGHTS = ones(1024, 256)


def tensors_in(batch: object) -> list[Any]:
    found: list[Any] = []

    def visit(node: object) -> None:
        if isinstance(node, dict):
            for child in node.values():
                visit(child)
        else:
            found.append(node)

    visit(batch)
    return found


def evaluate() -> float:
    batch = {"image": ones(2048, 1024), "extra": {"mask": ones(512, 1024)}}
    return sum(float((tensor @ WEIGHTS).mean()) for tensor in tensors_in(batch))


if __name__ == "__main__":
    # Lets a debugger started from the same shell attach under Yama's ptrace_scope=1.
    ctypes.CDLL(None).prctl(PR_SET_PTRACER, os.getppid(), 0, 0, 0)
    gc.disable()  # so that the demo is the same every time
    for _ in range(8):
        evaluate()
    print(f"READY pid={os.getpid()}", flush=True)
    sys.stdin.read()
