"""Measures unpin and its peers on tests/bench/heap.py, and prints medians and ratios."""

from __future__ import annotations

import json
import statistics
import subprocess
import sys
import time

RUNS = 5
PLANTED_BYTES = 64 << 20
PLANTED_NAMES = ("retry", "CACHE")


def ask(target: subprocess.Popen[str], question: str) -> float:
    assert target.stdin is not None and target.stdout is not None
    print(question, file=target.stdin, flush=True)
    return float(target.stdout.readline())


def diagnose(pid: int) -> float:
    """The seconds that a diagnosis takes; it must name both planted leaks."""
    start = time.perf_counter()
    report = subprocess.check_output(["build/bin/unpin", "leaks", "--pid", str(pid), "--json"])
    seconds = time.perf_counter() - start
    labels = [
        finding["fixes"][0]["edges"][0]["label"]
        for finding in json.loads(report)["findings"]
        if finding["bytes"] == PLANTED_BYTES and finding["fixes"]
    ]
    for name in PLANTED_NAMES:
        if not any(name in label for label in labels):
            sys.exit(f"the leak through {name} was not found; the fixes were {labels}")
    return seconds


def main() -> None:
    command = [sys.executable, "-W", "ignore", "tests/bench/heap.py", *sys.argv[1:]]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as target:
        assert target.stdout is not None
        target.stdout.readline()
        ask(target, "pause")
        runs = [(diagnose(target.pid), ask(target, "pause")) for _ in range(RUNS)]
        # The peers free the planted cycle, so they go last.
        census = ask(target, "guppy")
        collection = statistics.median(ask(target, "gc") for _ in range(RUNS))
    seconds, pause = (statistics.median(column) for column in zip(*runs, strict=True))
    print(f"unpin leaks, both leaks found  {seconds:6.2f} s  {seconds / census:.2f} of the census")
    print(
        f"pause of the target            {pause:6.2f} s  {pause / collection:.2f} of a collection"
    )
    print(f"guppy3's census                {census:6.2f} s")
    print(f"gc.collect()                   {collection:6.2f} s")


if __name__ == "__main__":
    main()
