"""Holds unpin against the GPU of this machine, in under eight minutes."""

from __future__ import annotations

import argparse
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable

from checks import CHECKS
from rig import HERE, Mismatch, Rig

TIME_LIMIT = 460
LONGEST_CHECK = 150


def describe_machine() -> str:
    query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
    try:
        return subprocess.run(query, capture_output=True, text=True, check=True).stdout.strip()
    except (OSError, subprocess.CalledProcessError):
        return "nvidia-smi finds no GPU"


def build_known_library(folder: str) -> str:
    library = f"{folder}/libknown.so"
    command = ["nvcc", "-shared", "-Xcompiler", "-fPIC", str(HERE / "known.cpp"), "-lcuda"]
    try:
        subprocess.run([*command, "-o", library], check=True)
    except (OSError, subprocess.CalledProcessError) as error:
        print(f"nvcc failed, and so will the checks that need it: {error}", file=sys.stderr)
    return library


def run(check: Callable[[Rig], str], rig: Rig, seconds: float) -> tuple[bool, str]:
    if seconds <= 0:
        return False, "not run: out of time"
    rig.deadline = time.monotonic() + seconds
    # Ending a program that hangs ends the check that waits for it.
    watchdog = threading.Timer(seconds, rig.end_children)
    watchdog.start()
    try:
        return True, check(rig)
    except (Mismatch, OSError, subprocess.TimeoutExpired, LookupError, ValueError) as error:
        return False, str(error) if isinstance(error, Mismatch) else repr(error)
    finally:
        watchdog.cancel()


def main() -> int:
    checks = {check.__name__: check for check in CHECKS}
    parser = argparse.ArgumentParser(prog="gpu-check", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="CHECK", help=f"of {', '.join(checks)}")
    names = parser.parse_args().names or list(checks)
    if unknown := [name for name in names if name not in checks]:
        parser.error(f"there is no check '{unknown[0]}'; choose from {', '.join(checks)}")

    started = time.monotonic()
    print(f"{describe_machine()}; Python {sys.version.split()[0]}", flush=True)
    passed = 0
    with tempfile.TemporaryDirectory() as folder:
        rig = Rig(HERE.parent, sys.executable, {"KNOWN_LIBRARY": build_known_library(folder)})
        for name in names:
            before = time.monotonic()
            left = min(LONGEST_CHECK, TIME_LIMIT - (before - started))
            is_right, result = run(checks[name], rig, left)
            passed += is_right
            took = time.monotonic() - before
            print(
                f"{'ok' if is_right else 'FAIL':4}  {name:13} {took:3.0f} s  {result}", flush=True
            )
    print(f"{passed} of {len(names)} passed, in {time.monotonic() - started:.0f} s")
    return 0 if passed == len(names) else 1


if __name__ == "__main__":
    sys.exit(main())
