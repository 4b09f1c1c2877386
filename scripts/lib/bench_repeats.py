"""Starts each program of tests/leaks many times, and counts how often unpin's answer differs."""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

LEAKS = Path("tests/leaks")


def answer_for(program: Path, python: str) -> str:
    """What a user would act on: the first finding, its size and the edges of its first fix."""
    command = [python, "-W", "ignore", str(program)]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    ) as target:
        assert target.stdout is not None
        try:
            if not any(line.startswith("READY") for line in target.stdout):
                sys.exit(f"{program} did not start")
            leaks = ["build/bin/unpin", "leaks", "--json", "--pid", str(target.pid)]
            findings = json.loads(subprocess.check_output(leaks))["findings"]
        finally:
            target.kill()
    if not findings:
        return "no finding"
    first = findings[0]
    edges = [edge["label"] for fix in first["fixes"][:1] for edge in fix["edges"]]
    size = f"{first['bytes'] / (1 << 20):.1f} MiB"
    return f"{first['signature']} {first['verdict']} {first['kind']} {size} {edges}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--runs", type=int, default=20)
    for library in ("jax", "tensorflow"):
        parser.add_argument(f"--{library}", required=True, help="an interpreter that has it")
    options = vars(parser.parse_args())
    cases = json.loads((LEAKS / "expected.json").read_text())
    names = options["names"] or list(cases)

    def is_steady(name: str) -> bool:
        own = [options[library] for library in cases[name]["needs"] if library in options]
        python = [*own, sys.executable][0]
        answers = Counter(answer_for(LEAKS / f"{name}.py", python) for _ in range(options["runs"]))
        for answer, count in answers.most_common():
            print(f"{name:34} {count:3} {answer}", flush=True)
        return len(answers) == 1

    with ThreadPoolExecutor(max_workers=2) as pool:
        steady = sum(pool.map(is_steady, names))
    print(f"{steady} of {len(names)} programs got the same answer in all {options['runs']} runs.")
    return 0 if steady == len(names) else 1


if __name__ == "__main__":
    sys.exit(main())
