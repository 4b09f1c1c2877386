"""The parts of scripts/bench that need no peer: repeated looks, awkward shapes and the pause."""

from __future__ import annotations

import argparse
import json
import os
import statistics
import subprocess
import sys

from bench_heap import UNPIN, Cost, Heap, cost_of, heap_of, median_cost, show, started, timed

MIB = 1 << 20
# The smaller count of each shape in tests/bench/awkward.py.
COUNTS = {
    "classes": 20_000,
    "modules": 800,
    "closures": 4_000,
    "grid": 20_000,
    "mesh": 20_000,
    "autograd": 100_000,
}
ALLOCATORS = {"glibc": "", "jemalloc": "libjemalloc.so.2", "tcmalloc": "libtcmalloc_minimal.so.4"}


def later_look(heap: Heap, more: int) -> Cost:
    """What each of `more` further steps adds to a whole `watch`."""
    short, long = (
        cost_of(UNPIN, "watch", "-p", heap.pid, "--every=0.001", f"--steps={steps}")
        for steps in (1, 1 + more)
    )
    seconds, cpu = long.seconds - short.seconds, long.cpu_seconds - short.cpu_seconds
    return Cost(seconds / more, cpu / more, long.peak_bytes)


def looks(options: argparse.Namespace) -> None:
    """A first diagnosis and later looks, against one collection in the same process."""
    with heap_of(options.objects) as heap:

        def one_run() -> tuple[Cost, Cost]:
            first = cost_of(UNPIN, "leaks", "--json", "-p", heap.pid)
            alone = cost_of("env", "UNPIN_THREADS=1", UNPIN, "leaks", "--json", "-p", heap.pid)
            return first, alone

        # A guest may be slow to fault in memory that has been free for a while.
        runs = [one_run() for _ in range(1 + options.runs)][1:]
        first, alone = (median_cost(list(each)) for each in zip(*runs, strict=True))
        later = median_cost([later_look(heap, 40) for _ in range(options.runs)])
        pause = statistics.median(heap.diagnose().pause for _ in range(options.runs))
        resident = heap.memory("RssAnon")
        # This frees the planted cycle, which a diagnosis must name.
        collected = median_cost([heap.collect() for _ in range(3)])
        heap.ask("grow")
        growing = median_cost([later_look(heap, 5) for _ in range(min(options.runs, 2))])
    collection = collected.seconds
    show("gc.collect()", collected, f"{collected.cpu_seconds:.2f} CPU s")
    for name, cost in {
        "first diagnosis": first,
        "each later look": later,
        "each later look, while the heap grows": growing,
    }.items():
        show(
            name, cost, f"{cost.seconds / collection:.2f} collections, {cost.cpu_seconds:.2f} CPU s"
        )
        ratio = f"{cost.peak_bytes / resident:.2f} of the target's"
        show("  peak memory", f"{cost.peak_bytes / MIB:,.0f} MiB", ratio)
    show("pause", f"{pause:.3f} s", f"{pause / collection:.2f} collections")
    show(
        "first diagnosis on one thread", alone, f"{alone.seconds / first.seconds:.2f} times as long"
    )


def check(options: argparse.Namespace) -> None:
    """Each check of the Python package, with torch and Transformers loaded."""
    package = os.environ.get("UNPIN_PACKAGE", "plugin/python")
    done = subprocess.run(
        [sys.executable, "-W", "ignore", "tests/bench/checked.py", str(options.runs)],
        env={**os.environ, "PYTHONPATH": package, "UNPIN_PROGRAM": UNPIN},
        stdout=subprocess.PIPE,
        check=True,
    )
    for name, runs in json.loads(done.stdout).items():
        show(name, f"{statistics.median(runs):.2f} s")


def shapes(options: argparse.Namespace) -> None:
    """Ten times the size, in the shapes that are hard on the analysis."""
    for shape, count in COUNTS.items():
        with (
            started("tests/bench/awkward.py", shape, str(count)) as small,
            started("tests/bench/awkward.py", shape, str(10 * count)) as large,
        ):
            pairs = [
                [cost_of(UNPIN, "leaks", "--json", "-p", heap.pid) for heap in (small, large)]
                for _ in range(min(options.runs, 3))
            ]
        base, ours = (median_cost(list(each)) for each in zip(*pairs, strict=True))
        ratio = (
            f"{ours.seconds / base.seconds:.1f} times that of {count:,}; "
            f"{base.cpu_seconds:.2f} and {ours.cpu_seconds:.2f} CPU s, "
            f"{ours.cpu_seconds / base.cpu_seconds:.1f} times; {ours.peak_bytes / MIB:,.0f} MiB"
        )
        show(f"{shape}, {10 * count:,}", ours, ratio)


def payloads(options: argparse.Namespace) -> None:
    """The pause with 3 GiB in tensors of 256 KiB, under each allocator."""
    arguments = [str(options.objects), "--ballast-gib=3", "--ballast-kib=256"]
    for name, library in ALLOCATORS.items():
        with started(
            "tests/bench/heap.py", *arguments, environment={"LD_PRELOAD": library}
        ) as heap:
            runs = [timed(UNPIN, "leaks", "--json", "-p", heap.pid) for _ in range(options.runs)]
            collection = heap.ask("gc")
        pause = statistics.median(json.loads(run[2])["process"]["paused_ms"] for run in runs) / 1000
        peak = statistics.median(run[1] for run in runs)
        ratio = f"{pause / collection:.2f} collections; {peak / MIB:,.0f} MiB"
        show(f"pause with small payloads, {name}", f"{pause:.3f} s", ratio)
