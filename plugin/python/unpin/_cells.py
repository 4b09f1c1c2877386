"""Keeps the bytecode of finished cells, which is where unpin finds the line that made an edge.

IPython frees a cell's own statements as soon as they have run, so they are compiled again.
"""

from __future__ import annotations

import ast
import linecache
import re
import warnings
from types import CodeType
from typing import Any

from ._cell_names import prompt, running_shell

_MOST_CELLS = 500
_CELL_MAGIC = re.compile(r"(?:await )?get_ipython\(\)\.run_cell_magic(\(.*\))\n?")
_MAGICS_OF_PYTHON = ("capture", "prun", "time", "unpin")

# By a cell's source: the number of its latest run, and its code unless it has a syntax error.
_kept: dict[str, tuple[int, CodeType | None]] = {}


def cell_magic_in(source: str) -> tuple[str, str, str] | None:
    """The name, the options and the body, if IPython made this source from a cell magic."""
    match = _CELL_MAGIC.fullmatch(source)
    if match is None:
        return None
    try:
        name, line, body = ast.literal_eval(match[1])
    except (SyntaxError, ValueError):
        return None
    return name, line, body


def as_python(shell: Any, body: str) -> str:
    """The body of a cell magic, with each statement on the line that it has in the cell."""
    blank_lines = body[: len(body) - len(body.lstrip())].count("\n")
    return "\n" * (1 + blank_lines) + str(shell.transform_cell(body))


def _statements(shell: Any, source: str) -> str:
    magic = cell_magic_in(source.lstrip("\n"))
    if magic is None or magic[0] not in _MAGICS_OF_PYTHON:
        return source
    blank_lines = len(source) - len(source.lstrip("\n"))
    return "\n" * blank_lines + _statements(shell, as_python(shell, magic[2]))


class _WithoutFunctions(ast.NodeTransformer):
    """A function that is still alive has its own code, and any other has been replaced."""

    def visit(self, node: ast.AST) -> Any:
        if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef)):
            return ast.copy_location(ast.Pass(), node)
        return self.generic_visit(node)


def _compile(shell: Any, source: str, number: int) -> CodeType | None:
    try:
        # The user saw these warnings when the cell ran.
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = _WithoutFunctions().visit(ast.parse(_statements(shell, source)))
            flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
            code: CodeType = compile(tree, prompt(number), "exec", flags, dont_inherit=True)
    except (SyntaxError, ValueError, RecursionError):
        return None
    return code


def sources(shell: Any) -> list[str]:
    history = getattr(shell, "history_manager", None)
    return [] if history is None else history.input_hist_parsed


def keep_code() -> None:
    """Does nothing outside IPython."""
    shell = running_shell()
    cells = sources(shell)
    latest = {cells[n]: n for n in range(max(1, len(cells) - _MOST_CELLS), len(cells))}
    for source in [source for source, kept in _kept.items() if latest.get(source) != kept[0]]:
        del _kept[source]
    for source, number in latest.items():
        if source not in _kept:
            _kept[source] = number, _compile(shell, source, number)


def source_line(file: str, line: int) -> str:
    """Of a cell or a file. It is empty if it is not known."""
    shell = running_shell()
    for number, source in enumerate(sources(shell)):
        if prompt(number) == file:
            return "".join(_statements(shell, source).split("\n")[line - 1 : line]).strip()
    return linecache.getline(file, line).strip()
