"""What one of the program's source files has: its loops, and calls of unpin.step().

It uses only modules that are built in, since a standard one would hide the program's own.
"""

from __future__ import annotations

import _ast
import _warnings
import os
import sys

from ._overlay import copy_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

_SCOPES = _ast.FunctionDef, _ast.AsyncFunctionDef, _ast.ClassDef
_MOST_FILES = 300
MODULE = 0  # as a scope: a module's code starts on line 1, and so may its first function


class Loop:
    def __init__(self, node: Any) -> None:
        self.first: int = node.lineno
        self.last: int = node.body[-1].end_lineno
        self.is_for = not isinstance(node, _ast.While)


def _read(path: str) -> bytes:
    try:
        with open(copy_of(path), "rb") as file:
            return file.read()
    except OSError:
        return b""


def _parse(source: bytes) -> Any:
    # Python has given the file's warnings once already.
    filters: Any = vars(sys.modules.get("warnings", _warnings))["filters"]
    silence = "ignore", None, Warning, None, 0
    filters.insert(0, silence)
    try:
        return compile(source, "", "exec", _ast.PyCF_ONLY_AST, dont_inherit=True)
    except (SyntaxError, ValueError, RecursionError):
        return None
    finally:
        filters.remove(silence)


def _walk(tree: Any, skipped: tuple[type, ...] = ()) -> Iterator[tuple[Any, int]]:
    """Each node from the outside in, with the first line of the function or class around it."""
    pending = [] if tree is None else [(tree, MODULE)]
    for node, scope in pending:
        yield node, scope
        if isinstance(node, _SCOPES):
            scope = min([node.lineno, *(each.lineno for each in node.decorator_list)])
        for name in node._fields:
            value = getattr(node, name, None)
            for child in value if isinstance(value, list) else [value]:
                if isinstance(child, _ast.AST) and not isinstance(child, skipped):
                    pending.append((child, scope))


def loops_in(path: str) -> dict[int, list[Loop]]:
    """By the first line of their function, the outer ones first."""
    found: dict[int, list[Loop]] = {}
    for node, scope in _walk(_parse(_read(path)), skipped=(_ast.expr,)):
        if isinstance(node, (_ast.For, _ast.AsyncFor, _ast.While)):
            found.setdefault(scope, []).append(Loop(node))
    return found


def marks_steps(path: str) -> bool:
    """Whether the file refers to unpin.step."""
    source = _read(path)
    if b"unpin" not in source:
        return False
    imported, used = set(), set()
    for node, _ in _walk(_parse(source)):
        if isinstance(node, _ast.Import):
            imported |= {each.asname or each.name for each in node.names if each.name == "unpin"}
        elif isinstance(node, _ast.ImportFrom) and node.module == "unpin":
            if any(each.name in ("step", "*") for each in node.names):
                return True
        elif isinstance(node, _ast.Attribute) and node.attr == "step":
            used.add(getattr(node.value, "id", ""))
    return bool(imported & used)


def _imported_files(path: str, roots: list[str]) -> Iterator[str]:
    for node, _ in _walk(_parse(_read(path)), skipped=(_ast.expr,)):
        names, folders = [], roots
        if isinstance(node, _ast.Import):
            names = [each.name for each in node.names]
        elif isinstance(node, _ast.ImportFrom):
            names = [f"{node.module or ''}.{each.name}".lstrip(".") for each in node.names]
            if node.level:
                folders = [os.path.normpath(os.path.join(path, *[os.pardir] * node.level))]
        for parts in (name.split(".") for name in names):
            for size in range(1, len(parts) + 1):
                for stem in (os.path.join(folder, *parts[:size]) for folder in folders):
                    yield from filter(os.path.isfile, [stem + ".py", f"{stem}/__init__.py"])


def may_come_to_mark_steps(path: str) -> bool:
    """Whether a file of the program that this one imports, however late, refers to unpin.step."""
    roots = [os.path.dirname(path), os.getcwd()]
    files = [path]
    for file in files:
        if marks_steps(file):
            return True
        if len(files) < _MOST_FILES:
            files += [
                new for new in dict.fromkeys(_imported_files(file, roots)) if new not in files
            ]
    return False
