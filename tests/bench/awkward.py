"""Heaps whose shapes are hard on the analysis, each at any size.

    python awkward.py SHAPE COUNT

It prints `READY pid=...`, and waits for the end of its standard input.
"""

from __future__ import annotations

import ctypes
import gc
import os
import random
import sys
import types
from collections.abc import Callable

PR_SET_PTRACER = 0x59616D61
KEPT: list[object] = []


class Cell:
    def __init__(self) -> None:
        self.right: Cell | None = None
        self.left: Cell | None = None
        self.up: Cell | None = None
        self.down: Cell | None = None
        self.neighbours: list[Cell] = []
        self.data = b""


def classes(count: int) -> None:
    """Dead classes, each with a name of its own."""
    for index in range(count):
        type(f"Generated{index}", (), {})


def modules(count: int) -> None:
    """Modules that each hold a buffer under the same name."""
    for index in range(count):
        module = sys.modules[f"generated{index}"] = types.ModuleType(f"generated{index}")
        exec("CACHE = []\ndef add(item): CACHE.append(item)", vars(module))
        module.add(bytes(64 << 10))


def closures(count: int) -> None:
    """Dead closures that refer to themselves, each with a name of its own."""
    namespace: dict[str, object] = {}
    for index in range(count):
        source = f"def make{index}(data):\n  def f{index}(): return f{index}, data\n"
        exec(f"{source}make{index}(bytes(64 << 10))", namespace)
    KEPT.append(namespace)


def grid(count: int) -> None:
    """One dead mesh, in which each cell knows the four beside it."""
    width = int(count**0.5)
    cells = [Cell() for _ in range(count)]
    for index, cell in enumerate(cells):
        if index % width:
            cell.left, cells[index - 1].right = cells[index - 1], cell
        if index >= width:
            cell.up, cells[index - width].down = cells[index - width], cell
        if index % 100 == 0:
            cell.data = bytes(64 << 10)


def mesh(count: int) -> None:
    """One dead mesh, in which each cell lists a few others at random."""
    rng = random.Random(1)
    cells = [Cell() for _ in range(count)]
    for index, cell in enumerate(cells):
        cell.neighbours = rng.choices(cells, k=4)
        if index % 100 == 0:
            cell.data = bytes(64 << 10)


def autograd(count: int) -> None:
    """A running loss: one chain of autograd nodes, with saved tensors."""
    import torch

    weight = torch.ones(4, requires_grad=True)
    total = torch.zeros(4)
    for _ in range(count // 2):
        total = total + weight * torch.ones(4)
    KEPT.append(total)


SHAPES: dict[str, Callable[[int], None]] = {
    shape.__name__: shape for shape in (classes, modules, closures, grid, mesh, autograd)
}

if __name__ == "__main__":
    # This lets a sibling attach under Yama.
    ctypes.CDLL(None).prctl(PR_SET_PTRACER, os.getppid(), 0, 0, 0)
    gc.collect()
    gc.disable()
    SHAPES[sys.argv[1]](int(sys.argv[2]))
    print(f"READY pid={os.getpid()}", flush=True)
    sys.stdin.read()
    os._exit(0)  # tearing down a deep graph takes long and shows nothing
