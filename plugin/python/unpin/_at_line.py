"""`--at FILE:LINE`."""

from __future__ import annotations

import ast
import dis
import os
import sys
from types import CodeType, FrameType

from ._overlay import copy_of
from ._where import CALL, Refusal, Span, listed


class Line:
    def __init__(self, file: str, line: int) -> None:
        self._file, self._line = file, line
        self._path = ""
        self._span = CALL
        self._function = ""
        self._is_it: dict[str, bool] = {}
        self._roles: dict[tuple[str, int], Span | None] = {}
        script = sys.argv[0] if sys.argv else ""
        for folder in ("", os.path.dirname(script), *sys.path):
            if not self._path and os.path.isfile(os.path.join(folder, file)):
                self._read(os.path.realpath(os.path.join(folder, file)))
        self._is_exact = bool(self._path)

    def role_of(self, frame: FrameType) -> Span | None:
        code = frame.f_code
        is_it = self._is_it.get(code.co_filename)
        if is_it is None:
            is_it = self._is_it[code.co_filename] = self._is_the_file(code.co_filename)
        if not is_it:
            return None
        key = code.co_name, code.co_firstlineno
        if key not in self._roles:
            self._roles[key] = self._role_in(code)
        return self._roles[key]

    def hint(self) -> str:
        import difflib

        if any(self._is_it.values()):
            return "The file ran, but not that line, or only in a child process. Give another."
        names = {os.path.basename(file): file for file in self._is_it}
        near = difflib.get_close_matches(os.path.basename(self._file), names, 3)
        if near:
            return f"No such file ran. Near matches: {listed(names[name] for name in near)}."
        return "No such file ran. Give its path from here, or from its package down."

    def _is_the_file(self, file: str) -> bool:
        if self._is_exact:
            return os.path.realpath(file) == self._path
        if not file.endswith(os.sep + self._file) or not os.path.isfile(file):
            return False
        if self._path and self._path != os.path.realpath(file):
            raise Refusal(
                f"'{self._file}' is ambiguous: it matches {self._path}, {file}.",
                "Give --at more of the path.",
            )
        self._read(os.path.realpath(file))
        return True

    def _role_in(self, code: CodeType) -> Span | None:
        span = self._span
        starts_inside = (
            code.co_name != "<module>" and span.first <= code.co_firstlineno <= span.last
        )
        if self._function:
            return CALL if starts_inside and code.co_name == self._function else None
        lines = (line for _, line in dis.findlinestarts(code) if line)
        has_it = any(span.first <= line <= span.last for line in lines)
        return span if has_it and not starts_inside else None

    def _read(self, path: str) -> None:
        try:
            with open(copy_of(path), "rb") as file:
                tree = ast.parse(file.read())
        except (OSError, SyntaxError, ValueError) as error:
            raise Refusal(f"Cannot read {path}: {error}.", "Give --at a Python file.") from None
        statements = [node for node in ast.walk(tree) if isinstance(node, ast.stmt)]
        # The walk goes from the outside in, so a one-line loop comes before its body.
        found = next((node for node in statements if self._line in _own_lines(node)), None)
        if found is None:
            near = sorted({node.lineno for node in statements}, key=lambda n: abs(n - self._line))
            raise Refusal(
                f"Line {self._line} of {path} has no statement.",
                f"Near matches: {listed(f'{self._file}:{line}' for line in sorted(near[:3]))}.",
            )
        self._path = path
        lines = _own_lines(found)
        if isinstance(found, (ast.FunctionDef, ast.AsyncFunctionDef)):
            self._function = found.name
        if isinstance(found, (ast.For, ast.AsyncFor, ast.While)):
            self._span = Span(lines[0], lines[-1])
            self._span.loops = found.end_lineno == found.lineno
            self._span.ends_idle = self._span.loops and not isinstance(found, ast.While)
        else:
            self._span = Span(lines[0], found.end_lineno or lines[-1])


def _own_lines(statement: ast.stmt) -> range:
    """All of a simple statement; of any other, its decorators and its head."""
    first = min(node.lineno for node in [statement, *getattr(statement, "decorator_list", [])])
    body = getattr(statement, "body", None)
    if not body:
        has_cases = hasattr(statement, "cases")
        return range(first, (first if has_cases else statement.end_lineno or first) + 1)
    last = statement.lineno
    for node in ast.walk(statement):
        if isinstance(node, (ast.expr, ast.arg)) and node.lineno < body[0].lineno:
            last = max(last, node.end_lineno or last)
    return range(first, last + 1)
