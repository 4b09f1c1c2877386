"""Runs clang-tidy on every source file that has changed since it last passed."""

from __future__ import annotations

import argparse
import hashlib
import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path.cwd()
BUILD = ROOT / "build"
DATABASE = BUILD / "tidy"


def output_of(*command: str) -> str:
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def inputs_by_source() -> dict[Path, list[Path]]:
    """Each source with the files that it includes, as the last build saw them."""
    inputs = {}
    for record in output_of("ninja", "-C", str(BUILD), "-t", "deps").strip().split("\n\n"):
        files = [(BUILD / line.strip()).resolve() for line in record.splitlines()[1:]]
        if files:
            inputs[files[0]] = files
    return inputs


def fingerprint(settings: str, inputs: list[Path]) -> str:
    """The same in every clone: the project's files by content, the system's by date."""
    digest = hashlib.sha256(settings.replace(str(ROOT), "").encode())
    for path in inputs:
        if path.suffix == ".gch":
            continue
        ours = path.is_relative_to(ROOT)
        stamp = path.read_bytes() if ours else str(path.stat().st_mtime).encode()
        digest.update(stamp.replace(bytes(ROOT), b""))  # a unity file names its sources in full
    return digest.hexdigest()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cache", type=Path, required=True)
    parser.add_argument("clang_tidy")
    options = parser.parse_args()
    options.cache.mkdir(parents=True, exist_ok=True)
    inputs = inputs_by_source()

    def check(entry: dict[str, str]) -> bool:
        source = Path(entry["file"]).resolve()
        tidy = [options.clang_tidy, "-p", str(DATABASE), str(source)]
        settings = output_of(*tidy, "--dump-config") + entry["command"]
        stamp = options.cache / fingerprint(settings, inputs[source])
        if stamp.exists():
            return True
        done = subprocess.run([*tidy, "--quiet"], capture_output=True, text=True, check=False)
        if done.returncode == 0:
            stamp.touch()
        else:
            print(done.stdout or done.stderr, flush=True)
        return done.returncode == 0

    entries = json.loads((BUILD / "compile_commands.json").read_text())
    # What Qt's tools and CMake generate is not ours to mend.
    entries = [
        entry
        for entry in entries
        if "_autogen/" not in entry["file"] and "cmake_pch" not in entry["file"]
    ]
    # Clang cannot read GCC's precompiled header, and would try to.
    for entry in entries:
        entry["command"] = re.sub(
            r" -include \S*cmake_pch.hxx| -fpch-preprocess", "", entry["command"]
        )
    DATABASE.mkdir(exist_ok=True)
    (DATABASE / "compile_commands.json").write_text(json.dumps(entries))
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        passed = list(pool.map(check, entries))
    print(f"clang-tidy: {sum(passed)} of {len(passed)} files are clean")
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
