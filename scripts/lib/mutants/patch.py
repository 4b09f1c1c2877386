"""Runs `unpin fix` on mutants, and measures each patched copy without unpin."""

from __future__ import annotations

import json
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from .catalogue import WORKLOADS, Catalogue, Mutant
from .grade import report_on
from .overlay import HERE, Broken, Overlay, borrowed

TIMEOUT_S = 1800


def make_edits(overlay: Overlay, edits: list[dict[str, Any]]) -> None:
    for file in {edit["file"] for edit in edits}:
        lines = Path(file).read_text().split("\n")
        own = [edit for edit in edits if edit["file"] == file]
        for edit in sorted(own, key=lambda edit: -edit["first_line"]):
            lines[edit["first_line"] - 1 : edit["last_line"]] = edit["text"].split("\n")[:-1]
        overlay.change(str(Path(file).relative_to(overlay.packages)), "\n".join(lines))


def growth(overlay: Overlay, mutant: Mutant) -> int:
    output = overlay.folder / "growth.json"
    workload = WORKLOADS / f"{mutant.workload}.py"
    path = f"{overlay.packages}:{HERE.parent}"
    overlay.call(
        [overlay.python, "-m", "mutants.probe", workload, output], TIMEOUT_S, PYTHONPATH=path
    )
    return int(json.loads(output.read_text())["growth"])


def judge(overlay: Overlay, mutant: Mutant, report: dict[str, Any]) -> tuple[str, str]:
    if not report["repairs"]:
        return "none", "no leak was found"
    fixes = [finding["fixes"][0] for finding in report["findings"] if finding["fixes"]]
    fixes = [fix for fix in fixes if fix["edits"]]
    trials = f"{sum(len(repair['trials']) for repair in report['repairs'])} trials"
    if not fixes:
        return "none", f"{trials}: {report['repairs'][0]['obstacle']}"
    edits = list({str(edit): edit for fix in fixes for edit in fix["edits"]}.values())
    note = f"{trials}: {' '.join(fix['change']['summary'] for fix in fixes)}"
    if not all(Path(edit["file"]).is_relative_to(overlay.packages) for edit in edits):
        return "none", f"outside the library; {note}"
    make_edits(overlay, edits)
    try:
        return ("patched" if growth(overlay, mutant) < mutant.growth / 5 else "leaks"), note
    except Broken as error:
        return "HARMFUL", f"{note} {' '.join(str(error).split())[-200:]}"


def attempt(unpin: str, catalogue: Catalogue, mutant: Mutant) -> tuple[str, str]:
    with borrowed(catalogue.libraries[mutant.library]) as overlay:
        try:
            return judge(overlay, mutant, report_on(unpin, overlay, mutant, "fix", TIMEOUT_S))
        except (Broken, OSError, ValueError) as error:
            return "FAILED", " ".join(str(error).split())[-200:]


def patch(unpin: str, chosen: list[tuple[Catalogue, Mutant]], jobs: int) -> bool:
    """Prints a row for each mutant, and the totals. Returns whether all were patched."""
    totals: Counter[str] = Counter()
    with ThreadPoolExecutor(jobs) as pool:
        results = pool.map(lambda entry: attempt(unpin, *entry), chosen)
        for (_, mutant), (mark, note) in zip(chosen, results, strict=True):
            print(f"{mark:8} {mutant.name:38} {mutant.precaution:14} {note}", flush=True)
            totals[mark] += 1
    print(
        f"\nOf {len(chosen)}:", ", ".join(f"{count} {mark}" for mark, count in totals.most_common())
    )
    return totals["patched"] == len(chosen)
