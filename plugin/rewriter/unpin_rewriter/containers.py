"""Changes that take entries out of a container."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from itertools import islice

from .change import Change
from .edge import Edge, Sighting
from .source import Source, Unfit
from .stores import Store, definitions, stores_in, stores_of
from .syntax import (
    JUMPS,
    is_compound,
    is_plain,
    is_read,
    is_same,
    method_call,
    walk_scope,
)

MOST_SIGHTINGS = 6
GONE = "The entry is gone after that, even if the program meant to keep it."


def remove_hook(edge: Edge) -> Iterator[Change]:
    """Registering returns a handle, which as a context manager removes the hook."""
    for source, statement in edge.statements() if edge.is_registry else ():
        call, rest = getattr(statement, "value", None), source.following(statement)
        if not isinstance(statement, ast.Expr) or not isinstance(call, ast.Call) or not rest:
            continue
        caveat = "The hook no longer runs after that block."
        change = Change(source, "Remove the hook through its handle after its use.", caveat)
        handle = source.fresh_name("handle", source.scope_of(statement))
        start = source.span(statement)[0]
        change.replace_span(start, start, f"{handle} = ")
        yield change.enclose(rest, "try:", "finally:", f"\t{handle}.remove()")


def bound(edge: Edge) -> Iterator[Change]:
    """Not for callbacks, since the oldest of those are as likely to be needed as the newest."""
    if edge.reference != "entry" or edge.keeps_callbacks:
        return
    size = max(edge.stores_per_step, 1)
    newest = "the newest entry" if size == 1 else f"the newest {size} entries"
    for store in stores_of(edge):
        container = store.container or store.slot
        if container is None or not is_plain(container) or isinstance(store.statement, JUMPS):
            continue
        code = store.source.code(container)
        if store.key is not None and edge.holder.shape != "list":
            lines = [f"while len({code}) > {size}:", f"\tdel {code}[next(iter({code}))]"]
        elif "deque" in edge.holder.classes and store.method != "appendleft":
            lines = [f"while len({code}) > {size}:", f"\t{code}.popleft()"]
        elif edge.holder.shape == "list" and store.method != "insert":
            lines = [f"del {code}[:-{size}]"]
        else:
            continue
        caveat = "Older entries are lost: choose the limit that the program needs."
        change = Change(store.source, f"Keep only {newest} of `{code}`, as one step adds.", caveat)
        yield change.insert_after(store.statement, *lines)


def take_when_returned(edge: Edge) -> Iterator[Change]:
    """A table in which no later call finds anything again need not keep what it hands out."""
    for store in stores_of(edge) if edge.reference == "entry" else ():
        function = store.source.function_of(store.statement)
        for node in walk_scope(function.body if function and store.slot else []):
            result = node.value if isinstance(node, ast.Return) else None
            if isinstance(result, ast.Subscript) and store.slot and is_same(result, store.slot):
                change = Change(store.source, "Take the entry out as it is returned.", GONE)
                yield change.replace(result, _popped(store.source, edge, result, True))


def remove_at_likely_place(edge: Edge) -> Iterator[Change]:
    return islice(remove_after_last_use(edge), 2)


def remove_after_last_use(edge: Edge) -> Iterator[Change]:
    """Where the survey saw the program deal with the entries that stayed."""
    ranked: list[tuple[float, int, Change]] = []
    for sighting in edge.sightings:
        statements = [
            each for line in sighting.lines if (each := sighting.source.statement_at(line))
        ]
        try:
            removals = list(_removals(edge, sighting, list(dict.fromkeys(statements))))
        except Unfit:
            continue
        for merit, change in removals:
            is_near = any(sighting.source is source for source, _ in edge.sites[:1])
            merit += 2 * sighting.share + 2 * sighting.lateness + is_near
            ranked.append((-merit - (sighting.container.count(".") <= 1), len(ranked), change))
    yield from (change for *_, change in sorted(ranked)[:MOST_SIGHTINGS])


def _removals(
    edge: Edge, sighting: Sighting, statements: list[ast.stmt]
) -> Iterator[tuple[float, Change]]:
    source = sighting.source
    function = source.function_of(statements[0]) if statements else None
    if function is None:
        return
    owner = source.class_of(function)
    private = f"._{owner.name.lstrip('_')}__" if owner else ".__"
    container, *removal = (
        code.replace(private, ".__") for code in (sighting.container, *sighting.removal)
    )
    for read in _reads(container, sighting.is_mapping, statements):
        summary = f"Take the entry out of `{container}` where {function.name} reads it."
        text = _popped(source, edge, read, sighting.is_mapping)
        yield 1.5, Change(source, summary, GONE).replace(read, text)
    simple = [each for each in statements if not is_compound(each)]
    is_cleared = removal == [f"{container}.clear()"]
    is_blind = is_cleared or removal == [f"{container}.pop()"]
    if not removal or not simple or (is_cleared and edge.keeps_callbacks):
        return
    if _only_stores(edge, source, simple):
        return
    # Code that takes things out of other containers is likely to be tidying up after the entry.
    tidying = [each for each in simple if _removes(each)]
    place = tidying[-1] if tidying else simple[-1]
    action = "Clear" if is_cleared else "Remove the entry from"
    summary = f"{action} `{container}` once {function.name} is done with it."
    change = Change(source, summary, GONE)
    if isinstance(place, JUMPS):
        change.insert_before(place, *removal)
    elif isinstance(place, ast.Pass):
        change.replace_lines(place, *removal)
    else:
        change.insert_after(place, *removal)
    gives_nothing = not any(isinstance(each, ast.Return) and each.value for each in simple)
    yield 2 * bool(tidying) + gives_nothing - 1.5 * is_blind - is_cleared, change


def _only_stores(edge: Edge, source: Source, statements: list[ast.stmt]) -> bool:
    """Whether nothing uses the entry after its store, so that to remove it is never to keep it."""
    function = source.function_of(statements[0])
    own = [
        store.statement.lineno
        for store in stores_of(edge)
        if store.source is source and source.function_of(store.statement) is function
    ]
    return bool(own) and all(
        any(store.method for store in stores_in(source, each))
        for each in statements
        if each.lineno > max(own)
    )


def _removes(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Delete) or any(
        method_call(node, "pop", "popleft", "remove", "discard") for node in walk_scope([statement])
    )


def _reads(
    container: str, is_mapping: bool, statements: list[ast.stmt]
) -> list[ast.Subscript | ast.Call]:
    """The last place where the statements look one entry up, if there is one."""
    found: list[ast.Subscript | ast.Call] = []
    for statement in statements:
        heads = [each for each in ast.iter_child_nodes(statement) if not isinstance(each, ast.stmt)]
        for node in walk_scope(heads):
            if isinstance(node, ast.Subscript) and is_read(node):
                is_end = ast.unparse(node.slice) in ("0", "-1")
                if ast.unparse(node.value) == container and (is_end or is_mapping):
                    found.append(node)
            elif isinstance(node, ast.Call) and (receiver := method_call(node, "get")):
                found += [node] if ast.unparse(receiver) == container and node.args else []
    return found[-1:]


def _popped(source: Source, edge: Edge, read: ast.Subscript | ast.Call, is_mapping: bool) -> str:
    if isinstance(read, ast.Call):
        assert isinstance(read.func, ast.Attribute)
        arguments = [*map(source.code, read.args), "None"][:2]
        return f"{source.operand(read.func.value)}.pop({', '.join(arguments)})"
    container, index = source.operand(read.value), source.argument(read.slice)
    if not is_mapping and index == "-1":
        return f"{container}.pop()"
    if not is_mapping and "deque" in edge.holder.classes:
        return f"{container}.popleft()"
    return f"{container}.pop({index})"


def stores_to_survey(edge: Edge) -> Iterator[tuple[Store, list[list[str]]]]:
    """Each store, with the way to its container: a variable, then attributes and subscripts."""
    for store in stores_of(edge) if edge.reference == "entry" else ():
        container = store.container or store.slot
        for way in _ways(store.source, container) if container else ():
            yield store, way


def _ways(source: Source, node: ast.expr, depth: int = 2) -> Iterator[list[list[str]]]:
    if isinstance(node, ast.Name):
        for value in definitions(source, node) if depth else ():
            yield from _ways(source, value, depth - 1)
        yield [["name", node.id]]
    elif isinstance(node, ast.Attribute):
        for way in _ways(source, node.value, depth):
            yield [*way, ["attribute", source.stored_name(node)]]
    elif isinstance(node, ast.Subscript) and is_plain(node.slice):
        for way in _ways(source, node.value, depth):
            yield [*way, ["item", ast.unparse(node.slice)]]
    elif isinstance(node, ast.Call) and (receiver := method_call(node, "setdefault", "get")):
        for way in _ways(source, receiver, depth) if node.args and is_plain(node.args[0]) else ():
            yield [*way, ["item", ast.unparse(node.args[0])]]
