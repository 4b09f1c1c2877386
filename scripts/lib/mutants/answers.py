"""Derives a mutant's right names and lines from the library's source and the lines that ran."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass

from .operators import FUNCTIONS, Module, Site, last_name

ADDERS = {"add", "append", "appendleft", "extend", "insert", "setdefault", "update", "__setitem__"}
ADDING_FUNCTIONS = {"heappush", "insort"}
ACCESSORS = {"get", "setdefault", "values", "items", "pop", "copy"}


@dataclass(frozen=True)
class Executed:
    """A file of the library, and its lines that the workload ran."""

    module: Module
    lines: frozenset[int]

    def ran(self, node: ast.AST) -> bool:
        statement = self.module.statement(node)
        return not self.lines.isdisjoint({statement.lineno, getattr(node, "lineno", 0)})


@dataclass(frozen=True)
class Holder:
    """A name that holds something. Only a local has a scope."""

    name: str
    scope: ast.AST | None = None


def holders(module: Module, node: ast.AST, depth: int = 3) -> set[Holder]:
    """The attribute or variable that an expression is or indexes, and what a local came from."""
    match node:
        case ast.Attribute(attr=name):
            return {Holder(name)}
        case ast.Subscript(value=ast.Attribute(attr="__dict__"), slice=ast.Constant(value=key)):
            return {Holder(str(key))}
        case ast.Subscript(value=inner):
            return holders(module, inner, depth)
        case ast.Call(func=ast.Attribute(value=inner, attr=method)) if method in ACCESSORS:
            return holders(module, inner, depth)
        case ast.Tuple(elts=elements):
            return {found for element in elements for found in holders(module, element, depth)}
        case ast.Name(id=name) if name not in ("self", "cls"):
            scope = binding_scope(module, node, name)
            found = {Holder(name, scope)}
            for origin in origins(scope, name) if scope and depth else ():
                found |= holders(module, origin, depth - 1)
            return found
    return set()


def binding_scope(module: Module, node: ast.AST, name: str) -> ast.AST | None:
    for scope in (outer for outer in module.around(node) if isinstance(outer, FUNCTIONS)):
        for inner in ast.walk(scope):
            match inner:
                case ast.Global(names=names) if name in names:
                    return None
                case ast.arg(arg=bound) | ast.Name(id=bound, ctx=ast.Store()) if bound == name:
                    return scope
    return None


def origins(scope: ast.AST, name: str) -> Iterator[ast.expr]:
    """What a local is an alias of: its values, and the other targets of `a = b.c = value`."""
    for node in ast.walk(scope):
        if isinstance(node, ast.Assign | ast.AnnAssign | ast.NamedExpr) and node.value:
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            if any(isinstance(target, ast.Name) and target.id == name for target in targets):
                yield from (node.value, *targets)
        elif isinstance(node, ast.For) and last_name(node.target) == name:
            yield node.iter


def store(node: ast.AST) -> tuple[list[ast.expr], list[ast.expr]]:
    """Where a node puts something, and what it puts there."""
    match node:
        case ast.Assign(targets=targets, value=value):
            keys = [target.slice for target in targets if isinstance(target, ast.Subscript)]
            return targets, [value, *keys]
        case ast.AnnAssign(value=ast.expr() as value) | ast.AugAssign(value=value):
            return [node.target], [value]
        case ast.Call(func=ast.Attribute(value=container, attr=method)) if method in ADDERS:
            return [container], node.args
        case ast.Call(args=[container, *values]) if last_name(node.func) in ADDING_FUNCTIONS:
            return [container], values
    return [], []


def destinations(module: Module, value: ast.AST, depth: int = 2) -> set[Holder]:
    """Where a value is put, and where the local that it is put in goes from there."""
    found: set[Holder] = set()
    for outer in module.around(value):
        if isinstance(outer, ast.keyword) and outer.arg not in (None, "default_factory"):
            found.add(Holder(str(outer.arg)))
        for target in store(outer)[0]:
            found |= holders(module, target, 0 if isinstance(outer, ast.Assign) else 3)
            if isinstance(target, ast.Subscript):
                found |= holders(module, target)
        if isinstance(outer, ast.stmt):
            break
    for local in [holder for holder in found if holder.scope and depth]:
        assert local.scope
        for node in ast.walk(local.scope):
            for stored in store(node)[1]:
                parts = stored.elts if isinstance(stored, ast.Tuple | ast.List) else [stored]
                for part in parts:
                    if isinstance(part, ast.Name) and part.id == local.name:
                        found |= destinations(module, part, depth - 1)
    return found


def is_empty(value: ast.expr) -> bool:
    match value:
        case ast.Constant() | ast.List(elts=[]) | ast.Tuple(elts=[]) | ast.Dict(keys=[]):
            return True
        case ast.Call(args=arguments):
            name = last_name(value.func).lower()
            is_container = name.endswith(("dict", "dictionary", "set", "list", "deque"))
            return name == "defaultdict" or (is_container and not arguments)
    return False


def stores(file: Executed, wanted: set[Holder], entries_only: bool) -> Iterator[int]:
    """The executed lines that put something in one of the holders."""
    for node in file.module.parents:
        targets, values = store(node)
        if not targets or not file.ran(node):
            continue
        for target in targets:
            rebinds = not isinstance(node, ast.Call | ast.AugAssign) and not isinstance(
                target, ast.Subscript
            )
            if rebinds and (entries_only or is_empty(values[0])):
                continue
            if wanted & holders(file.module, target, 0 if rebinds else 3):
                yield target.lineno


def mutated_holders(module: Module, site: Site) -> set[Holder]:
    match site.precaution, site.node:
        case "weak-container" | "weak-reference" | "detach", node:
            return destinations(module, node)
        case _, ast.Delete(targets=targets) | ast.Assign(targets=targets):
            return {
                holder
                for target in targets
                for holder in holders(module, target, 0 if isinstance(target, ast.Name) else 3)
            }
        case _, ast.Call(func=ast.Attribute(value=container)):
            return holders(module, container)
    return set()


def answer(
    library: dict[str, Executed], file: str, site: Site
) -> tuple[list[str], dict[str, list[int]]]:
    """The right names, and the right lines of each file."""
    wanted = mutated_holders(library[file].module, site)
    entries_only = site.precaution in ("weak-container", "clear", "pop", "remove") or (
        isinstance(site.node, ast.Delete) and isinstance(site.node.targets[0], ast.Subscript)
    )
    lines = {file: set(stores(library[file], wanted, entries_only))}
    # Another file's attribute of the same name is more often a namesake than the same one.
    if not lines[file]:
        for other, executed in library.items():
            if any(holder.name in executed.module.source for holder in wanted):
                lines[other] = set(stores(executed, wanted, entries_only))
    if not entries_only or not any(lines.values()):
        lines[file] |= set(stores(library[file], wanted, False))
    lines[file].add(site.node.lineno)
    names = {holder.name for holder in wanted}
    for outer in library[file].module.around(site.node):
        if isinstance(outer, ast.ClassDef):  # Python mangles private names.
            names |= {f"_{outer.name.lstrip('_')}{name}" for name in names if name[:2] == "__"}
    return sorted(names), {name: sorted(found) for name, found in lines.items() if found}
