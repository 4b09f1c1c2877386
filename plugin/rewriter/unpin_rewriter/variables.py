"""Changes that let go of a variable's value sooner."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from .change import Change
from .edge import Edge
from .source import Source
from .stores import ingredients, stores_of
from .syntax import (
    CLOSURES,
    JUMPS,
    defaults,
    is_read,
    method_call,
    names_in,
    parameters,
    suspends,
    walk_scope,
    without_docstring,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .syntax import Def


def can_read_by_name(source: Source, body: list[ast.stmt]) -> bool:
    readers = ("locals", "globals", "vars", "eval", "exec")
    return any(
        isinstance(node, ast.Call) and source.resolve(node.func) in readers
        for node in walk_scope(body)
    )


def _is_shared(source: Source, function: Def, name: str) -> bool:
    """Whether code that may run at any time can read the local."""
    lazy = (*CLOSURES, ast.GeneratorExp)
    return can_read_by_name(source, function.body) or any(
        isinstance(node, lazy) and names_in([node], name) for node in walk_scope(function.body)
    )


def delete_local(edge: Edge) -> Iterator[Change]:
    for source, function in edge.functions() if edge.reference == "local" else ():
        name = edge.name
        uses = names_in(function.body, name)
        starts = [source.statement_of(use) for use in uses if isinstance(use.ctx, ast.Store)]
        blocks = [
            getattr(start, "body", None) or [start, *source.following(start)] for start in starts
        ]
        if any(each.arg == name for each in parameters(function)):
            blocks.append(function.body)
        for block in blocks:
            users = [each for each in block if names_in([each], name)]
            last = users[-1] if users else block[0]
            if isinstance(last, JUMPS) or suspends([last]):
                continue
            inside = set(names_in(block, name))
            is_safe = edge.edit == "delete_local" and not _is_shared(source, function, name)
            is_safe = is_safe and all(use in inside for use in uses if is_read(use))
            change = Change(source, f"Let go of {name} after its last use.", is_safe=is_safe)
            is_deleted = any(isinstance(use.ctx, ast.Del) for use in uses)
            yield change.insert_after(last, f"{name} = None" if is_deleted else f"del {name}")


def clear_local_at_exit(edge: Edge) -> Iterator[Change]:
    """A frame that a traceback keeps has its locals as they were when it ended."""
    for source, function in edge.functions() if edge.reference == "local" else ():
        name, body = edge.name, without_docstring(function.body)
        is_parameter = any(each.arg == name for each in parameters(function))
        first = next((i for i, each in enumerate(body) if names_in([each], name)), None)
        if first is None and not is_parameter:
            continue
        is_safe = edge.edit == "drop_exception" and not _is_shared(source, function, name)
        change = Change(source, f"Let go of {name} as {function.name} ends.", is_safe=is_safe)
        reset = f"{name} = None  # or else the frame is in a cycle"
        covered = body if is_parameter else body[first:]
        if len(covered) > 1 and isinstance(covered[0], (ast.Assign, ast.AnnAssign)):
            covered = covered if is_parameter else covered[1:]
        final = getattr(covered[0], "finalbody", None) if len(covered) == 1 else None
        if final and not isinstance(final[-1], JUMPS):
            yield change.insert_after(final[-1], reset)
        else:
            yield change.enclose(covered, "try:", "finally:", "\t" + reset)


def drop_traceback(edge: Edge) -> Iterator[Change]:
    caveat = "If it is raised or printed later, it no longer shows where it first came from."
    values = [(store.source, store.value) for store in stores_of(edge) if store.value]
    if edge.reference != "local":
        values += [
            (source, statement.value)
            for source, statement in edge.statements()
            if isinstance(statement, (ast.Assign, ast.Expr, ast.Return)) and statement.value
        ]
    for source, value in values:
        handlers = [n for n in source.around(value) if isinstance(n, ast.ExceptHandler)]
        for part in ingredients(source, value, 0):
            is_caught = isinstance(part, ast.Name) and any(h.name == part.id for h in handlers)
            is_exception = is_caught or (part is value and edge.target.shape == "exception")
            if not is_exception or method_call(part, "with_traceback"):
                continue
            # A bare `raise` in the handler would lose its traceback too.
            is_raised = any(isinstance(n, ast.Raise) for h in handlers for n in walk_scope(h.body))
            is_safe = is_caught and not is_raised and edge.edit.startswith("drop_")
            change = Change(source, "Store the exception without its traceback.", caveat, is_safe)
            yield change.replace(part, f"{source.operand(part)}.with_traceback(None)")


def default_to_none(edge: Edge) -> Iterator[Change]:
    for source, statement in edge.statements():
        function = source.function_of(statement)
        name = edge.top_name
        value = defaults(function).get(name) if function else None
        if function is None or value is None:
            continue
        change = Change(
            source,
            f"Make a new `{name}` for each call of {function.name}.",
            "Calls no longer share what is in it.",
        )
        change.replace(value, "None")
        first = without_docstring(function.body)[0]
        yield change.insert_before(first, f"if {name} is None:", f"\t{name} = {source.code(value)}")
