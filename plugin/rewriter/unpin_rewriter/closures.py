"""Changes to what a nested function captures."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass

from .change import Change
from .edge import Edge
from .source import Source
from .syntax import (
    CLOSURES,
    FUNCTIONS,
    body_of,
    is_read,
    names_in,
    parameters,
    suspends,
    walk_all,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .syntax import Closure

# They cannot change while the tensor lives.
LASTING_ATTRIBUTES = ("shape", "dtype", "device", "ndim")


@dataclass
class Capture:
    source: Source
    closure: Closure
    name: str
    uses: list[ast.Name]
    is_settled: bool  # the variable keeps the value that it has when the closure is made

    @property
    def title(self) -> str:
        return getattr(self.closure, "name", "the lambda")

    def bind(self, change: Change, wanted: str, value: str) -> str:
        """Gives `value` a name, just before the closure is made."""
        name = self.source.fresh_name(wanted, self.source.scope_of(self.closure))
        change.insert_before(self.source.statement_of(self.closure), f"{name} = {value}")
        return name


def captures(edge: Edge) -> Iterator[Capture]:
    for source, closure in edge.closures() if edge.reference == "capture" else ():
        name, outer = edge.name, source.scope_of(closure)
        uses = names_in(body_of(closure), name)
        inner = [node for node in ast.walk(closure) if isinstance(node, CLOSURES)]
        is_shadowed = any(each.arg == name for node in inner for each in parameters(node))
        if not uses or is_shadowed or not all(map(is_read, uses)):
            continue
        statement = source.statement_of(closure)
        between = source.around(closure) if closure is not statement else ()
        # In a comprehension, the variable may not exist before the statement.
        if not isinstance(outer, FUNCTIONS) or any(hasattr(n, "generators") for n in between):
            continue
        writes = [node for node in names_in(outer.body, name) if not is_read(node)]
        is_settled = all(write.lineno < statement.lineno for write in writes) and not any(
            isinstance(node, ast.Nonlocal) and name in node.names for node in ast.walk(outer)
        )
        yield Capture(source, closure, name, uses, is_settled)


def capture_id(edge: Edge) -> Iterator[Change]:
    for capture in captures(edge):
        source, name = capture.source, capture.name
        tests = [source.parents[use] for use in capture.uses]
        identities = [
            test
            for test in tests
            if isinstance(test, ast.Compare) and len(test.ops) == 1
            if isinstance(test.ops[0], (ast.Is, ast.IsNot))
        ]
        if len(identities) != len(tests):
            continue
        summary = f"Have {capture.title} capture id({name}), since it only compares identities."
        change = Change(source, summary, is_safe=capture.is_settled)
        number = capture.bind(change, f"{name}_id", f"id({name})")
        for test in identities:
            other = test.comparators[0] if test.left in capture.uses else test.left
            operator = "==" if isinstance(test.ops[0], ast.Is) else "!="
            change.replace(test, f"id({source.argument(other)}) {operator} {number}")
        yield change


def capture_attributes(edge: Edge) -> Iterator[Change]:
    for capture in captures(edge):
        source, name = capture.source, capture.name
        reads = [
            node
            for node in (source.parents[use] for use in capture.uses)
            if isinstance(node, ast.Attribute) and is_read(node)
        ]
        if len(reads) != len(capture.uses):
            continue
        # A bound method would hold the object as the capture did.
        if any(getattr(source.parents[read], "func", None) is read for read in reads):
            continue
        wanted = sorted({read.attr for read in reads})
        is_lasting = edge.target.shape == "tensor" and set(wanted) <= set(LASTING_ATTRIBUTES)
        change = Change(
            source,
            f"Have {capture.title} capture only {', '.join(f'{name}.{a}' for a in wanted)}.",
            "" if is_lasting else "It sees the values of when it was made, and no later ones.",
            is_lasting and capture.is_settled,
        )
        names = {a: capture.bind(change, f"{name}_{a.strip('_')}", f"{name}.{a}") for a in wanted}
        for read in reads:
            change.replace(read, names[read.attr])
        yield change


def capture_detached(edge: Edge) -> Iterator[Change]:
    for capture in captures(edge) if edge.target.shape == "tensor" else ():
        name, parents = capture.name, capture.source.parents
        needs_graph = any(
            getattr(parents[use], "attr", "") in ("grad", "grad_fn", "requires_grad", "backward")
            for use in capture.uses
        )
        change = Change(
            capture.source,
            f"Have {capture.title} capture {name}.detach(), which does not lead back to it.",
            f"No gradient flows back through {name} there.",
            edge.edit == "detach" and capture.is_settled and not needs_graph,
        )
        yield _renamed(capture, change, capture.bind(change, f"{name}_data", f"{name}.detach()"))


def capture_weakly(edge: Edge) -> Iterator[Change]:
    for capture in captures(edge) if edge.target.can_be_weak else ():
        name = capture.name
        change = Change(
            capture.source,
            f"Have {capture.title} capture a weak reference to {name}.",
            f"It gets None for {name} if it is called after all other references are gone.",
        )
        reference = f"{change.name_for('weakref.ref')}({name})"
        yield _renamed(capture, change, capture.bind(change, f"{name}_ref", reference) + "()")


def _renamed(capture: Capture, change: Change, text: str) -> Change:
    for use in capture.uses:
        change.replace(use, text)
    return change


def clear_own_closure(edge: Edge) -> Iterator[Change]:
    """The captured variable is a nested function, and the enclosing one can clear it."""
    for source, closure in edge.closures() if edge.reference == "capture" else ():
        name, outer = edge.name, source.function_of(closure)
        if outer is None:
            continue
        made = [
            node
            for node in ast.walk(outer)
            if isinstance(node, FUNCTIONS) and node.name == name
            if source.function_of(node) is outer
        ]
        if len(made) != 1:
            continue
        rest = source.following(made[0])
        while rest and isinstance(rest[0], FUNCTIONS):
            rest = rest[1:]
        uses = names_in(outer.body, name)
        own = set(ast.walk(made[0]))
        outside = [use for use in uses if use not in own]
        if not rest or any(use.lineno > (rest[-1].end_lineno or 0) for use in uses):
            continue
        is_only_called = all(getattr(source.parents[use], "func", None) is use for use in uses)
        # A call from another closure or a generator may come after the function has returned.
        is_called_at_once = not suspends(made[0].body) and not any(
            source.scope_of(use) is not outer for use in outside
        )
        is_lazy = any(
            isinstance(n, ast.GeneratorExp) and names_in([n], name) for n in walk_all(rest)
        )
        has_closures = any(
            isinstance(node, CLOSURES) and node is not made[0] and names_in([node], name)
            for node in own
        )
        is_safe = is_only_called and is_called_at_once and not is_lazy and not has_closures
        is_safe = is_safe and isinstance(made[0], ast.FunctionDef)
        if made[0] is closure and outside:
            users = [index for index, each in enumerate(rest) if names_in([each], name)]
            rest = rest[users[0] : users[-1] + 1] if is_safe else rest
        change = Change(
            source,
            f"Take {name} out of its own closure once {outer.name} is done with it.",
            "" if is_safe else f"{name} cannot be called after that.",
            is_safe,
        )
        yield change.enclose(rest, "try:", "finally:", f"\t{name} = None  # it refers to itself")
