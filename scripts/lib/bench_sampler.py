"""Measures what the sampler, memray and heaptrack cost the steps of tests/bench/timed_steps.py;
or, with --peak, the timeline and torch.profiler.

Each tool has a process of its own. They take short turns on one core, so a ratio compares two turns
that met the same load. A second process without any tool shows the noise.
"""

from __future__ import annotations

import argparse
import os
import random
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from contextlib import ExitStack

# The steps in a turn, and the turns of each process.
MODELS = {"layer": (20, 20), "small-llama": (5, 20), "large-llama": (1, 5)}
WARM_UP_TURNS = 2
PLAIN = "no tool"


def launchers(folder: str, is_for_peak: bool) -> dict[str, list[str]]:
    plain = {PLAIN: [sys.executable], "no tool, again": [sys.executable]}
    if is_for_peak:
        return {
            **plain,
            "run --peak": ["build/bin/unpin", "run", "--peak", "--", sys.executable],
            "torch.profiler": ["env", "PROFILE=memory", sys.executable],
            "with its stacks": ["env", "PROFILE=stacks", sys.executable],
        }
    memray = [sys.executable, "-m", "memray", "run", "--quiet", "--no-compress", "--force"]
    sampler = ["env", "LD_PRELOAD=build/lib/libunpin_sampler.so", sys.executable]
    return {
        **plain,
        "sampler": sampler,
        "memray": [*memray, "--output", f"{folder}/memray"],
        "memray --native": [*memray, "--native", "--output", f"{folder}/memray-native"],
        "heaptrack": ["heaptrack", "--raw", "--output", f"{folder}/heaptrack", sys.executable],
    }


def take_turn(process: subprocess.Popen[str], steps: int) -> float:
    assert process.stdin and process.stdout
    print(steps, file=process.stdin, flush=True)
    for line in process.stdout:
        if line.startswith("SECONDS"):
            return float(line.split()[1]) / steps
    sys.exit(f"{process.args!r} has ended")


def measure(model: str, is_for_peak: bool) -> dict[str, list[float]]:
    """The seconds of a step in each turn, from a new set of processes."""
    steps, turns = MODELS[model]
    with tempfile.TemporaryDirectory() as folder, ExitStack() as running:
        processes = {
            name: running.enter_context(
                subprocess.Popen(
                    [*launcher, "tests/bench/timed_steps.py", model],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    text=True,
                )
            )
            for name, launcher in launchers(folder, is_for_peak).items()
        }
        seconds: dict[str, list[float]] = {name: [] for name in processes}
        for _ in range(WARM_UP_TURNS + turns):
            for name in random.sample(list(processes), len(processes)):
                seconds[name].append(take_turn(processes[name], steps))
        # heaptrack prints a summary as it ends.
        for process in processes.values():
            process.communicate()
    return {name: values[WARM_UP_TURNS:] for name, values in seconds.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(MODELS), help=", ".join(MODELS))
    parser.add_argument("--runs", type=int, default=5, help="sets of processes for each model")
    parser.add_argument("--peak", action="store_true")
    options = parser.parse_args()
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    for model in options.models:
        ratios, plain = defaultdict(list), []
        for _ in range(options.runs):
            seconds = measure(model, options.peak)
            base = seconds.pop(PLAIN)
            plain += base
            for name, values in seconds.items():
                ratios[name].append(
                    statistics.median(a / b for a, b in zip(values, base, strict=True))
                )
        print(f"{model}: {1000 * statistics.median(plain):.1f} ms of CPU time a step")
        for name, found in ratios.items():
            middle = statistics.median(found)
            print(f"  {name:16} {middle:.3f} ({min(found):.3f} to {max(found):.3f})", flush=True)


if __name__ == "__main__":
    main()
