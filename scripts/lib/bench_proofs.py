"""Runs each leak of tests/leaks under `unpin run --prove`, and asks its oracle what is left."""

from __future__ import annotations

import argparse
import json
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

LEAKS = Path("tests/leaks")


def prove(name: str, expected: dict[str, Any], python: str) -> tuple[bool, bool, str]:
    """Whether it was found to grow, whether it was proved, and a line to print."""
    with tempfile.NamedTemporaryFile(suffix=".json") as file:
        options = ["--at", "step", "--steps", "3", "--prove", "--json", "--output", file.name]
        command = ["build/bin/unpin", "run", *options, python, f"{LEAKS / name}.py", "--measure"]
        done = subprocess.run(command, input="", capture_output=True, text=True, check=False)
        if done.returncode != 0:
            return False, False, f"{name:34} {done.stderr.strip().splitlines()[-2]}"
        report = json.loads(Path(file.name).read_text())
    grows = (
        report["findings"][0]["verdict"] == "leak" and report["findings"][0]["bytes_per_step"] > 0
    )
    proof = next(iter(report["proofs"]), None)
    if proof is None or proof["freed_bytes"] is None:
        return grows, False, f"{name:34} {proof['obstacle'] if proof else 'nothing to prove'}"
    oracle = re.search(r"pinned=(\d+)", done.stdout)
    freed = expected["pinned_bytes"] - int(oracle[1]) if oracle else 0
    predicted = proof["predicted_bytes"]
    holds = proof["proved"] and abs(freed - predicted) <= expected.get("tolerance", 0.02) * freed
    figures = f"predicted {predicted}, freed {proof['freed_bytes']}, by the oracle {freed}"
    return grows, holds, f"{name:34} {figures}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    for library in ("jax", "tensorflow"):
        parser.add_argument(f"--{library}", required=True, help="an interpreter that has it")
    options = vars(parser.parse_args())
    cases = json.loads((LEAKS / "expected.json").read_text())
    names = options["names"] or [name for name in cases if cases[name]["kind"] != "none"]

    def run(name: str) -> tuple[bool, bool]:
        own = [options[library] for library in cases[name]["needs"] if library in options]
        grows, holds, line = prove(name, cases[name], [*own, sys.executable][0])
        print("grows" if grows else "     ", "proved" if holds else "      ", line, flush=True)
        return grows, holds

    with ThreadPoolExecutor(max_workers=2) as pool:
        growing, proved = map(sum, zip(*pool.map(run, names), strict=True))
    print(f"Of {len(names)} leaks, {growing} were found to grow and {proved} were proved.")


if __name__ == "__main__":
    main()
