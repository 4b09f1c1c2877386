"""`unpin.memory()`."""

from __future__ import annotations

import json
import os
import tempfile
from dataclasses import dataclass
from typing import Any

from ._engine import run, save_snapshot
from ._report import print_in_script


@dataclass(frozen=True, repr=False)
class MemoryReport:
    """Where this process's resident memory is."""

    text: str
    data: dict[str, Any]  # as `unpin memory --json` gives it

    @property
    def causes(self) -> list[dict[str, Any]]:
        causes: list[dict[str, Any]] = self.data["causes"]
        return causes

    @property
    def lines(self) -> dict[str, int | None]:
        """The bytes of each line, by its id."""
        return {line["id"]: line["bytes"] for line in self.data["lines"]}

    def __repr__(self) -> str:
        return self.text


def memory(*, quiet: bool = False) -> MemoryReport:
    """Account for this process's resident memory, and say what is abnormal.

    A script prints the report unless `quiet` is set. A prompt or a notebook shows what is returned.
    """
    with tempfile.TemporaryDirectory(prefix="unpin-") as folder:
        file = os.path.join(folder, "now.unpin")
        save_snapshot(file)
        report = MemoryReport(run("memory", file)[1], json.loads(run("memory", file, "--json")[1]))
    print_in_script(report.text, quiet)
    return report
