"""`unpin.why()`."""

from __future__ import annotations

import gc
import json
import os
import sys
import tempfile
import weakref
from typing import Any

from ._engine import UnpinError, run, save_snapshot
from ._holders import Json, edges_of
from ._page import Row, Summary, format_bytes
from ._report import print_in_script
from ._summaries import counted

_NOT_HELD = "Nothing holds it."


def _is_instance(value: object, module: str, name: str) -> bool:
    return issubclass(type(value), getattr(sys.modules.get(module), name, ()))


def _data_address(value: Any) -> int:
    """Of a tensor or an array; otherwise 0. Its views hold that memory as well."""
    if _is_instance(value, "numpy", "ndarray") and value.size:
        return int(value.__array_interface__["data"][0])
    try:
        return int(value.data_ptr()) if _is_instance(value, "torch", "Tensor") else 0
    except RuntimeError:  # It has no memory of its own, as a sparse tensor has not.
        return 0


def _subjects(box: list[object]) -> list[str]:
    """What to ask the program about, the best first. It empties `box`, which must not hold."""
    if type(box[0]) is weakref.ref:
        box[0] = box[0]()
        if box[0] is None:
            return []
    if isinstance(box[0], str):
        return [str(box.pop())]
    if isinstance(box[0], type):
        return [f"{box[0].__module__}.{box[0].__qualname__}"]
    data = _data_address(box[0])
    # The box and the call have a reference each. With no other, the address is about to be reused.
    is_held = sys.getrefcount(box[0]) > 2
    own = id(box.pop())
    return [str(address) for address in (data, own if is_held else 0) if address]


def _expression(trace: Json) -> str:
    text: str = trace["start"]["description"].removeprefix("module ")
    for hop in trace["path"] or trace["cycle"]:
        text += hop["edge"] if hop["edge"][0] in ".[" else f" → {hop['edge']}"
        text += f" × {hop['repeats']}" if hop["repeats"] > 1 else ""
        text += " … " if hop["skipped"] else ""
    return text.removeprefix("__main__.")


def _is_argument(trace: Json) -> bool:
    """Before Python 3.11, the caller of `why` holds the argument until the call returns."""
    first = [hop["edge"] for hop in trace["path"][:1]]
    return sys.version_info < (3, 11) and first == [".<value stack>"]


def _ways(finding: Json) -> list[Row]:
    edges, traces = edges_of(finding), finding["traces"]
    # Each edge has a trace, in the same order, and a holder that cannot be cut has one more.
    is_paired = len(traces) == len(edges) + (finding["other_holders"] != "none")
    rows = []
    for index, trace in enumerate(traces):
        if _is_argument(trace):
            continue
        kept_as = edges[index].get("kept_as") if is_paired and index < len(edges) else None
        remark = {"cycle": "in a dead cycle", "native": "held by native code"}.get(
            trace["from"], ""
        )
        rows.append(
            Row(kept_as, remark="kept by IPython")
            if kept_as
            else Row(_expression(trace), remark=remark)
        )
    return rows


def _summarise(report: Json) -> Summary:
    findings = report["findings"]
    rows = list(dict.fromkeys(row for finding in findings for row in _ways(finding)))
    subject = report["subject"].rpartition(" at 0x")[0] or report["subject"]
    ends = [
        (trace["path"] or [{"to": trace["start"]}])[-1]["to"] for trace in _first_traces(report)
    ]
    if report["objects"] == 1 and ends and "bytes" in ends[0]:
        size = f"{format_bytes(ends[0]['bytes'])} on {ends[0]['device']}"
        subject = f"{ends[0]['description']} ({size})"
    notes = [
        fix["advice"]
        for finding in findings
        if finding["verdict"] != "held"
        for fix in finding["fixes"][:1]
    ]
    if not notes and any(row.remark == "kept by IPython" for row in rows):
        notes.append("unpin.release() drops IPython's references, and keeps your variables.")
    if unlisted := report["folded"]["objects"]:
        notes.append(f"Not listed: the holders of {counted(unlisted, 'more object')}.")
    if not rows and not report["roots"]:
        headline = _NOT_HELD
    elif not rows:
        headline = f"{subject}: the interpreter itself keeps it."
    else:
        headline = f"{subject}: {counted(len(rows), 'holder')}."
        if len(findings) == 1 and len(rows) > 1:
            headline += " It stays until all of them let go."
    return Summary(headline, report, [], rows, [*dict.fromkeys(notes), *report["warnings"]])


def _first_traces(report: Json) -> list[Json]:
    return [trace for finding in report["findings"] for trace in finding["traces"][:1]]


def _ask(file: str, subjects: list[str]) -> Summary:
    for subject in subjects:
        try:
            return _summarise(json.loads(run("why", file, "--json", "--", subject)[1]))
        except UnpinError as error:
            # A temporary's memory is gone, and an array may be over memory that is no buffer.
            if not str(error).startswith("No object or buffer is at"):
                raise
    return Summary(_NOT_HELD, {})


def why(what: object, /, *, quiet: bool = False) -> Summary:
    """Show all that holds an object, or the memory of a tensor or an array.

    A class, or the name of one, stands for its instances, and a `weakref.ref` for its object. A
    script prints the answer unless `quiet` is set.
    """
    box = [what]
    del what
    # If only a dead cycle holds the object, a collection would free it before the snapshot.
    was_enabled = gc.isenabled()
    gc.disable()
    with tempfile.TemporaryDirectory(prefix="unpin-") as folder:
        file = os.path.join(folder, "now.unpin")
        try:
            if subjects := _subjects(box):
                save_snapshot(file)
        finally:
            if was_enabled:
                gc.enable()
        summary = _ask(file, subjects)
    print_in_script(summary.text, quiet)
    return summary
