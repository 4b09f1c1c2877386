"""Runs a workload in this process, and measures its growth without unpin.

`python -m mutants.probe WORKLOAD OUTPUT` writes the growth and the names of the loaded modules.
"""

from __future__ import annotations

import ctypes
import importlib
import json
import os
import runpy
import statistics
import sys
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path

LEAK_BYTES = 1 << 20
# Twice as many as are graded, so that a cache that is soon full does not pass for a leak.
CONFIRMING_STEPS = 10


def resident() -> int:
    """Anonymous and shared resident bytes, without what malloc only keeps for later."""
    ctypes.CDLL(None).malloc_trim(0)
    with open("/proc/self/status") as status:
        sizes = [line.split()[1] for line in status if line.startswith(("RssAnon", "RssShmem"))]
    return sum(int(size) << 10 for size in sizes)


def growth(workload: Path, steps: int, when_warm: Callable[[], None] = lambda: None) -> int:
    """The bytes a step: the least of the mean, the median and the mean of the later half."""
    sizes: list[int] = []

    def observe() -> None:
        if not sizes:
            when_warm()
        sizes.append(resident())

    sys.path.insert(0, str(workload.parent))
    sys.argv = [str(workload)]
    vars(importlib.import_module("driver")).update(STEPS=steps, observe=observe)
    runpy.run_path(str(workload), run_name="__main__")
    assert len(sizes) == steps + 1, "the workload ended early"
    rises = [after - before for before, after in pairwise(sizes)]
    later = rises[steps // 2 :]
    return int(min(statistics.mean(rises), statistics.median(rises), statistics.mean(later)))


if __name__ == "__main__":
    script, output = map(Path, sys.argv[1:])
    measured = growth(script, CONFIRMING_STEPS)
    output.write_text(json.dumps({"growth": measured, "modules": list(sys.modules)}))
    os._exit(0)
