"""Words what is held, and how that changed, for a notebook."""

from __future__ import annotations

from collections.abc import Sequence

from ._cells import source_line
from ._holders import Holder, Json, Moment, names_in
from ._page import Problem, Row, Summary, format_bytes, format_change

_MOST_ROWS = 10
_MOST_NAMES = 4
_MOST_SITES = 2
_LEAST_ROW = 1 << 10
# A library's first call, and the free blocks that malloc keeps, often add tens of MiB.
_LEAST_UNEXPLAINED = 100 << 20


def listed(names: Sequence[str]) -> str:
    if len(names) > _MOST_NAMES:
        names = [*names[: _MOST_NAMES - 1], f"{len(names) - _MOST_NAMES + 1} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def _on_devices(sizes: dict[str, int]) -> str:
    return listed([f"{format_bytes(size)} on {device}" for device, size in sizes.items() if size])


def _moved(now: Moment, earlier: Moment) -> tuple[str, str]:
    """What was added, and what was freed. Either may be empty."""
    after, before = now.devices, earlier.devices
    changes = {each: after.get(each, 0) - before.get(each, 0) for each in {**after, **before}}
    return (
        _on_devices({device: max(change, 0) for device, change in changes.items()}),
        _on_devices({device: max(-change, 0) for device, change in changes.items()}),
    )


def _path(trace: Json) -> str:
    lines = [trace["start"]["description"]]
    for hop in trace["cycle"] + trace["path"]:
        times = f" × {hop['repeats']}" if hop["repeats"] > 1 else ""
        lines += [f"{'✂' if hop['cut'] else '│'} {hop['edge']}{times}", hop["to"]["description"]]
        if hop["skipped"]:
            lines.append(f"⋮ {hop['skipped']} more")
    return "\n".join(lines)


def _amount(size: int, change: int, rate: int = 0) -> str:
    trend = f"{format_change(rate)} a run" if rate else format_change(change)
    return format_bytes(size) + (f" ({trend})" if trend else "")


def _problem(holder: Holder) -> Problem:
    finding = holder.problems[0]
    fix = (finding["fixes"] or [{"sites": [], "advice": " ".join(finding["evidence"])}])[0]
    sites = [
        (
            f"{site['file'].rpartition('-packages/')[2]}:{site['line']}",
            source_line(site["file"], site["line"]),
        )
        for site in fix["sites"][:_MOST_SITES]
    ]
    advice = [fix["advice"].replace("__main__.", "")]
    if workaround := (finding["known_leak"] or finding["library"] or {}).get("workaround"):
        advice.append(f"To work around it: {workaround}")
    if finding["kind"] == "cycle":
        advice.append("unpin.release() frees what has leaked so far.")
    return Problem(
        holder.verdict,
        listed(names_in(finding))
        if finding["kind"] == "retained" and fix["edges"]
        else holder.name,
        _amount(holder.size, holder.change, holder.rate),
        sites,
        " ".join(advice),
        "\n\n".join([*map(_path, finding["traces"][:2]), f"Signature {finding['signature']}"]),
    )


def _problems(holders: list[Holder]) -> list[Problem]:
    """One call frees all that IPython keeps, so that is one problem."""
    history = [each for each in holders if each.problems and each.is_ipythons]
    problems = [_problem(each) for each in holders if each.problems and not each.is_ipythons]
    if history:
        name = listed([each.name for each in history])
        amount = _amount(sum(each.size for each in history), sum(each.change for each in history))
        advice = (
            "Only IPython holds this, since it keeps what cells show and the last error's "
            "variables. unpin.release() frees it, and keeps your variables."
        )
        problems.append(Problem("suspect", name, amount, [], advice))
    return problems


def _remark(holder: Holder) -> str:
    large = [each for each in holder.findings if not each["minor"]]
    if any(each["suppressed"] for each in large):
        return "suppressed"
    others = {name: None for each in large for name in names_in(each)[1:]}
    return f"shared with {listed(list(others))}" if others else ""


def _rows(holders: list[Holder], everything: bool) -> list[Row]:
    holders = [each for each in holders if each.size or each.change]
    shown = holders if everything else [each for each in holders if each.is_large][:_MOST_ROWS]
    rows = [Row(each.name, each.size, each.change, _remark(each)) for each in shown]
    names = {each.name for each in shown}
    rest = [each for each in holders if each.name not in names]
    size, change = sum(each.size for each in rest), sum(each.change for each in rest)
    if max(size, abs(change)) >= _LEAST_ROW:
        rows.append(Row(counted(len(rest), "smaller holder"), size, change))
    return rows


def _notes(now: Moment, earlier: Moment | None, holders: list[Holder]) -> list[str]:
    notes = [*now.data["warnings"], *now.data.get("doubts", [])]
    if earlier is not None:
        on_devices = sum(
            size - earlier.devices.get(device, 0)
            for device, size in now.devices.items()
            if device != "cpu"
        )
        explained = sum(each.change for each in holders) - on_devices
        if (rest := now.resident - earlier.resident - max(explained, 0)) >= _LEAST_UNEXPLAINED:
            notes.append(
                f"The process grew by another {format_bytes(rest)}, outside tensors and arrays. "
                "unpin.memory() shows where its memory is."
            )
    return notes


def _verdict(problems: list[Problem], if_none: str) -> str:
    verdicts = [problem.verdict for problem in problems]
    counts = [counted(verdicts.count(each), each) for each in dict.fromkeys(verdicts)]
    return f"{listed(counts)}." if counts else if_none


def _changes(holders: list[Holder]) -> dict[str, int]:
    return {each.name: each.change for each in holders if each.change}


def held_now(now: Moment, earlier: Moment | None, since: str, everything: bool) -> Summary:
    """`since` is the name of the earlier moment."""
    holders = now.holders(earlier)
    problems = _problems(holders)
    headline = _verdict(problems, "Nothing looks like a leak.")
    headline += f" Tensors and arrays take {_on_devices(now.devices) or '0 B'}."
    if earlier is not None:
        added, freed = _moved(now, earlier)
        moves = [added and f"rose by {added}", freed and f"fell by {freed}"]
        headline += f" Since {since}, that {listed([*filter(None, moves)]) or 'has not changed'}."
    rows = _rows([each for each in holders if not each.problems], everything)
    notes = _notes(now, earlier, holders)
    return Summary(headline, now.data, problems, rows, notes, _changes(holders))


def left_by_cell(now: Moment, earlier: Moment, everything: bool) -> Summary:
    holders = [each for each in now.holders(earlier) if each.change]
    added, freed = _moved(now, earlier)
    moves = [added and f"left behind {added}", freed and f"freed {freed}"]
    headline = f"This cell {listed([*filter(None, moves)]) or 'added no tensors or arrays'}."
    grown = [each for each in holders if each.problems and each.change > 0]
    rows = _rows([each for each in holders if not each.problems or each.change < 0], everything)
    notes = _notes(now, earlier, holders)
    return Summary(headline, now.data, _problems(grown), rows, notes, _changes(holders))


def left_by_repeats(report: Json, runs: int) -> Summary:
    """`report` is that of `unpin diff`. What does not grow is no fault of this cell."""
    holders = [each for each in Moment(report, 0).holders() if each.rate > 0]
    problems = _problems(holders)
    doubts = report.get("doubts", [])
    verdict = _verdict(problems, "Undecided." if doubts else "No leak.")
    rates = {each.name: each.rate for each in holders}
    notes = [*report["warnings"], *doubts]
    return Summary(f"{verdict} The cell ran {runs} times.", report, problems, [], notes, rates)


def freed_since(now: Moment, earlier: Moment) -> Summary:
    holders = now.holders(earlier)
    fallen = sorted((each for each in holders if each.change < 0), key=lambda each: each.change)
    rows = [Row(row.name, -row.change) for row in _rows(fallen, everything=False)]
    freed = _moved(now, earlier)[1]
    headline = f"Freed {freed}." if freed else "No tensors or arrays were freed."
    notes = list(now.data["warnings"])
    owners = sorted((each for each in holders if each.size), key=lambda each: -each.size)
    if large := [each.name for each in owners if each.is_large]:
        notes.insert(0, f"Still held: {_on_devices(now.devices) or '0 B'}, by {listed(large)}.")
    return Summary(headline, now.data, [], rows, notes, _changes(holders))
