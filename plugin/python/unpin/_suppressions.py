"""The suppressions files that the checks use, and what came of them."""

from __future__ import annotations

import os
import sys
from dataclasses import dataclass, field
from typing import Any

from ._engine import suppression_options


@dataclass
class Session:
    """A test runner's files for every check, and the outcomes that it has yet to show."""

    files: list[str]
    outcomes: list[dict[str, Any]] = field(default_factory=list)


session: Session | None = None


def from_environment() -> list[str]:
    return [file for file in os.environ.get("UNPIN_SUPPRESSIONS", "").split(":") if file]


def options(own_file: str | None) -> list[str]:
    common = session.files if session else map(os.path.abspath, from_environment())
    files = dict.fromkeys([*common, own_file])
    return [word for file in files for word in suppression_options(file)]


def _describe(finding: dict[str, Any]) -> str:
    labels = [edge["label"] for fix in finding["fixes"][:1] for edge in fix["edges"]]
    reasons = "; ".join(entry["reason"] for entry in finding["suppressed_by"])
    holder = " and ".join(labels) or finding["kind"]
    return f"suppressed {finding['verdict']} {finding['signature']}, {holder}: {reasons}"


def note(report: dict[str, Any]) -> None:
    suppressed = [_describe(finding) for finding in report["findings"] if finding["suppressed"]]
    matched = {
        "{file}:{line} ({by} {value})".format(**entry): entry["matched"]
        for entry in report["suppressions"]
    }
    if session is not None:
        session.outcomes.append({"suppressed": suppressed, "matched": matched})
        return
    unmatched = [f"{entry} matched nothing here." for entry, used in matched.items() if not used]
    for line in suppressed + unmatched:
        print(f"unpin: {line}", file=sys.stderr)
