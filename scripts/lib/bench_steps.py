"""Measures what `unpin run` costs tests/bench/training.py, in time and in memory."""

from __future__ import annotations

import json
import statistics
import subprocess
import sys
from typing import Any

PAIRS = 7
TIMED_STEPS = 1500
SNAPSHOTS = 200
MIB = 1 << 20


def train(steps: int | str, *options: str) -> Any:
    command = [sys.executable, "-W", "ignore", "tests/bench/training.py", str(steps)]
    if options:
        command[:0] = ["build/bin/unpin", "run", "--output", "/dev/null", *options, "--"]
    return json.loads(subprocess.check_output(command))


def main() -> None:
    # With --every, only the first step gets a snapshot, and it is not among the timed ones.
    for where in ("step", "torch.optim.Adam.step"):
        ratios = [
            train(TIMED_STEPS, "--check", "--at", where, "--every", "1h")["seconds"]
            / train(TIMED_STEPS)["seconds"]
            for _ in range(PAIRS)
        ]
        print(
            f"--at {where}: {statistics.median(ratios):.3f} of the time without unpin "
            f"({min(ratios):.3f} to {max(ratios):.3f})"
        )
    # Two rises after the baseline make the fourth step the watched one.
    runs = [train("leak", "--at", "leaking_step") for _ in range(PAIRS)]
    watched, later = (statistics.median(run[step] for run in runs) for step in (3, 5))
    print(f"The watched step: {watched:.3f} s, {watched / later:.0f} times a later one")
    memory = train(SNAPSHOTS, "--check", "--at", "step")["memory"]
    for name, sizes in zip(("the program", "unpin"), zip(*memory, strict=True), strict=True):
        print(f"MiB in {name}, at every 20th snapshot:", *(round(size / MIB, 1) for size in sizes))


if __name__ == "__main__":
    main()
