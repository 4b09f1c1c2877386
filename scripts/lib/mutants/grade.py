"""Runs unpin on mutants, and holds its first finding's first fix against the right answer."""

from __future__ import annotations

import json
import re
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from .catalogue import WORKLOADS, Catalogue, Mutant
from .overlay import Broken, Overlay, borrowed

MARKS = ("seen", "edge", "line")
MOST_EDGES, FIRST_SITES, NEAR_LINES = 3, 2, 2
TIMEOUT_S = 600


def command(
    unpin: str, overlay: Overlay, mutant: Mutant, *options: str, verb: str = "run"
) -> list[str | Path]:
    program = overlay.python, WORKLOADS / f"{mutant.workload}.py"
    return [unpin, verb, "--at", "step", "--warmup", "2", *options, "--", *program]


def report_on(unpin: str, overlay: Overlay, mutant: Mutant, verb: str, timeout_s: int) -> Any:
    """Plants the mutant, and returns the JSON that the verb writes about its workload."""
    report = overlay.folder / "report.json"
    report.unlink(missing_ok=True)
    overlay.plant(mutant)
    options = "--json", "--output", str(report)
    overlay.call(command(unpin, overlay, mutant, *options, verb=verb), timeout_s)
    return json.loads(report.read_text())


def judge(mutant: Mutant, findings: list[dict[str, Any]]) -> tuple[set[str], str]:
    """The marks that a report earns, and what it says."""
    if not findings:
        return set(), "no finding"
    first = findings[0]
    fix = first["fixes"][0] if first["fixes"] else {"edges": [], "sites": []}
    labels = [edge["label"] for edge in fix["edges"]]
    sites = [(site["file"], site["line"]) for site in fix["sites"][:FIRST_SITES]]
    marks = set()
    if first["verdict"] == "leak":
        marks.add("seen")
        words = {word for label in labels for word in re.findall(r"\w+", label)}
        if len(labels) <= MOST_EDGES and words.intersection(mutant.names):
            marks.add("edge")
        if any(
            file.endswith(f"/{right_file}") and abs(line - right_line) <= NEAR_LINES
            for file, line in sites
            for right_file, right_lines in mutant.lines.items()
            for right_line in right_lines
        ):
            marks.add("line")
    places = ", ".join(f"{Path(file).name}:{line}" for file, line in sites)
    return marks, f"{first['verdict']} {first['kind']}: {'; '.join(labels)[:120]} at {places}"


def attempt(unpin: str, catalogue: Catalogue, mutant: Mutant) -> tuple[set[str], str]:
    with borrowed(catalogue.libraries[mutant.library]) as overlay:
        try:
            return judge(mutant, report_on(unpin, overlay, mutant, "run", TIMEOUT_S)["findings"])
        except (Broken, OSError, ValueError) as error:
            return set(), f"FAILED: {' '.join(str(error).split())[-200:]}"


def grade(unpin: str, chosen: list[tuple[Catalogue, Mutant]], jobs: int) -> bool:
    """Prints a row for each mutant, and the totals. Returns whether all were right."""
    totals: dict[tuple[int, str], Counter[str]] = defaultdict(Counter)
    with ThreadPoolExecutor(jobs) as pool:
        results = pool.map(lambda entry: attempt(unpin, *entry), chosen)
        for (_, mutant), (marks, note) in zip(chosen, results, strict=True):
            right = len(marks) == len(MARKS)
            shown = " ".join(mark if mark in marks else "----" for mark in MARKS)
            row = f"{mutant.name:38} {mutant.precaution:14} {shown}  {note}"
            print("ok   " if right else "WRONG", row, flush=True)
            for group in enumerate((mutant.library, mutant.precaution, "all")):
                totals[group].update(["mutants", *marks, *["right"] * right])
    kind = None
    for (next_kind, name), counts in sorted(totals.items()):
        if next_kind != kind:
            print()
        kind = next_kind
        parts = ", ".join(f"{counts[mark]} {mark}" for mark in MARKS)
        print(f"{name:14} {counts['right']:3} of {counts['mutants']:3} right: {parts}")
    return all(counts["right"] == counts["mutants"] for counts in totals.values())
