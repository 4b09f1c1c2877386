"""Changes that let go of memory before a peak.

core/analysis/peak/finders.h says what the sites of each edge are.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator

from .change import Change
from .edge import Edge
from .source import Source
from .syntax import (
    JUMPS,
    is_compound,
    is_read,
    last_name,
    method_call,
    names_in,
    suspends,
    targets_of,
    walk_all,
    walk_scope,
    without_docstring,
)
from .variables import can_read_by_name

LOOPS = (ast.For, ast.AsyncFor, ast.While)
ADDRESSES = ("ctypes", "data_ptr", "addressof", "__array_interface__", "__cuda_array_interface__")


def _statements(edge: Edge) -> tuple[Source, list[ast.stmt]] | None:
    """One for each site, if all are in one file."""
    found = [source.statement_at(line) for source, line in edge.sites]
    if not found or None in found or len({source for source, _ in edge.sites}) > 1:
        return None
    return edge.sites[0][0], [each for each in found if each]


def _chain(source: Source, statement: ast.stmt) -> list[ast.stmt]:
    """It and the statements around it, from the inside out."""
    return [each for each in (statement, *source.around(statement)) if isinstance(each, ast.stmt)]


def _siblings(source: Source, one: ast.stmt, other: ast.stmt) -> tuple[ast.stmt, ast.stmt] | None:
    """The two statements of one block that they are in."""
    others = _chain(source, other)
    for each in _chain(source, one):
        for sibling in others:
            if sibling in source.block_of(each):
                return each, sibling
    return None


def _start_of_branch(source: Source, statement: ast.stmt, apart_from: ast.stmt) -> ast.stmt:
    """The first statement of the outermost block that has `statement`, and not the other."""
    outside = _chain(source, apart_from)
    inside = [each for each in _chain(source, statement) if each not in outside]
    return without_docstring(source.block_of(inside[-1]))[0] if inside else statement


def _gives_address(body: list[ast.stmt], name: str) -> bool:
    """Whether the code takes a raw pointer from it, which a trial may well survive by chance."""
    return any(
        last_name(part) in ADDRESSES and names_in([node], name)
        for node in walk_scope(body)
        if isinstance(node, (ast.Attribute, ast.Call))
        for part in [node.func if isinstance(node, ast.Call) else node]
    )


def _continues(source: Source, loop: ast.AST | None) -> list[ast.Continue]:
    return [
        node
        for node in walk_scope(getattr(loop, "body", []))
        if isinstance(node, ast.Continue) and _loop_around(source, node) is loop
    ]


def _loop_around(source: Source, node: ast.AST) -> ast.AST | None:
    return next((each for each in source.around(node) if isinstance(each, LOOPS)), None)


def _release_before_next_round(
    change: Change, loop: ast.stmt, body: list[ast.stmt], name: str
) -> Change:
    """The loop's own head is what allocates, so each way back to it needs the line."""
    for jump in _continues(change.source, loop):
        change.insert_before(jump, f"{name} = None")
    if not isinstance(body[-1], JUMPS):
        change.insert_after(body[-1], f"{name} = None")
    return change


def release_variable(edge: Edge) -> Iterator[Change]:
    found = _statements(edge)
    if found is None or len(found[1]) != 2:
        return
    source, (last_use, running) = found
    name, body = edge.name, (source.function_of(running) or source.tree).body
    is_in_use = any(is_read(use) for use in names_in([running], name)) and not is_compound(running)
    if is_in_use or _gives_address(body, name):
        return
    is_safe = not can_read_by_name(source, body)
    change = Change(source, f"Let go of {name} after its last use.", is_safe=is_safe)
    pair = _siblings(source, last_use, running)
    is_from_last_round = last_use.lineno >= running.lineno
    if isinstance(running, LOOPS) and running in _chain(source, last_use):
        yield _release_before_next_round(change, running, running.body, name)
    elif last_use is running or (
        is_from_last_round and _continues(source, _loop_around(source, running))
    ):
        yield change.insert_before(running, f"{name} = None")
    elif pair is None or pair[0] is pair[1] or isinstance(pair[0], JUMPS):
        yield change.insert_before(_start_of_branch(source, running, last_use), f"{name} = None")
    else:
        # `del` fails where the name may have no value, and so would a later one.
        has_value = not is_compound(pair[0]) and names_in([pair[0]], name)
        is_deleted = any(isinstance(use.ctx, ast.Del) for use in names_in(body, name))
        release = f"del {name}" if has_value and not is_deleted else f"{name} = None"
        yield change.insert_after(pair[0], release)


def release_attribute(edge: Edge) -> Iterator[Change]:
    caveat = "Code outside these files that reads it no longer finds the value."
    for source, statement in edge.statements():
        uses = [
            node
            for node in ast.walk(statement)
            if isinstance(node, ast.Attribute) and source.stored_name(node) == edge.name
        ]
        function = source.function_of(statement)
        if not uses or function is None:
            continue
        slot = source.code(uses[0])
        value = getattr(statement, "value", None)
        if targets_of(statement) == uses and isinstance(value, ast.Name):
            yield Change(source, f"Do not keep `{slot}`.", caveat).replace_lines(statement)
            continue
        chain = _chain(source, statement)
        outermost = chain[chain.index(function) - 1]
        if not isinstance(outermost, JUMPS):
            change = Change(source, f"Let go of `{slot}` after its last use.", caveat)
            yield change.insert_after(outermost, f"{slot} = None")


def clear_gradients_sooner(edge: Edge) -> Iterator[Change]:
    found = _statements(edge)
    if found is None or len(found[1]) != 2:
        return
    source, (clearing, forward) = found
    pair = _siblings(source, clearing, forward)
    is_call = isinstance(clearing, ast.Expr) and method_call(clearing.value, "zero_grad")
    if pair is None or pair[0] is not clearing or not is_call or pair[1].lineno >= clearing.lineno:
        return
    block = source.block_of(clearing)
    between = block[block.index(pair[1]) : block.index(clearing)]
    needs = {node.id for node in ast.walk(clearing) if isinstance(node, ast.Name)}
    if any(isinstance(n, ast.Name) and n.id in needs and not is_read(n) for n in walk_all(between)):
        return
    is_safe = not any(last_name(n) in ("grad", "step", "backward") for n in walk_all(between))
    change = Change(source, "Drop the gradients before the forward pass.", is_safe=is_safe)
    change.insert_before(pair[1], " ".join(map(str.strip, source.code(clearing).splitlines())))
    yield change.replace_lines(clearing)


def skip_graph(edge: Edge) -> Iterator[Change]:
    found = _statements(edge)
    pair = found and _siblings(found[0], found[1][0], found[1][-1])
    if not found or not pair:
        return
    source, block = found[0], found[0].block_of(pair[0])
    statements = block[block.index(pair[0]) : block.index(pair[1]) + 1]
    if suspends(statements) or any(method_call(n, "backward") for n in walk_scope(statements)):
        return
    caveat = "No gradient can flow through what these lines compute; none did in this run."
    change = Change(source, "Compute it without recording gradients.", caveat, is_safe=True)
    yield change.enclose(statements, f"with {change.name_for('torch.no_grad')}():")


def clear_frames(edge: Edge) -> Iterator[Change]:
    caveat = "A debugger no longer finds the locals of the failed attempt."
    for source, statement in edge.statements():
        handler = next(
            (n for n in source.around(statement) if isinstance(n, ast.ExceptHandler)), None
        )
        if handler is None:
            continue
        change = Change(source, "Clear the failed attempt's frames before the retry.", caveat, True)
        frames = f"{handler.name}.__traceback__" if handler.name else ""
        frames = frames or f"{change.name_for('sys.exc_info')}()[2]"
        call = f"{change.name_for('traceback.clear_frames')}({frames})"
        yield change.insert_before(handler.body[0], call)
