"""Questions about syntax trees that need no file."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
CLOSURES = (*FUNCTIONS, ast.Lambda)
JUMPS = (ast.Return, ast.Raise, ast.Break, ast.Continue)
SUSPENSIONS = (ast.Yield, ast.YieldFrom, ast.Await, ast.AsyncFor, ast.AsyncWith)

TYPE_CHECKING = False
if TYPE_CHECKING:
    Closure = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
    Def = ast.FunctionDef | ast.AsyncFunctionDef


def walk_all(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    for node in nodes:
        yield from ast.walk(node)


def walk_scope(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """In source order, and without the insides of nested functions and classes."""
    pending = list(nodes)[::-1]
    while pending:
        node = pending.pop()
        yield node
        if not isinstance(node, (*CLOSURES, ast.ClassDef)):
            pending += list(ast.iter_child_nodes(node))[::-1]


def body_of(closure: Closure) -> list[ast.AST]:
    return [closure.body] if isinstance(closure, ast.Lambda) else list(closure.body)


def names_in(nodes: Iterable[ast.AST], name: str) -> list[ast.Name]:
    return [node for node in walk_all(nodes) if isinstance(node, ast.Name) and node.id == name]


def is_read(node: ast.AST) -> bool:
    return isinstance(getattr(node, "ctx", None), ast.Load)


def is_none(node: ast.AST | None) -> bool:
    return isinstance(node, ast.Constant) and node.value is None


def is_same(one: ast.AST, other: ast.AST) -> bool:
    """Whether two expressions are spelt alike, whether they are read or written."""
    return type(one) is type(other) and ast.unparse(one) == ast.unparse(other)


def is_plain(node: ast.AST) -> bool:
    """Whether evaluating it a second time calls nothing that the code spells out."""
    return not any(
        isinstance(part, (ast.Call, ast.NamedExpr, *SUSPENSIONS)) for part in ast.walk(node)
    )


def is_compound(statement: ast.AST) -> bool:
    return hasattr(statement, "body") or hasattr(statement, "cases")


def suspends(nodes: Iterable[ast.AST]) -> bool:
    return any(isinstance(node, SUSPENSIONS) for node in walk_scope(nodes))


def last_name(node: ast.AST) -> str:
    """`b` for `a.b`, and for `b`."""
    return node.attr if isinstance(node, ast.Attribute) else getattr(node, "id", "")


def method_call(node: ast.AST, *names: str) -> ast.expr | None:
    """The receiver, if this calls a method with one of the names."""
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
        return node.func.value if node.func.attr in names else None
    return None


def parameters(closure: Closure) -> list[ast.arg]:
    given = closure.args
    rest = [each for each in (given.vararg, given.kwarg) if each]
    return [*given.posonlyargs, *given.args, *given.kwonlyargs, *rest]


def defaults(closure: Closure) -> dict[str, ast.expr]:
    given = closure.args
    positional = [*given.posonlyargs, *given.args]
    first = len(positional) - len(given.defaults)
    found = {positional[first + index].arg: value for index, value in enumerate(given.defaults)}
    for index, value in enumerate(given.kw_defaults):
        if value is not None:
            found[given.kwonlyargs[index].arg] = value
    return found


def targets_of(statement: ast.AST) -> list[ast.expr]:
    if isinstance(statement, ast.Assign):
        return statement.targets
    if isinstance(statement, (ast.AnnAssign, ast.AugAssign)) and statement.value is not None:
        return [statement.target]
    return []


def first_line(node: ast.stmt) -> int:
    return min(part.lineno for part in [node, *getattr(node, "decorator_list", [])])


def last_line(node: ast.stmt | ast.expr) -> int:
    return node.end_lineno or node.lineno


def without_docstring(body: list[ast.stmt]) -> list[ast.stmt]:
    first = body[0] if body else None
    has_one = isinstance(first, ast.Expr) and isinstance(getattr(first.value, "value", 0), str)
    return body[1:] if has_one else body
