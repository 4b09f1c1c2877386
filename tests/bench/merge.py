"""Merges the steps of 1,000 ranks, of which one leaks, and fails if memory grows with their number.

    python merge.py --unpin build/bin/unpin [--ranks 1000] [--objects N]

A healthy and a leaking process are captured, and their files are linked under every rank's name.
"""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

STEPS = 3
# What may be kept of a rank: its names, and a few numbers for each of its findings.
MOST_KIB_FOR_A_RANK = 32
# Peaks differ by how the work of the threads overlaps.
SLACK = 1.5

PROGRAM = """
import sys
MODEL, KEPT = bytearray(8 << 20), []
ROWS = [[index] for index in range(int(sys.argv[2]) // 2)]
def step():
    if sys.argv[1] == "leaking":
        KEPT.append(bytearray(2 << 20))
while True:
    step()
"""


def capture(unpin: str, folder: Path, kind: str, objects: int) -> list[Path]:
    (folder / "rank.py").write_text(PROGRAM)
    options = ["--at", "step", "--steps", str(STEPS - 1), "--save", kind]
    subprocess.run(
        [unpin, "run", *options, "--", sys.executable, "rank.py", kind, str(objects)],
        cwd=folder,
        env={**os.environ, "UNPIN_RANK": "none"},
        stdout=subprocess.DEVNULL,
        check=True,
    )
    return sorted((folder / kind).iterdir())


def merge(unpin: str, folder: Path, ranks: int, files: dict[str, list[Path]]) -> int:
    """Returns the peak of resident memory, in KiB."""
    job, output, odd = folder / f"job-{ranks}", folder / "merged.json", ranks * 2 // 3
    job.mkdir()
    for rank in range(ranks):
        for file in files["leaking" if rank == odd else "healthy"]:
            os.link(file, job / f"{file.stem}.node{rank // 8}.rank{rank}-of-{ranks}.unpin")
    start = time.monotonic()
    command = [unpin, "merge", str(job), "--json", "--output", str(output)]
    _, status, usage = os.wait4(os.posix_spawn(unpin, command, os.environ), 0)
    seconds = time.monotonic() - start
    if status != 0:
        sys.exit("the merge failed")
    report = json.loads(output.read_text())
    differing = [each["ranks"] for each in report["differences"]]
    if differing != [[odd]] or len(report["processes"]) != ranks:
        sys.exit(f"rank {odd} leaks, but the merge points at {differing}")
    print(
        f"{ranks:,} ranks, {ranks * STEPS:,} files: {seconds:.1f} s, "
        f"{usage.ru_utime + usage.ru_stime:.1f} s of CPU, peak {usage.ru_maxrss / 1024:.0f} MiB"
    )
    return usage.ru_maxrss


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--unpin", default="build/bin/unpin", type=os.path.abspath)
    parser.add_argument("--ranks", default=1000, type=int)
    parser.add_argument("--objects", default=0, type=float, help="added to each rank's heap")
    options = parser.parse_args()
    few = 16
    if options.ranks <= few:
        parser.error(f"give more than {few} ranks")
    with tempfile.TemporaryDirectory(prefix="unpin-bench-") as name:
        folder = Path(name)
        files = {
            kind: capture(options.unpin, folder, kind, int(options.objects))
            for kind in ("healthy", "leaking")
        }
        base, peak = (merge(options.unpin, folder, n, files) for n in (few, options.ranks))
    if peak > SLACK * base + MOST_KIB_FOR_A_RANK * options.ranks:
        sys.exit("memory grows with the number of ranks")


if __name__ == "__main__":
    main()
