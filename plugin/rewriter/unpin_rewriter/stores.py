"""Finds the part of a statement that makes an edge."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass

from .edge import Edge
from .source import Source
from .syntax import is_compound, last_name, method_call, targets_of, walk_scope

# The position of the value among the arguments of each method that adds one entry.
ADDERS = {"append": 0, "appendleft": 0, "add": 0, "put": 0, "put_nowait": 0, "insert": 1}


@dataclass
class Store:
    source: Source
    statement: ast.stmt
    value: ast.expr | None  # None if several entries come at once
    slot: ast.expr | None = None  # the target of the assignment, if it is one
    container: ast.expr | None = None  # for an entry
    key: ast.expr | None = None
    method: str = ""

    @property
    def is_in_place(self) -> bool:
        return isinstance(self.statement, ast.AugAssign)


def stores_of(edge: Edge) -> Iterator[Store]:
    for source, statement in edge.statements():
        for store in stores_in(source, statement):
            if _fits(edge, store):
                yield store


def stores_in(source: Source, statement: ast.stmt) -> Iterator[Store]:
    if is_compound(statement):
        return
    for target in targets_of(statement):
        for slot, value in _pairs(target, getattr(statement, "value", None)):
            if isinstance(slot, ast.Subscript):
                yield Store(source, statement, value, slot, slot.value, slot.slice)
            else:
                yield Store(source, statement, value, slot)
    for node in walk_scope([statement]):
        if isinstance(node, ast.Call) and (store := _store_by_call(source, statement, node)):
            yield store


def _pairs(target: ast.expr, value: ast.expr | None) -> Iterator[tuple[ast.expr, ast.expr | None]]:
    if not isinstance(target, (ast.Tuple, ast.List)):
        yield target, value
        return
    values = getattr(value, "elts", [])
    is_starred = any(isinstance(each, ast.Starred) for each in (*target.elts, *values))
    for index, each in enumerate(target.elts):
        is_known = len(values) == len(target.elts) and not is_starred
        yield from _pairs(each, values[index] if is_known else None)


def _store_by_call(source: Source, statement: ast.stmt, call: ast.Call) -> Store | None:
    name, arguments = last_name(call.func), call.args
    if any(isinstance(each, ast.Starred) for each in arguments):
        return None
    if name in ("setattr", "__setattr__") and len(arguments) >= 2:
        return Store(source, statement, arguments[-1], key=arguments[-2], method="setattr")
    receiver = method_call(call, *ADDERS, "setdefault", "extend", "update")
    if receiver is None:
        return None
    if name == "setdefault" and len(arguments) == 2:
        return Store(source, statement, arguments[1], None, receiver, arguments[0], name)
    is_one = len(arguments) == ADDERS.get(name, -2) + 1
    return Store(source, statement, arguments[-1] if is_one else None, None, receiver, None, name)


def _fits(edge: Edge, store: Store) -> bool:
    if edge.reference == "entry":
        return store.container is not None or (store.is_in_place and _has_name(edge, store))
    if store.method == "setattr":
        return not isinstance(store.key, ast.Constant) or store.key.value == edge.name
    if store.container is not None:
        # An attribute may be set through `__dict__`, and a tensor's graph by writing into it.
        return store.slot is not None and (
            last_name(store.container) == "__dict__" or edge.holder.shape == "tensor"
        )
    return _has_name(edge, store)


def _has_name(edge: Edge, store: Store) -> bool:
    return store.slot is not None and store.source.stored_name(store.slot) == edge.name


def definitions(source: Source, name: ast.Name) -> list[ast.expr]:
    """The values that a function's earlier statements assign to this local, the last first."""
    function = source.function_of(name)
    found = [
        value
        for node in walk_scope(function.body if function else [])
        for target in targets_of(node)
        for slot, value in _pairs(target, getattr(node, "value", None))
        if isinstance(slot, ast.Name) and slot.id == name.id and slot.lineno < name.lineno
        if value is not None
    ]
    return found[::-1]


def ingredients(source: Source, value: ast.expr, depth: int = 2) -> Iterator[ast.expr]:
    """The value, and the expressions that it is built from, also by way of locals."""
    yield value
    parts: list[ast.expr] = []
    if isinstance(value, ast.Call):
        parts = [*value.args, *(keyword.value for keyword in value.keywords)]
    elif isinstance(value, (ast.Tuple, ast.List, ast.Set)):
        parts = value.elts
    elif isinstance(value, ast.Dict):
        parts = value.values
    elif isinstance(value, ast.BinOp):
        parts = [value.left, value.right]
    elif isinstance(value, ast.IfExp):
        parts = [value.body, value.orelse]
    elif isinstance(value, ast.Name) and depth:
        for definition in definitions(source, value):
            yield from ingredients(source, definition, depth - 1)
    for part in parts:
        yield from ingredients(source, part, depth)
