"""Holds `unpin run --peak` on tests/bench/fine_tune.py against torch.profiler: the peak, and the
saving of each fix that has edits, when those alone are made in a copy."""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

SOURCE = Path("tests/bench/fine_tune.py").read_text()
MIB = 1 << 20


def profiled_peak(script: Path, edits: list[dict[str, Any]], arguments: list[str]) -> int:
    lines = SOURCE.splitlines(keepends=True)
    for edit in sorted(edits, key=lambda edit: -edit["first_line"]):
        lines[edit["first_line"] - 1 : edit["last_line"]] = [edit["text"]]
    script.write_text("".join(lines))
    printed = subprocess.check_output(
        [sys.executable, script, *arguments], env={**os.environ, "PROFILE": "1"}, text=True
    )
    return int(printed.rpartition("PEAK")[2])


def compare(what: str, predicted: int, measured: int) -> None:
    figures = f"unpin {predicted / MIB:7.1f} MiB, torch.profiler {measured / MIB:7.1f} MiB"
    print(f"  {figures}, ratio {predicted / max(measured, 1):.3f}: {what}", flush=True)


def measure(folder: Path, arguments: list[str]) -> None:
    script, output = folder / "fine_tune.py", folder / "report.json"
    script.write_text(SOURCE)
    unpin = ["build/bin/unpin", "run", "--peak", "--json", "--output", str(output), "--"]
    subprocess.check_output([*unpin, sys.executable, script, *arguments])
    peak = json.loads(output.read_text())["peak"]
    measured = profiled_peak(script, [], arguments)
    compare("the peak", peak["bytes"], measured)
    for fix in peak["fixes"]:
        labels = " and ".join(edge["label"] for edge in fix["edges"])
        if not fix["edits"] or any(edit["file"] != str(script) for edit in fix["edits"]):
            print(f"  unpin {fix['lowers_peak_bytes'] / MIB:7.1f} MiB, not edited here: {labels}")
            continue
        saved = measured - profiled_peak(script, fix["edits"], arguments)
        compare(labels, fix["lowers_peak_bytes"], saved)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="distilbert/distilgpt2")
    model = parser.parse_args().model
    for where, size in (("training", 1), ("validation", 12)):
        print(f"With the peak in {where}:", flush=True)
        with tempfile.TemporaryDirectory() as folder:
            measure(Path(folder), [model, str(size)])


if __name__ == "__main__":
    main()
