"""Changes that make one reference weak."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from .change import Change
from .edge import Edge
from .source import Source
from .stores import Store, ingredients, stores_in, stores_of
from .syntax import (
    FUNCTIONS,
    defaults,
    is_none,
    is_plain,
    is_read,
    is_same,
    last_name,
    parameters,
    walk_scope,
)


def _needs_an_owner(what: str, otherwise: str) -> str:
    return f"Something else must keep {what} alive while it is in use, or {otherwise}."


def _attributes(source: Source, name: str) -> list[ast.Attribute]:
    return [
        node
        for node in source.nodes()
        if isinstance(node, ast.Attribute) and source.stored_name(node) == name
    ]


def _is_weak(source: Source, value: ast.expr) -> bool:
    return isinstance(value, ast.Call) and source.resolve(value.func).startswith("weakref.")


def _attribute_stores(edge: Edge) -> Iterator[tuple[Store, ast.expr]]:
    for store in stores_of(edge) if edge.reference == "attribute" else ():
        value = store.value
        is_fit = value and not store.is_in_place and not isinstance(value, ast.Constant)
        if value and is_fit and not _is_weak(store.source, value):
            yield store, value


def proxy(edge: Edge) -> Iterator[Change]:
    is_fit = edge.target.can_be_weak and edge.target.shape != "method"
    for store, value in _attribute_stores(edge) if is_fit else ():
        source, what = store.source, f"the {edge.target.classes[0]}"
        if not is_plain(value):
            continue  # what a call has just made has no other owner
        reads = [node for node in _attributes(source, edge.name) if is_read(node)]
        is_safe = (
            edge.edit in ("weaken_reference", "weaken_path_to_key")
            and edge.has_another_owner
            and edge.is_only_used_in(source)
            and all(_suits_a_proxy(source, read) for read in reads)
        )
        caveat = _needs_an_owner(what, "ReferenceError is raised")
        change = Change(source, f"Refer to {what} through a weakref.proxy.", caveat, is_safe)
        code = source.code(value)
        text = f"{change.name_for('weakref.proxy')}({code})"
        guarded = f"None if {code} is None else {text}"
        is_alone = source.parents[value] is store.statement
        if _may_be_none(source, value):
            text = guarded if is_alone else f"({guarded})"
        yield change.replace(value, text)


def _suits_a_proxy(source: Source, read: ast.expr) -> bool:
    """A proxy has another identity than its object, and cannot be hashed."""
    user = source.parents[read]
    if isinstance(user, ast.Compare):
        return all(map(is_none, user.comparators))
    return isinstance(user, (ast.Attribute, ast.If, ast.While)) or (
        isinstance(user, (ast.Call, ast.Subscript)) and next(ast.iter_child_nodes(user)) is read
    )


def _may_be_none(source: Source, value: ast.expr) -> bool:
    function = source.function_of(value)
    if function is None or last_name(value) == source.receiver_of(function):
        return function is None
    for node in source.around(value):
        tested = ast.walk(node.test) if isinstance(node, ast.If) else ()
        if any(is_same(part, value) for part in tested):
            return False
    return is_none(defaults(function).get(last_name(value))) or not any(
        isinstance(node, ast.Attribute) and is_same(node.value, value)
        for node in walk_scope(function.body)
    )


def weak_property(edge: Edge) -> Iterator[Change]:
    """Every use, in any file, still gets the object itself."""
    is_fit = edge.target.can_be_weak and edge.target.shape != "method"
    for store, value in _attribute_stores(edge) if is_fit else ():
        source, slot = store.source, store.slot
        owners = [
            node
            for node in source.nodes()
            if isinstance(node, ast.ClassDef) and node.name in edge.holder.classes
        ]
        if not owners or not isinstance(slot, ast.Attribute) or not is_plain(value):
            continue
        owner = min(owners, key=lambda node: node is not source.class_of(slot))
        declared = {getattr(n, "name", "") or last_name(n) for n in walk_scope(owner.body)}
        if declared & {"__slots__", slot.attr}:
            continue
        name, what = slot.attr, f"the {edge.target.classes[0]}"
        hidden = source.fresh_name(f"_{name.strip('_')}_ref")
        caveat = _needs_an_owner(what, f"`{name}` is None") + " A weak reference cannot be pickled."
        change = Change(source, f"Make `{name}` a property over a weak reference.", caveat)
        yield change.insert_after(
            owner.body[-1],
            "",
            "@property",
            f"def {name}(self):",
            f"\treturn None if self.{hidden} is None else self.{hidden}()",
            "",
            f"@{name}.setter",
            f"def {name}(self, value):",
            f"\tself.{hidden} = None if value is None else {change.name_for('weakref.ref')}(value)",
        )


def weak_method(edge: Edge) -> Iterator[Change]:
    for store, value in _attribute_stores(edge) if edge.target.shape == "method" else ():
        source = store.source
        uses = _attributes(source, edge.name)
        values = [
            other.value
            for use in uses
            if not is_read(use)
            for other in stores_in(source, source.statement_of(use))
            if other.slot is use and not (other.value and _is_weak(source, other.value))
        ]
        methods = [each for each in values if each and _is_method(source, each)]
        # Each read is rewritten, so the attribute must never hold anything but a weak method.
        if not isinstance(value, ast.Attribute) or len(methods) != len(values):
            continue
        is_safe = edge.edit == "weaken_callable" and edge.is_only_used_in(source)
        is_own = source.code(value.value) == source.receiver_of(source.function_of(value))
        change = Change(
            source,
            f"Store a weakref.WeakMethod in `{edge.name}`, and call it to get the method.",
            "A weak reference cannot be pickled.",
            is_safe and is_own and is_same(value.value, getattr(store.slot, "value", value)),
        )
        for method in methods:
            change.replace(
                method, f"{change.name_for('weakref.WeakMethod')}({source.code(method)})"
            )
        for use in filter(is_read, uses):
            change.append(use, "()")
        yield change


def _is_method(source: Source, node: ast.expr) -> bool:
    """Whether it reads an attribute that the file defines as a plain method."""
    return isinstance(node, ast.Attribute) and any(
        isinstance(each, FUNCTIONS) and each.name == node.attr and not each.decorator_list
        for each in source.nodes()
    )


def _values(edge: Edge) -> Iterator[tuple[Source, ast.expr]]:
    """All that goes into what the sites store or pass on."""
    for source, statement in edge.statements():
        stores = list(stores_in(source, statement))
        whole = [part for store in stores for part in (store.value, store.key) if part]
        if not stores and isinstance(statement, (ast.Expr, ast.Return)) and statement.value:
            whole = [statement.value]
        for value in whole:
            yield from ((source, part) for part in ingredients(source, value))


def weak_getter(edge: Edge) -> Iterator[Change]:
    """A box that is called to get its content has the interface of a weak reference."""
    for source, value in _values(edge):
        content: ast.expr | None = None
        if isinstance(value, ast.Lambda) and not parameters(value):
            content = value.body if isinstance(value.body, ast.Name) else None
        elif isinstance(value, ast.Call) and len(value.args) == 1 and not value.keywords:
            content = value.args[0] if last_name(value.func) in edge.classes_on_the_way else None
        if content is None or isinstance(content, ast.Starred):
            continue
        code = source.argument(content)
        for kind in ("ref", "WeakMethod"):
            caveat = _needs_an_owner(f"`{code}`", "the call gives None")
            change = Change(source, f"Keep `{code}` in a weakref.{kind}.", caveat)
            yield change.replace(value, f"{change.name_for(f'weakref.{kind}')}({code})")


def weak_ingredient(edge: Edge) -> Iterator[Change]:
    """What is stored, such as a partial, holds the method's own object or an argument."""
    found: list[tuple[bool, Source, ast.expr]] = []
    for source, value in _values(edge):
        function = source.function_of(value)
        if function is None:
            continue
        own = source.receiver_of(function)
        if isinstance(value, ast.Name) and value.id in (each.arg for each in parameters(function)):
            found.append((value.id != own, source, value))
        elif _is_method(source, value) and last_name(getattr(value, "value", value)) == own:
            found.append((False, source, value))
    found.sort(key=lambda each: each[0])
    for _, source, value in found[:2]:
        name = source.code(getattr(value, "value", value))
        caveat = _needs_an_owner(f"`{name}`", "ReferenceError is raised")
        change = Change(source, f"Hand it a weakref.proxy of `{name}`.", caveat)
        text = f"{change.name_for('weakref.proxy')}({name})"
        if isinstance(value, ast.Attribute):
            text = f"{change.name_for('types.MethodType')}(type({name}).{value.attr}, {text})"
        yield change.replace(value, text)
