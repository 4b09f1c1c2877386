"""A report's findings, summed by holder so that two moments can be compared."""

from __future__ import annotations

import json
import os
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from ._engine import run, save_snapshot

Json = dict[str, Any]

_VERDICTS = ("leak", "suspect", "held")


def _size_of(finding: Json) -> int:
    """Every process has small dead cycles and native tables, which come and go."""
    other = 0 if finding["minor"] else finding["native_bytes"] + finding["object_bytes"]
    return int(finding["bytes"] + other)


def rate_of(finding: Json) -> int:
    kinds = ("bytes", "native_bytes", "object_bytes")
    return sum(finding.get(f"{kind}_per_step", 0) for kind in kinds)


def edges_of(finding: Json) -> list[Json]:
    return [edge for fix in finding["fixes"][:1] for edge in fix["edges"]]


def names_in(finding: Json) -> list[str]:
    """Its holders as a notebook's author would write them. IPython's own come last."""
    edges = sorted(edges_of(finding), key=lambda edge: "kept_as" in edge)
    names = [edge.get("kept_as") or edge["label"].removeprefix("__main__.") for edge in edges]
    return list(dict.fromkeys(names))


def _name_of(finding: Json) -> str:
    names = names_in(finding)
    if finding["kind"] == "refcount" and not finding["native"]:
        return "a leaked reference count"
    if finding["kind"] in ("cycle", "uncollectable"):
        return f"a dead cycle through {names[0]}" if names else "a dead cycle"
    return names[0] if names else "native code"


@dataclass
class Holder:
    name: str
    findings: list[Json] = field(default_factory=list)  # the most serious first
    change: int = 0
    is_large: bool = False  # now or at the earlier moment, by --min-bytes

    @property
    def rate(self) -> int:
        return sum(map(rate_of, self.problems))

    @property
    def is_ipythons(self) -> bool:
        edges = [edge for finding in self.findings for edge in edges_of(finding)]
        return bool(edges) and all("kept_as" in edge for edge in edges)

    @property
    def size(self) -> int:
        return sum(map(_size_of, self.findings))

    @property
    def problems(self) -> list[Json]:
        """The leaks and suspects that are large enough to matter, and are not accepted."""
        return [
            each
            for each in self.findings
            if each["verdict"] != "held" and not (each["minor"] or each["suppressed"])
        ]

    @property
    def verdict(self) -> str:
        return min((each["verdict"] for each in self.problems), key=_VERDICTS.index, default="held")


@dataclass(frozen=True)
class Moment:
    """Who held what. It has only text and numbers, so it pins nothing."""

    data: Json  # as `unpin leaks --all --json` gives it
    resident: int

    @property
    def devices(self) -> dict[str, int]:
        return {each["device"]: each["bytes"] for each in self.data["devices"]}

    def holders(self, earlier: Moment | None = None) -> list[Holder]:
        """The most serious first. One that only `earlier` had is there too, with no findings."""
        holders: dict[str, Holder] = {}
        for finding in self.data["findings"]:
            name = _name_of(finding)
            holder = holders.setdefault(name, Holder(name))
            holder.findings.append(finding)
            holder.is_large |= not finding["minor"]
        if earlier is not None:
            for holder in holders.values():
                holder.change = holder.size
            for before in earlier.holders():
                holder = holders.setdefault(before.name, Holder(before.name))
                holder.change -= before.size
                holder.is_large |= before.is_large
        return sorted(holders.values(), key=_rank)


def _rank(holder: Holder) -> tuple[int, bool, int, int]:
    growth = max(holder.change + holder.rate, 0) if holder.problems else 0
    return (
        _VERDICTS.index(holder.verdict),
        holder.is_ipythons,
        -growth,
        -max(holder.size, -holder.change),
    )


def resident_bytes() -> int:
    with open("/proc/self/statm", "rb") as file:
        return int(file.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def look(options: Sequence[str] = (), save: str | None = None) -> Moment:
    resident = resident_bytes()
    with tempfile.TemporaryDirectory(prefix="unpin-") as folder:
        file = save or os.path.join(folder, "now.unpin")
        save_snapshot(file)
        return Moment(json.loads(run("leaks", file, "--all", "--json", *options)[1]), resident)
