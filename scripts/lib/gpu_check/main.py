"""Holds unpin against the GPU of this machine, in under nine minutes."""

from __future__ import annotations

import argparse
import ctypes
import json
import os
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Callable
from importlib import metadata
from pathlib import Path
from typing import Any

import checks
import pool_checks
import verb_checks
from rig import HERE, Absent, Mismatch, Rig

TIME_LIMIT = 520
LONGEST_CHECK = 120

# Those that the others rest on come first, and the slowest last.
CHECKS = (
    checks.ledger,
    checks.nvml,
    checks.allocator,
    checks.out_of_memory,
    checks.jax,
    pool_checks.fragmentation,
    pool_checks.unowned,
    pool_checks.whole_device,
    verb_checks.peak,
    checks.cupy,
    checks.tensorflow,
    pool_checks.profiler,
    verb_checks.host_memory,
    checks.attach,
    pool_checks.replay,
    verb_checks.growth,
    checks.overhead,
    checks.corpus,
)


def describe_gpus() -> str:
    query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
    try:
        done = subprocess.run(query, capture_output=True, text=True, check=True, timeout=20)
    except (OSError, subprocess.SubprocessError):
        return "nvidia-smi finds no GPU"
    return done.stdout.strip()


def find_cuda_libraries() -> list[str]:
    """The driver, and the newest runtime and CUPTI that suit it: a wheel's, or else a toolkit's."""
    version = ctypes.c_int()
    try:
        ctypes.CDLL("libcuda.so.1").cuDriverGetVersion(ctypes.byref(version))
    except OSError:
        return []
    toolkit = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))
    folders = [folder for entry in sys.path for folder in sorted(Path(entry).glob("nvidia/*/lib"))]
    folders += [toolkit / "lib64", toolkit / "extras/CUPTI/lib64"]
    found = ["libcuda.so.1"]
    for name in ("libcudart", "libcupti"):
        majors = range(version.value // 1000, 11, -1)
        paths = (folder / f"{name}.so.{major}" for major in majors for folder in folders)
        found += [str(path) for path in paths if path.exists()][:1]
    return found


def describe_machine(libraries: list[str]) -> dict[str, Any]:
    prefixes = ("torch", "jax", "cupy", "tensorflow", "triton", "nvidia")
    return {
        "gpus": describe_gpus(),
        "python": sys.version.split()[0],
        "kernel": os.uname().release,
        "libraries": libraries,
        "packages": {
            each.name: each.version
            for each in metadata.distributions()
            if (each.name or "").startswith(prefixes)
        },
    }


def run(check: Callable[[Rig], str], rig: Rig, seconds: float) -> tuple[str, str]:
    if seconds <= 0:
        return "FAIL", "not run: out of time"
    rig.deadline = time.monotonic() + seconds
    # Ending a program that hangs ends the check that waits for it.
    watchdog = threading.Timer(seconds, rig.end_children)
    watchdog.start()
    try:
        return "ok", check(rig)
    except Absent as absence:
        return "skip", str(absence)
    except Exception as error:  # noqa: BLE001  (whatever it is, the other checks must run)
        rig.record("traceback.txt", traceback.format_exc())
        return "FAIL", str(error) if isinstance(error, Mismatch) else repr(error)
    finally:
        watchdog.cancel()


def main() -> int:
    by_name = {check.__name__: check for check in CHECKS}
    parser = argparse.ArgumentParser(prog="gpu-check", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="CHECK", help=f"of {', '.join(by_name)}")
    parser.add_argument(
        "--output",
        type=Path,
        default="gpu-check-results",
        metavar="DIR",
        help="the folder for the results, reports and snapshots (%(default)s)",
    )
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in by_name]:
        parser.error(f"there is no check '{unknown[0]}'; choose from {', '.join(by_name)}")
    try:
        options.output.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        parser.error(f"cannot make {options.output}: {error.strerror}; give another --output")

    started = time.monotonic()
    libraries = find_cuda_libraries()
    machine = describe_machine(libraries)
    print(f"{machine['gpus']}; Python {machine['python']}", flush=True)
    known = {
        "KNOWN_LIBRARY": str(HERE.parent / "lib/libknown.so"),
        "KNOWN_NEEDS": ":".join(libraries),
    }
    rig = Rig(HERE.parent, sys.executable, known)
    results: list[dict[str, Any]] = []
    for name in [name for name in by_name if name in options.names or not options.names]:
        before = time.monotonic()
        rig.results = options.output.resolve() / name
        status, result = run(by_name[name], rig, min(LONGEST_CHECK, TIME_LIMIT - before + started))
        took = round(time.monotonic() - before)
        print(f"{status:4}  {name:13} {took:3} s  {result}", flush=True)
        results.append({"check": name, "status": status, "seconds": took, "result": result})
        summary = json.dumps({"machine": machine, "checks": results}, indent=2)
        (options.output / "results.json").write_text(summary + "\n")
    statuses = [result["status"] for result in results]
    print(
        f"{statuses.count('ok')} passed, {statuses.count('FAIL')} failed and "
        f"{statuses.count('skip')} were skipped, in {time.monotonic() - started:.0f} s. "
        f"The results are in {options.output}."
    )
    return int("FAIL" in statuses)


if __name__ == "__main__":
    sys.exit(main())
