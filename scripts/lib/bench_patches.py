"""Has `unpin fix` patch a copy of each leak of tests/leaks, and asks its oracle what is left."""

from __future__ import annotations

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

UNPIN = Path("build/bin/unpin").resolve()


def call(command: list[Any], folder: Path, text: str = "") -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        command, input=text, cwd=folder, capture_output=True, text=True, check=False
    )


def patch_libraries(report: dict[str, Any], folder: Path) -> None:
    """A copy of the library goes beside the script, which then imports that."""
    files = [edit["file"] for f in report["findings"] for x in f["fixes"] for edit in x["edits"]]
    for upstream in report["patch"]["upstream"]:
        name = upstream["library"]
        installed = next(file for file in files if f"-packages/{name}/" in file)
        root = installed[: installed.index("-packages/") + len("-packages/")]
        shutil.copytree(root + name, folder / name)
        call(["git", "apply"], folder, upstream["report"]).check_returncode()


def patch(script: Path, expected: dict[str, Any], python: str) -> tuple[bool, str]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for file in (script, script.with_name("_case.py")):
            shutil.copy(file, folder)
        options = ["--at", "step", "--json", "--output", "report.json"]
        done = call([UNPIN, "fix", *options, "--", python, script.name], folder)
        if done.returncode != 0:
            return False, done.stderr.strip().splitlines()[-2]
        report = json.loads((folder / "report.json").read_text())
        if not report["repairs"]:
            return False, "no leak was found"
        if report["repairs"][0]["obstacle"]:
            return (
                False,
                f"{len(report['repairs'][0]['trials'])} trials: {report['repairs'][0]['obstacle']}",
            )
        patch_libraries(report, folder)
        # A workaround must not hide what the library's patch fails to do.
        if not report["patch"]["upstream"]:
            call(["git", "apply"], folder, report["patch"]["diff"]).check_returncode()
        oracle = re.search(r"pinned=(\d+)", call([python, script.name, "--measure"], folder).stdout)
    if oracle is None:
        return False, "the patched program fails"
    left, was = int(oracle[1]), expected["pinned_bytes"]
    summary = report["findings"][0]["fixes"][0]["advice"]
    return left < was / 5, f"{was} bytes to {left}: {summary}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--cases", type=Path, default=Path("tests/leaks"))
    for library in ("jax", "tensorflow"):
        parser.add_argument(f"--{library}", required=True, help="an interpreter that has it")
    options = vars(parser.parse_args())
    cases = json.loads((options["cases"] / "expected.json").read_text())
    names = options["names"] or [name for name in cases if cases[name]["kind"] != "none"]

    def run(name: str) -> bool:
        own = [options[library] for library in cases[name]["needs"] if library in options]
        script = options["cases"] / f"{name}.py"
        is_patched, line = patch(script, cases[name], [*own, sys.executable][0])
        print("patched" if is_patched else "       ", f"{name:30}", line, flush=True)
        return is_patched

    with ThreadPoolExecutor(max_workers=os.cpu_count()) as pool:
        print(f"Of {len(names)} leaks, {sum(pool.map(run, names))} were patched.")


if __name__ == "__main__":
    main()
