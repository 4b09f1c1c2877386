"""`unpin.leaks()`."""

from __future__ import annotations

import html
import json
import os
import sys
import tempfile
from dataclasses import dataclass
from typing import Any

from ._engine import UnpinError, run, save_snapshot, suppression_options


@dataclass(frozen=True, repr=False)
class Report:
    """What pins memory. It holds text and numbers only, so keeping it pins nothing."""

    text: str
    data: dict[str, Any]  # as `unpin leaks --json` gives it
    svg: str | None  # the findings' graph; only in a notebook, and with Graphviz

    @property
    def findings(self) -> list[dict[str, Any]]:
        findings: list[dict[str, Any]] = self.data["findings"]
        return findings

    @property
    def has_leak(self) -> bool:
        return any(
            each["verdict"] == "leak" and not (each["minor"] or each.get("suppressed"))
            for each in self.findings
        )

    def __repr__(self) -> str:
        return self.text

    def _repr_html_(self) -> str:
        picture = self.svg[self.svg.find("<svg") :] if self.svg else ""
        return f'<pre>{html.escape(self.text)}</pre><div style="overflow: auto">{picture}</div>'


def print_in_script(text: str, quiet: bool) -> None:
    """A prompt or a notebook shows what is returned."""
    if not (quiet or "ipykernel" in sys.modules or hasattr(sys, "ps1")):
        print(text)


def leaks(
    *,
    min_bytes: int | str = "1M",
    quiet: bool = False,
    suppressions: str | os.PathLike[str] | None = None,
) -> Report:
    """Rank what pins memory in this process, and name the edges to cut.

    A script prints the report unless `quiet` is set. A prompt or a notebook shows what is returned.
    The leaks that the file `suppressions` lists are folded, and do not count for `has_leak`.
    """
    in_notebook = "ipykernel" in sys.modules
    with tempfile.TemporaryDirectory(prefix="unpin-") as folder:
        file = os.path.join(folder, "now.unpin")
        save_snapshot(file)
        options = (file, "--min-bytes", str(min_bytes))
        command = ("leaks", *options, *suppression_options(suppressions))
        text = run(*command)[1]
        data = json.loads(run(*command, "--json")[1])
        svg = None
        if in_notebook and data["findings"]:
            try:
                svg = run("export", *options, "--format", "svg")[1]
            except UnpinError as error:
                text += f"\n\nNo graph: {error}"
    print_in_script(text, quiet)
    return Report(text, data, svg)
