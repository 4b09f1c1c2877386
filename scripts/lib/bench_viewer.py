"""Times the viewer's real window on a heap of 5 million objects and on a million tensors."""

from __future__ import annotations

import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict

RUNS = 5
MILLION_TENSORS = """
import ctypes, os, torch
ctypes.CDLL(None).prctl(0x59616D61, os.getppid(), 0, 0, 0)
SHARDS = [[torch.empty(1 + (shard + n) % 99) for n in range(1000)] for shard in range(1000)]
print("READY", flush=True)
input()
"""


def take_snapshot(arguments: list[str], path: str) -> None:
    command = [sys.executable, "-W", "ignore", *arguments]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as target:
        assert target.stdout is not None
        target.stdout.readline()
        capture = ["build/bin/unpin", "snapshot", "--pid", str(target.pid), "--output", path]
        print(subprocess.check_output(capture, text=True).split(": ", 1)[1].splitlines()[0])
        target.kill()


def measure(part: str, path: str) -> None:
    seconds = defaultdict(list)
    for _ in range(RUNS):
        command = ["build/tests/viewer_bench", part, path, str(time.monotonic_ns())]
        for line in subprocess.check_output(command, text=True).splitlines():
            name, value = line.split("\t")
            seconds[name].append(float(value))
    for name, values in seconds.items():
        print(f"  {name:32} {statistics.median(values):6.3f} s, at worst {max(values):6.3f} s")


def main() -> None:
    heaps = {
        "findings": ["tests/bench/heap.py", *(sys.argv[1:] or ["5e6"])],
        "table": ["-c", MILLION_TENSORS],
    }
    with tempfile.TemporaryDirectory() as folder:
        for part, arguments in heaps.items():
            take_snapshot(arguments, f"{folder}/{part}.unpin")
            measure(part, f"{folder}/{part}.unpin")


if __name__ == "__main__":
    main()
