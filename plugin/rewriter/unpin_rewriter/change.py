"""A candidate change to one file, built from replacements and given out as whole lines."""

from __future__ import annotations

import ast
from bisect import bisect_right
from collections.abc import Iterator
from typing import NamedTuple

from .source import Source, Unfit, split_lines
from .syntax import first_line, last_line, without_docstring


class Replacement(NamedTuple):
    start: int
    end: int
    text: str


class LineEdit(NamedTuple):
    """`text` replaces those lines, with the line ends that the file has. Lines count from 1."""

    first: int
    last: int
    text: str


class Change:
    """`summary` says what it does, and `caveat` how the program then differs, if it does.

    A change `is_safe` if it may be offered without a trial.
    """

    def __init__(
        self, source: Source, summary: str, caveat: str = "", is_safe: bool = False
    ) -> None:
        self.source = source
        self.summary = summary
        self.caveat = caveat
        self.is_safe = is_safe
        self._replacements: list[Replacement] = []
        self._imports: set[str] = set()

    def replace_span(self, start: int, end: int, text: str) -> Change:
        self._replacements.append(Replacement(start, end, text))
        return self

    def replace(self, node: ast.expr | ast.stmt, text: str) -> Change:
        return self.replace_span(*self.source.span(node), text)

    def append(self, node: ast.expr, text: str) -> Change:
        end = self.source.span(node)[1]
        return self.replace_span(end, end, text)

    def insert_before(self, statement: ast.stmt, *lines: str) -> Change:
        """Above its comments too. A tab at the start of a line stands for one indentation."""
        self._check_own_lines(statement)
        line = first_line(statement)
        indentation = self.source.indentation(statement)
        while line > 3 and self._is_comment(line - 1, indentation):
            line -= 1
        start = self.source.starts[line - 1]
        return self.replace_span(start, start, self._indented(statement, lines))

    def insert_after(self, statement: ast.stmt, *lines: str) -> Change:
        self._check_own_lines(statement)
        end = self.source.starts[last_line(statement)]
        opening = "" if self.source.text[:end].endswith("\n") else "\n"
        return self.replace_span(end, end, opening + self._indented(statement, lines))

    def replace_lines(self, statement: ast.stmt, *lines: str) -> Change:
        """With no lines it is removed, or becomes `pass` if its block has nothing else."""
        self._check_own_lines(statement)
        if not lines and len(self.source.block_of(statement)) == 1:
            return self.replace(statement, "pass")
        if lines:
            return self.replace(statement, self._indented(statement, lines).strip())
        return self.remove_lines(first_line(statement), last_line(statement))

    def remove_lines(self, first: int, last: int) -> Change:
        return self.replace_span(self.source.starts[first - 1], self.source.starts[last], "")

    def enclose(self, statements: list[ast.stmt], head: str, *tail: str) -> Change:
        """Makes neighbouring statements the body of `head`, which `tail` then follows."""
        source, first, last = self.source, statements[0], statements[-1]
        self._check_own_lines(first)
        start = source.starts[first_line(first) - 1]
        self.replace_span(start, start, self._indented(first, [head]))
        margin = source.indentation(first)
        for line in range(first_line(first), last_line(last) + 1):
            text = source.lines[line - 1]
            if text.strip() and line not in source.lines_inside_strings:
                at = source.starts[line - 1] + (len(margin) if text.startswith(margin) else 0)
                self.replace_span(at, at, source.indent_step)
        return self.insert_after(last, *tail) if tail else self

    def name_for(self, dotted: str) -> str:
        """How this file can spell `weakref.proxy`. The module is imported if it has to be."""
        source = self.source
        module, _, member = dotted.partition(".")
        for name, meaning in source.imports.items():
            if name not in source.bound_names and meaning in (dotted, module):
                return name if meaning == dotted else f"{name}.{member}"
        is_taken = module in source.bound_names or module in source.imports
        name = source.fresh_name(f"_{module}") if is_taken else module
        self._imports.add(f"import {module} as {name}" if is_taken else f"import {module}")
        return f"{name}.{member}"

    def line_edits(self) -> list[LineEdit]:
        """Each import is an edit of its own, so that two changes can share it."""
        edits = [self._import_edit(statement) for statement in sorted(self._imports)]
        edits += [edit for group in self._groups() if (edit := self._edit_of(*group))]
        return sorted((self._as_saved(edit) for edit in edits), key=lambda edit: edit[:2])

    def _is_comment(self, line: int, indentation: str) -> bool:
        source = self.source
        is_code = line not in source.lines_inside_strings
        return is_code and source.lines[line - 1].startswith(indentation + "#")

    def _check_own_lines(self, statement: ast.stmt) -> None:
        source = self.source
        start, end = source.span(statement)
        before = source.text[source.starts[statement.lineno - 1] : start]
        after = source.text[end : source.starts[last_line(statement)]].strip(" \t\n;")
        if before.strip() or (after and not after.startswith("#")):
            raise Unfit
        if source.text.startswith("elif", start) and isinstance(statement, ast.If):
            raise Unfit

    def _indented(self, like: ast.stmt, lines: tuple[str, ...] | list[str]) -> str:
        margin, text = self.source.indentation(like), ""
        for line in lines:
            code = line.lstrip("\t")
            depth = len(line) - len(code)
            text += (margin + self.source.indent_step * depth + code if code else "") + "\n"
        return text

    def _import_edit(self, statement: str) -> LineEdit:
        """It goes among the first run of plain imports, where its name sorts."""
        source = self.source
        body = without_docstring(source.tree.body)
        body = [node for node in body if getattr(node, "module", "") != "__future__"]
        line, gap = first_line(body[0]), "\n"
        for index, node in enumerate(body):
            if not isinstance(node, (ast.Import, ast.ImportFrom)):
                break
            gap = ""
            is_apart = index > 0 and node.lineno > line
            if is_apart or isinstance(node, ast.ImportFrom) or source.code(node) > statement:
                break
            line = last_line(node) + 1
        while gap and line > 3 and self._is_comment(line - 1, ""):
            line -= 1
        return LineEdit(line, line - 1, f"{statement}\n{gap}")

    def _groups(self) -> Iterator[tuple[int, int, list[Replacement]]]:
        """The replacements that touch the same or neighbouring lines, with those lines."""
        starts, count = self.source.starts, len(self.source.lines)
        first, last, reached = 0, 0, 0
        group: list[Replacement] = []
        for each in sorted(self._replacements, key=lambda each: each[:2]):
            if each.start < reached:
                raise Unfit
            reached = each.end
            line = min(bisect_right(starts, each.start), count)
            if group and line > last + 1:
                yield first, last, group
                group = []
            if not group:
                first = line
            last = min(bisect_right(starts, each.end), count)
            group.append(each)
        if group:
            yield first, last, group

    def _edit_of(self, first: int, last: int, group: list[Replacement]) -> LineEdit | None:
        source = self.source
        text, at = "", source.starts[first - 1]
        for each in group:
            text += source.text[at : each.start] + each.text
            at = each.end
        new = split_lines(text + source.text[at : source.starts[last]])
        while new and first <= last and new[-1] == source.lines[last - 1]:
            new, last = new[:-1], last - 1
        while new and first <= last and new[0] == source.lines[first - 1]:
            new, first = new[1:], first + 1
        return LineEdit(first, last, "".join(new)) if new or first <= last else None

    def _as_saved(self, edit: LineEdit) -> LineEdit:
        source = self.source
        first, last, text = edit
        if first == 1 and source.mark:
            # The byte-order mark must stay in front, so the first line has to be replaced.
            text, last = source.mark + text + (source.lines[0] if last == 0 else ""), max(last, 1)
        ended = [line for line in source.saved_lines[max(first - 2, 0) : first] if "\n" in line]
        is_crlf = bool(ended) and ended[-1].endswith("\r\n")
        return LineEdit(first, last, text.replace("\n", "\r\n") if is_crlf else text)
