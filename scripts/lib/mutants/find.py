"""Searches a workload for leaking mutants, and confirms each on a mutated copy of the library."""

from __future__ import annotations

import json
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from .answers import Executed, answer
from .catalogue import Catalogue, Library, Mutant
from .operators import Module
from .overlay import HERE, Broken, Overlay, borrowed
from .probe import LEAK_BYTES

HEALTHY_BYTES = LEAK_BYTES // 5


def run(overlay: Overlay, tool: str, workload: Path, timeout: float, *arguments: Path) -> Any:
    output = overlay.folder / "output.json"
    overlay.call(
        [overlay.python, "-P", "-m", f"mutants.{tool}", workload, output, *arguments],
        timeout,
        PYTHONPATH=f"{overlay.packages}:{HERE.parent}",
    )
    return json.loads(output.read_text())


def name_for(file: str, line: int) -> str:
    path = Path(file)
    stem = path.parent.name if path.stem == "__init__" else path.stem
    return f"{path.parts[0]}-{stem.strip('_')}-{line}"


def leaking(overlay: Overlay, workload: Path, known: set[str]) -> Iterator[Mutant]:
    start = time.monotonic()
    healthy = run(overlay, "probe", workload, 600)["growth"]
    timeout = 10 + 3 * (time.monotonic() - start)
    if healthy > HEALTHY_BYTES:
        raise Broken(f"it grows by {healthy >> 10} KiB a step with no mutation")
    screened = run(overlay, "screen", workload, 3600, overlay.packages / overlay.library.name)
    library = {
        file: Executed(Module((overlay.installed / file).read_text()), frozenset(lines))
        for file, lines in screened["executed"].items()
    }
    for file, index, variant in screened["candidates"]:
        module = library[file].module
        site = module.sites()[index]
        name = name_for(file, site.node.lineno)
        if name in known:
            continue
        overlay.replace(file, module.mutated(site, variant))
        try:
            growth = run(overlay, "probe", workload, timeout)["growth"]
        except Broken:
            continue
        if growth >= LEAK_BYTES:
            known.add(name)
            place = file, site.node.lineno, site.node.col_offset
            source = overlay.library.name, overlay.version(), workload.stem
            right = answer(library, file, site)
            yield Mutant(name, *source, *place, site.precaution, variant, growth, *right)


def find(catalogue: Catalogue, library: Library, workload: Path) -> None:
    """Replaces the workload's mutants. Corrected answers stay while the version does."""
    others = [mutant for mutant in catalogue.mutants if mutant.workload != workload.stem]
    corrected = {(m.name, m.version): m for m in catalogue.mutants if m.labelled != "derived"}
    found = []
    with borrowed(library) as overlay:
        for mutant in leaking(overlay, workload, {other.name for other in others}):
            if old := corrected.get((mutant.name, mutant.version)):
                mutant = replace(mutant, names=old.names, lines=old.lines, labelled=old.labelled)
            found.append(mutant)
    catalogue.mutants = others + found
    catalogue.save()
    print(f"{workload.stem}: {len(found)} leaking mutants", flush=True)
