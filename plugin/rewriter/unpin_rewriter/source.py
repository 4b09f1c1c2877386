"""A Python file: its text, its syntax tree, and how it is spelt on disk."""

from __future__ import annotations

import ast
import io
import tokenize
from collections.abc import Iterator
from functools import cached_property

from .syntax import CLOSURES, FUNCTIONS, first_line, is_compound, last_line, last_name, parameters

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .syntax import Def


class Unfit(Exception):
    """The code has a form that a change cannot be made in."""


class Source:
    """`text` has a line feed for each line end, and no byte-order mark."""

    def __init__(self, data: bytes, package: str = "", module: str = "") -> None:
        self.package = package  # empty for the user's own code
        self.module = module
        declared = tokenize.detect_encoding(io.BytesIO(data).readline)[0]
        self.encoding = "utf-8" if declared == "utf-8-sig" else declared
        self.mark = "\ufeff" if declared == "utf-8-sig" else ""
        decoded = data.decode(declared)
        self.text = decoded.replace("\r\n", "\n")
        if "\r" in self.text:
            raise ValueError("some of its lines end with a carriage return alone")
        self.saved_lines = split_lines(decoded)
        self.lines = split_lines(self.text)
        self.starts = [0]
        for line in self.lines:
            self.starts.append(self.starts[-1] + len(line))
        self.tree = ast.parse(self.text)
        self.parents: dict[ast.AST, ast.AST] = {
            child: node for node in ast.walk(self.tree) for child in ast.iter_child_nodes(node)
        }

    def nodes(self) -> Iterator[ast.AST]:
        return iter(self.parents)

    def span(self, node: ast.expr | ast.stmt | ast.arg) -> tuple[int, int]:
        def offset(line: int, utf8_column: int) -> int:
            return self.starts[line - 1] + len(self.lines[line - 1].encode()[:utf8_column].decode())

        assert node.end_lineno is not None and node.end_col_offset is not None
        return offset(node.lineno, node.col_offset), offset(node.end_lineno, node.end_col_offset)

    def code(self, node: ast.expr | ast.stmt) -> str:
        start, end = self.span(node)
        return self.text[start:end]

    def operand(self, node: ast.expr) -> str:
        """Its code, in parentheses unless a dot may follow it as it is."""
        is_tight = isinstance(node, (ast.Name, ast.Attribute, ast.Subscript, ast.Call))
        return self.code(node) if is_tight else f"({self.code(node)})"

    def argument(self, node: ast.expr) -> str:
        """Its code, fit to be one argument of a call."""
        is_bare = isinstance(node, (ast.Tuple, ast.Yield)) and not self.code(node).startswith("(")
        return f"({self.code(node)})" if is_bare else self.code(node)

    def indentation(self, statement: ast.stmt) -> str:
        line = self.lines[first_line(statement) - 1]
        return line[: len(line) - len(line.lstrip(" \t"))]

    @cached_property
    def indent_step(self) -> str:
        for node in self.tree.body:
            inner = getattr(node, "body", None)
            if inner and self.indentation(inner[0]):
                return self.indentation(inner[0])
        return "    "

    def around(self, node: ast.AST) -> Iterator[ast.AST]:
        """What encloses it, from the inside out."""
        while node in self.parents:
            node = self.parents[node]
            yield node

    def statement_of(self, node: ast.AST) -> ast.stmt:
        return next(each for each in (node, *self.around(node)) if isinstance(each, ast.stmt))

    def function_of(self, node: ast.AST) -> Def | None:
        return next((each for each in self.around(node) if isinstance(each, FUNCTIONS)), None)

    def scope_of(self, node: ast.AST) -> ast.AST:
        scopes = (*CLOSURES, ast.ClassDef, ast.Module)
        return next(each for each in self.around(node) if isinstance(each, scopes))

    def class_of(self, node: ast.AST) -> ast.ClassDef | None:
        return next((each for each in self.around(node) if isinstance(each, ast.ClassDef)), None)

    def receiver_of(self, function: Def | None) -> str:
        """What a method calls its own object; empty for any other function."""
        if function is None or not isinstance(self.scope_of(function), ast.ClassDef):
            return ""
        is_static = any(last_name(each) == "staticmethod" for each in function.decorator_list)
        return "" if is_static or not parameters(function) else parameters(function)[0].arg

    def block_of(self, statement: ast.stmt) -> list[ast.stmt]:
        fields = (value for _, value in ast.iter_fields(self.parents[statement]))
        return next(value for value in fields if isinstance(value, list) and statement in value)

    def following(self, statement: ast.stmt) -> list[ast.stmt]:
        block = self.block_of(statement)
        return block[block.index(statement) + 1 :]

    @cached_property
    def _statements(self) -> dict[int, ast.stmt]:
        by_line = {}
        # Parents come before their children, so the innermost statement is the one that stays.
        for node in self.parents:
            if isinstance(node, ast.stmt):
                inner = getattr(node, "body", None) if is_compound(node) else None
                end = max(node.lineno, first_line(inner[0]) - 1) if inner else last_line(node)
                by_line.update(dict.fromkeys(range(first_line(node), end + 1), node))
        return by_line

    def statement_at(self, line: int) -> ast.stmt | None:
        """The simple statement on that line, or the compound one whose head is."""
        return self._statements.get(line)

    def closures_at(self, name: str, line: int) -> list[Def | ast.Lambda]:
        """Those whose code object would have this name and first line."""
        return [
            node
            for node in self._closures.get(line, [])
            if getattr(node, "name", "<lambda>") == name
        ]

    def has_functions(self, starts: list[tuple[str, int]]) -> bool:
        """Whether they start on those lines. Tools also compile code of their own under a file's
        name, so one that the file does not define proves nothing."""
        defined = [node for node in self.parents if isinstance(node, (*FUNCTIONS, ast.ClassDef))]
        names = {node.name for node in defined}
        lines = {*map(first_line, defined), *self._closures}
        return all(line in lines for name, line in starts if name in names)

    @cached_property
    def _closures(self) -> dict[int, list[Def | ast.Lambda]]:
        by_line: dict[int, list[Def | ast.Lambda]] = {}
        for node in self.parents:
            if isinstance(node, CLOSURES):
                line = node.lineno if isinstance(node, ast.Lambda) else first_line(node)
                by_line.setdefault(line, []).append(node)
        return by_line

    def stored_name(self, node: ast.AST) -> str:
        """The last name of an expression, with a private one as the compiler spells it."""
        name, owner = last_name(node), self.class_of(node)
        if owner and name.startswith("__") and not name.endswith("__"):
            return f"_{owner.name.lstrip('_')}{name}"
        return name

    @cached_property
    def imports(self) -> dict[str, str]:
        """The dotted name behind each name that the module's own statements always import."""
        found = {}
        for node in self.tree.body:
            if isinstance(node, ast.Import):
                for alias in node.names:
                    top = alias.name.partition(".")[0]
                    found[alias.asname or top] = alias.name if alias.asname else top
            elif isinstance(node, ast.ImportFrom):
                for alias in node.names:
                    module = "." * node.level + (node.module or "")
                    found[alias.asname or alias.name] = f"{module}.{alias.name}"
        return found

    def resolve(self, node: ast.AST) -> str:
        """`functools.lru_cache`, under whatever name that was imported."""
        if isinstance(node, ast.Attribute):
            return f"{self.resolve(node.value)}.{node.attr}"
        return self.imports.get(last_name(node), last_name(node))

    @cached_property
    def bound_names(self) -> set[str]:
        """Every name that something other than an import gives a value, in any scope."""
        names = set()
        for node in self.parents:
            if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
                names.add(node.id)
            elif isinstance(node, ast.arg):
                names.add(node.arg)
            elif isinstance(node, (*FUNCTIONS, ast.ClassDef)):
                names.add(node.name)
        return names

    def fresh_name(self, wanted: str, scope: ast.AST | None = None) -> str:
        """A name that nothing in the scope, or else in the file, uses."""
        taken = set(self.imports)
        for node in ast.walk(scope or self.tree):
            # A local cannot clash with an attribute.
            name = getattr(node, "id", "") if scope else last_name(node)
            taken.add(name or getattr(node, "arg", "") or getattr(node, "name", ""))
        while wanted in taken:
            wanted += "_"
        return wanted

    @cached_property
    def lines_inside_strings(self) -> set[int]:
        """Those whose leading spaces are part of a value."""
        return {
            line
            for node in self.parents
            if isinstance(node, (ast.Constant, ast.JoinedStr)) and last_line(node) > node.lineno
            if any(mark in self.code(node) for mark in ('"""', "'''", "\\\n"))
            for line in range(node.lineno + 1, last_line(node) + 1)
        }


def split_lines(text: str) -> list[str]:
    """With their ends. Unlike `str.splitlines`, Python does not end a line at a form feed."""
    *whole, rest = text.split("\n")
    return [line + "\n" for line in whole] + ([rest] if rest else [])
