"""Measures unpin and its peers on tests/bench/heap.py, and prints medians and ratios."""

from __future__ import annotations

import argparse
import importlib.util
import shutil
import statistics
import subprocess
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import bench_speed
from bench_heap import UNPIN, Diagnosis, Heap, checked, heap_of, median_of, show, timed

MIB = 1 << 20


def show_memory(heap: Heap, ours: Diagnosis) -> None:
    allowed = heap.memory("RssAnon") - ours.buffer_bytes + 64 * ours.objects
    ratio = f"{ours.peak_bytes / allowed:.2f} of the heap without tensors, plus 64 B an object"
    show("  peak memory", f"{ours.peak_bytes / MIB:,.0f} MiB", ratio)


def show_diagnosis(name: str, ours: Diagnosis, ratio: str = "") -> None:
    show(f"{name}, {ours.objects / 1e6:.1f} million objects", f"{ours.seconds:.2f} s", ratio)


def measure_file(heap: Heap, ours: Diagnosis, runs: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "heap.unpin")
        timed(UNPIN, "snapshot", "--pid", heap.pid, "--output", str(path))
        size = path.stat().st_size
        show("  its snapshot", f"{size / MIB:.1f} MiB", f"{size / ours.objects:.1f} B an object")
        reports = [timed(UNPIN, "leaks", "--json", str(path)) for _ in range(runs)]
    checked(reports[0][2])
    seconds = statistics.median(report[0] for report in reports)
    show("  from that file", f"{seconds:.2f} s", f"{seconds / ours.seconds:.2f} of a capture")


def heapspy_seconds(heap: Heap, runs: int) -> float | None:
    if shutil.which("heapspy") is None:
        return None
    try:
        return statistics.median(
            timed("heapspy", "analyze", "--pid", heap.pid)[0] for _ in range(runs)
        )
    except subprocess.CalledProcessError:
        return None


def peers(options: argparse.Namespace) -> None:
    with heap_of(options.objects) as heap:
        heap.ask("pause")
        resident = heap.memory("VmRSS", "VmPTE")
        ours = median_of([heap.diagnose() for _ in range(options.runs)])
        added = heap.memory("VmRSS", "VmPTE") - resident
        show_diagnosis("unpin leaks", ours)
        show_memory(heap, ours)
        show("  added to the target", f"{added // 1024} KiB")
        measure_file(heap, ours, options.runs)
        in_lldb = heap.seconds_in_lldb(options.lldb, options.runs)
        show("  in LLDB", f"{in_lldb:.2f} s", f"{in_lldb / ours.seconds:.2f} of the command")
        others = {"heapspy analyze": heapspy_seconds(heap, options.runs)}
        # These free the planted cycle, so they go last.
        others["guppy3's census"] = heap.ask("guppy")
        others["  the same again"] = statistics.median(heap.ask("guppy") for _ in range(2))
        has_objgraph = importlib.util.find_spec("objgraph") is not None
        others["objgraph's census and one path"] = heap.ask("objgraph") if has_objgraph else None
        collection = statistics.median(heap.ask("gc") for _ in range(options.runs))
    show("  pause", f"{ours.pause:.3f} s", f"{ours.pause / collection:.2f} of a collection")
    show("gc.collect()", f"{collection:.3f} s")
    for name, seconds in others.items():
        if seconds is None:
            show(name, "did not run")
        else:
            show(name, f"{seconds:.2f} s", f"unpin takes {ours.seconds / seconds:.3f} of it")


def in_turns(first: Heap, second: Heap, runs: int) -> tuple[Diagnosis, Diagnosis]:
    """So that a change in the machine's speed affects both."""
    pairs = [(first.diagnose(), second.diagnose()) for _ in range(runs)]
    return median_of([pair[0] for pair in pairs]), median_of([pair[1] for pair in pairs])


def ballast(options: argparse.Namespace) -> None:
    with heap_of(options.objects) as light, heap_of(options.objects, "--ballast-gib", "8") as heavy:
        base, ours = in_turns(light, heavy, options.runs)
    show_diagnosis("8 GiB of tensors", ours, f"{ours.seconds / base.seconds:.2f} of none")
    show("  pause", f"{ours.pause:.3f} s", f"{ours.pause / base.pause:.2f}")
    peak = ours.peak_bytes
    show("  peak memory", f"{peak / MIB:,.0f} MiB", f"{peak / base.peak_bytes:.2f}")


def host_memory(options: argparse.Namespace) -> None:
    for objects in (options.objects / 50, options.objects):
        with heap_of(objects) as heap:
            pairs = [
                [timed(UNPIN, verb, "--pid", heap.pid)[0] for verb in ("leaks", "memory")]
                for _ in range(options.runs)
            ]
        ratio = statistics.median(memory / leaks for leaks, memory in pairs)
        seconds = statistics.median(memory for _, memory in pairs)
        name = f"unpin memory, {objects / 1e6:.1f} million added objects"
        show(name, f"{seconds:.2f} s", f"{ratio:.2f} of unpin leaks")


def growth(shape: str, factors: tuple[float, float], options: argparse.Namespace) -> None:
    smaller, larger = (options.objects * factor for factor in factors)
    with heap_of(smaller, "--shape", shape) as small, heap_of(larger, "--shape", shape) as large:
        base, ours = in_turns(small, large, min(options.runs, 3))
        ratio = ours.seconds / ours.objects / (base.seconds / base.objects)
        show_diagnosis(shape, base)
        show_diagnosis(shape, ours, f"{ratio:.2f} of the time an object")
        show("  pause", f"{ours.pause:.3f} s")
        show_memory(large, ours)


PARTS: dict[str, Callable[[argparse.Namespace], None]] = {
    "peers": peers,
    "looks": bench_speed.looks,
    "check": bench_speed.check,
    "shapes": bench_speed.shapes,
    "payloads": bench_speed.payloads,
    "ballast": ballast,
    "memory": host_memory,
    "scaling": partial(growth, "mixed", (1, 10)),
    "chain": partial(growth, "chain", (1, 4)),
    "tensors": partial(growth, "tensors", (0.4, 1.6)),
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--objects", type=float, default=5e6)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--lldb", required=True)
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"there is no part {unknown.pop()}; choose from {', '.join(PARTS)}")
    for part in options.parts or PARTS:
        PARTS[part](options)


if __name__ == "__main__":
    main()
