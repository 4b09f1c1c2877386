"""The committed lists of libraries and of their leaking mutants, one file for each set."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass
from pathlib import Path

WORKLOADS = Path(__file__).resolve().parents[3] / "tests/mutants"
SETS = ("work", "unseen", "fresh")


@dataclass(frozen=True)
class Library:
    """`name` is the package that is mutated. `environment` is `main` or `tensorflow`."""

    name: str
    distribution: str
    environment: str

    def workloads(self) -> list[Path]:
        return sorted(WORKLOADS.glob(f"{self.name}_*.py"))


@dataclass(frozen=True)
class Mutant:
    name: str
    library: str
    version: str
    workload: str
    file: str
    line: int
    column: int
    precaution: str
    variant: int
    growth: int
    names: list[str]
    lines: dict[str, list[int]]
    # `derived` by answers.py, or `model` if a model corrected it from the library's source.
    labelled: str = "derived"


@dataclass
class Catalogue:
    name: str
    libraries: dict[str, Library]
    mutants: list[Mutant]

    @classmethod
    def load(cls, name: str) -> Catalogue:
        data = json.loads((WORKLOADS / f"catalogue/{name}.json").read_text())
        libraries = {entry["name"]: Library(**entry) for entry in data["libraries"]}
        return cls(name, libraries, [Mutant(**entry) for entry in data["mutants"]])

    def save(self) -> None:
        """One entry a line, so that a change shows as one line of a diff."""
        self.mutants.sort(key=lambda mutant: (mutant.file, mutant.line, mutant.column))
        libraries = ",\n  ".join(json.dumps(asdict(entry)) for entry in self.libraries.values())
        mutants = ",\n  ".join(json.dumps(asdict(entry)) for entry in self.mutants)
        (WORKLOADS / f"catalogue/{self.name}.json").write_text(
            f'{{"libraries": [\n  {libraries}\n], "mutants": [\n  {mutants}\n]}}\n'
        )
