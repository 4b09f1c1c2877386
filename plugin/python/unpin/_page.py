"""An answer as text and as HTML. It lays out and escapes, and knows nothing of findings."""

from __future__ import annotations

import html
import textwrap
from dataclasses import dataclass, field
from typing import Any

# Notebooks strip style sheets, and have light and dark themes, so each element carries its own
# style, and text takes the theme's colour.
_COLOURS = {"leak": "#c62828", "suspect": "#a85d00"}
_CODE = "font-family:var(--jp-code-font-family,monospace);background:none;padding:0;color:inherit"
_CELL = "padding:2px 20px 2px 0;background:none;border:0"
_DIM = "opacity:.7"
_BAR_PIXELS = 120


def format_bytes(count: int) -> str:
    value, unit = float(count), "B"
    for larger in ("KiB", "MiB", "GiB", "TiB"):
        if value >= 1023.95:
            value, unit = value / 1024, larger
    return f"{count} B" if unit == "B" else f"{value:.1f} {unit}"


def format_change(count: int) -> str:
    return f"{'+' if count > 0 else '-'}{format_bytes(abs(count))}" if count else ""


@dataclass(frozen=True)
class Problem:
    verdict: str
    name: str
    amount: str
    sites: list[tuple[str, str]]  # a place, and the statement there
    advice: str
    path: str = ""


@dataclass(frozen=True)
class Row:
    name: str
    size: int | None = None
    change: int = 0
    remark: str = ""


@dataclass(frozen=True, repr=False)
class Summary:
    """What `%unpin`, `why` and `release` show. It has only text and numbers, so it pins nothing."""

    headline: str
    data: dict[str, Any]  # the program's JSON report that it was made from
    problems: list[Problem] = field(default_factory=list)
    rows: list[Row] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    changes: dict[str, int] = field(default_factory=dict)  # in bytes, by holder

    @property
    def has_leak(self) -> bool:
        return any(problem.verdict == "leak" for problem in self.problems)

    @property
    def text(self) -> str:
        parts = [_wrap(self.headline), *map(_problem_text, self.problems), _table_text(self.rows)]
        return "\n\n".join(filter(None, [*parts, "\n".join(map(_wrap, self.notes))]))

    def __repr__(self) -> str:
        return self.text

    def _repr_html_(self) -> str:
        parts = [
            _tag("div", "font-weight:600", html.escape(self.headline)),
            *map(_problem_html, self.problems),
            _table_html(self.rows),
            *(_tag("div", f"margin-top:4px;{_DIM}", html.escape(note)) for note in self.notes),
        ]
        # The classes keep MathJax from reading a name with dollar signs as a formula.
        return (
            '<div class="tex2jax_ignore mathjax_ignore" '
            f'style="max-width:62em;line-height:1.5;overflow-wrap:anywhere">{"".join(parts)}</div>'
        )


def _wrap(text: str, indent: str = "") -> str:
    return textwrap.fill(
        text, 96, initial_indent=indent, subsequent_indent=indent, break_long_words=False
    )


def _problem_text(problem: Problem) -> str:
    lines = [f"{problem.verdict.upper()}  {problem.name}  {problem.amount}"]
    lines += [f"   {place}  {statement}".rstrip() for place, statement in problem.sites]
    return "\n".join([*lines, _wrap(problem.advice, "   ")]).rstrip()


def _columns(rows: list[Row]) -> list[list[str]]:
    """The figures of the table, without a column that is empty."""
    sizes = ["" if row.size is None else format_bytes(row.size) for row in rows]
    return [each for each in (sizes, [format_change(row.change) for row in rows]) if any(each)]


def _table_text(rows: list[Row]) -> str:
    columns = [[text.rjust(max(map(len, each))) for text in each] for each in _columns(rows)]
    return "\n".join(
        "  ".join(["", *(each[index] for each in columns), row.name, row.remark]).rstrip()
        for index, row in enumerate(rows)
    )


def _tag(name: str, style: str, markup: str) -> str:
    return f'<{name} style="{style}">{markup}</{name}>'


def _code(text: str) -> str:
    return _tag("code", _CODE, html.escape(text))


def _problem_html(problem: Problem) -> str:
    colour = _COLOURS[problem.verdict]
    badge = f"background:{colour};color:#fff;padding:1px 6px;border-radius:3px;font-size:85%"
    title = f"{_tag('span', badge, problem.verdict.upper())} <b>{_code(problem.name)}</b>"
    lines = [f"{title} &nbsp;{html.escape(problem.amount)}"]
    for place, statement in problem.sites:
        lines.append(f"{_tag('span', _DIM, _code(place))} &nbsp;{_code(statement)}")
    lines.append(html.escape(problem.advice))
    if problem.path:
        caption = _tag("summary", f"cursor:pointer;display:list-item;{_DIM}", "How it is held")
        path = _tag("pre", f"margin:2px 0 0 1em;{_CODE}", html.escape(problem.path))
        lines.append(f"<details>{caption}{path}</details>")
    style = f"margin:8px 0;padding-left:10px;border-left:3px solid {colour}"
    return _tag("div", style, "".join(f"<div>{line}</div>" for line in lines))


def _table_html(rows: list[Row]) -> str:
    columns = _columns(rows)
    weights = [abs(row.change) if row.size is None else row.size for row in rows]
    lines = []
    for index, row in enumerate(rows):
        cells = [("left", _code(row.name))]
        cells += [("right;white-space:nowrap", each[index]) for each in columns]
        if len(rows) > 1 and any(weights):
            width = _BAR_PIXELS * weights[index] // max(weights)
            cells.append(
                ("left", _tag("div", f"width:{width}px;height:8px;background:#5b8fc7", ""))
            )
        cells.append((f"left;{_DIM}", html.escape(row.remark)))
        markup = "".join(_tag("td", f"{_CELL};text-align:{style}", text) for style, text in cells)
        lines.append(_tag("tr", "background:none", markup))
    style = "margin:6px 0;border:0;font-size:inherit;table-layout:auto;width:auto"
    return _tag("table", style, "".join(lines)) if lines else ""
