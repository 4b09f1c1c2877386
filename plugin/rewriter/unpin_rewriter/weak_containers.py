"""Changes that make a container hold its entries weakly."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from .change import Change
from .edge import Edge
from .source import Source
from .stores import definitions, stores_of
from .syntax import is_plain, is_read, last_name, method_call, names_in, targets_of, walk_scope

DICTS = ("dict", "collections.OrderedDict", "collections.defaultdict")
# Containers whose keys cannot be hashed, and their libraries' weak forms.
WEAK_FORMS = {
    "ObjectIdentityDictionary": "ObjectIdentityWeakKeyDictionary",
    "ObjectIdentitySet": "ObjectIdentityWeakSet",
}
# What the weak containers do as a dict or a set does.
SHARED_METHODS = ("get", "setdefault", "pop", "clear", "update", "add", "discard", "remove")


def _caveat(what: str) -> str:
    return f"An entry goes as soon as nothing else holds {what}."


def _variable_names(edge: Edge) -> set[str]:
    """The container's own names, and those that the storing statements reach it by."""
    names = {edge.name, edge.top_name}
    for store in stores_of(edge):
        pending = [store.container]
        while pending:
            node = pending.pop()
            if isinstance(node, ast.Subscript):
                pending.append(node.value)
            elif node is not None and (receiver := method_call(node, "setdefault", "get")):
                pending.append(receiver)
            elif node is not None and store.source.stored_name(node) not in names:
                names.add(store.source.stored_name(node))
                pending += definitions(store.source, node) if isinstance(node, ast.Name) else []
    return names - {""}


def _subject(edge: Edge) -> str:
    return f"`{edge.name}`" if edge.name else f"each container in `{edge.top_name}`"


def _constructors(edge: Edge, kinds: tuple[str, ...]) -> Iterator[tuple[Source, list[ast.expr]]]:
    """For each file and name, the expressions that make such a container for that name."""
    names = _variable_names(edge)
    for source in edge.sources:
        by_name: dict[str, list[ast.expr]] = {}
        for node in source.nodes():
            if not isinstance(node, ast.expr) or _kind_made(source, node) not in kinds:
                continue
            statement = source.statement_of(node)
            if isinstance(statement, ast.ClassDef):
                if node in statement.bases and statement.name in edge.holder.classes:
                    by_name[statement.name] = [node]
                continue
            holders = [*targets_of(statement), method_call(source.parents[node], "setdefault")]
            for holder in holders:
                while isinstance(holder, ast.Subscript):
                    holder = holder.value
                if holder is not None and source.stored_name(holder) in names:
                    by_name.setdefault(source.stored_name(holder), []).append(node)
                    break
        yield from ((source, nodes) for nodes in by_name.values())


def _kind_made(source: Source, node: ast.expr) -> str:
    """Of an expression that makes an empty container, or of a class that is passed on to."""
    if isinstance(node, (ast.Dict, ast.List)):
        is_empty = is_read(node) or isinstance(node, ast.Dict)
        is_empty = is_empty and not getattr(node, "keys", None) and not getattr(node, "elts", None)
        return type(node).__name__.lower() if is_empty else ""
    parent = source.parents[node]
    if isinstance(node, ast.Call):
        maker = node.func
    elif isinstance(parent, (ast.keyword, ast.ClassDef)) or (
        isinstance(parent, ast.Call) and node in parent.args
    ):
        maker = node
    else:
        return ""
    maker = maker.value if isinstance(maker, ast.Subscript) else maker
    return last_name(maker) if last_name(maker) in WEAK_FORMS else source.resolve(maker)


def _uses(source: Source, names: set[str]) -> list[ast.expr]:
    return [
        node
        for node in source.nodes()
        if isinstance(node, (ast.Name, ast.Attribute)) and is_read(node)
        if source.stored_name(node) in names
    ]


def _remake(change: Change, edge: Edge, made: list[ast.expr], weak: str) -> Change:
    source = change.source
    for node in made:
        kind, parent = _kind_made(source, node), source.parents[node]
        maker = node.func if isinstance(node, ast.Call) else node
        if kind in WEAK_FORMS:
            end = source.span(maker)[1]
            change.replace_span(end - len(kind), end, WEAK_FORMS[kind])
        elif isinstance(node, ast.Dict):
            change.replace(node, f"{change.name_for(weak)}()")
        elif kind == "collections.defaultdict" and isinstance(node, ast.Call) and node.args:
            change.replace(node, f"{change.name_for(weak)}()")
            _default_by_hand(change, edge, node.args[0])
        else:
            change.replace(maker, change.name_for(weak))
        if isinstance(parent, ast.ClassDef):
            for use in names_in(parent.body, last_name(node)):
                if isinstance(source.parents[use], ast.Attribute):
                    change.replace(use, change.name_for(weak))
    return change


def _default_by_hand(change: Change, edge: Edge, factory: ast.expr) -> None:
    source = change.source
    default = f"{source.operand(factory)}()"
    for use in _uses(source, {edge.top_name}):
        item = source.parents[use]
        if isinstance(item, ast.Subscript) and item.value is use and is_read(item):
            call = f"setdefault({source.argument(item.slice)}, {default})"
            change.replace(item, f"{source.code(use)}.{call}")


def weak_keys(edge: Edge) -> Iterator[Change]:
    if edge.reference != "entry" or edge.key is None or not edge.key.can_be_weak:
        return
    weak = edge.weak_dict or "weakref.WeakKeyDictionary"
    for source, made in _constructors(edge, (*DICTS, "ObjectIdentityDictionary")):
        is_safe = (
            edge.edit == "weaken_keys"
            and not edge.plain_keys
            and edge.is_only_used_in(source)
            and all(isinstance(node, ast.Dict) for node in made)
            and all(_is_lookup(source, use) for use in _uses(source, {edge.name}))
        )
        summary = f"Key {_subject(edge)} weakly"
        summary += ", with a sentinel for each key that cannot be weak." if edge.plain_keys else "."
        change = _remake(Change(source, summary, _caveat("its key"), is_safe), edge, made, weak)
        for key in edge.plain_keys:
            _add_sentinel(change, edge, key)
        yield change


def _is_lookup(source: Source, use: ast.expr) -> bool:
    user = source.parents[use]
    if isinstance(user, ast.Attribute):
        return user.attr in SHARED_METHODS
    return isinstance(user, (ast.Subscript, ast.Compare))


def _add_sentinel(change: Change, edge: Edge, key: str) -> None:
    """Replaces the constant where the container's users spell it, or name it."""
    source = change.source
    users = {source.function_of(use) for use in _uses(source, {edge.name})}
    code = [node for function in users if function for node in walk_scope(function.body)]
    names = {last_name(node) for node in code} - {""}

    def is_key(node: ast.AST | None) -> bool:
        return isinstance(node, ast.Constant) and repr(node.value) == key

    places = [node for node in code if isinstance(node, ast.Constant) and is_key(node)]
    places = [node for node in places if not isinstance(source.parents[node], ast.JoinedStr)]
    for node in walk_scope(source.tree.body):
        value = getattr(node, "value", None)
        if value and is_key(value) and any(last_name(each) in names for each in targets_of(node)):
            places.append(value)
    if not places:
        return
    words = "".join(letter if letter.isalnum() else " " for letter in key).split()[:3]
    kind = source.fresh_name(f"_{''.join(word.title() for word in words)}Key")
    name = source.fresh_name(f"_{'_'.join(words).upper()}_KEY")
    first = min(places, key=lambda node: node.lineno)
    top = [first, *source.around(first)][-2]
    assert isinstance(top, ast.stmt)
    lines = f"class {kind}:", '\t"""A key that can be weakly referenced."""', "", ""
    change.insert_before(top, *lines, f"{name} = {kind}()", "")
    for place in places:
        change.replace(place, name)


def weak_values(edge: Edge) -> Iterator[Change]:
    if edge.reference != "entry" or not edge.target.can_be_weak or edge.target.shape == "method":
        return
    if edge.holder.shape == "set" or edge.key is None:
        weak, kinds = "weakref.WeakSet", ("set", "ObjectIdentitySet")
    else:
        weak, kinds = "weakref.WeakValueDictionary", ("dict", "collections.OrderedDict")
    for source, made in _constructors(edge, kinds):
        summary = f"Make {_subject(edge)} a {weak}."
        yield _remake(Change(source, summary, _caveat("its object")), edge, made, weak)


def weak_list(edge: Edge) -> Iterator[Change]:
    """The list keeps weak references, each of which takes itself out when its object goes."""
    if edge.reference != "entry" or edge.holder.shape != "list" or not edge.target.can_be_weak:
        return
    kind = "weakref.WeakMethod" if edge.target.shape == "method" else "weakref.ref"
    for source, _ in _constructors(edge, ("list",)):
        summary = (
            f"Keep each entry of {_subject(edge)} in a {kind}, and resolve it where it is used."
        )
        change = Change(source, summary, _caveat("its object"))
        uses = _uses(source, {edge.name})
        if uses and all(_weaken_use(change, use, change.name_for(kind)) for use in uses):
            yield change


def _weaken_use(change: Change, use: ast.expr, weak: str) -> bool:
    source = change.source
    user, code = source.parents[use], source.code(use)
    call = source.parents[user]
    if isinstance(user, ast.Attribute) and isinstance(call, ast.Call):
        if user.attr in ("append", "remove") and len(call.args) == 1 and is_plain(call.args[0]):
            callback = f", {code}.remove" if user.attr == "append" else ""
            change.replace(call.args[0], f"{weak}({source.code(call.args[0])}{callback})")
            return True
        return False
    if isinstance(user, ast.Compare) and user.comparators == [use]:
        change.replace(user.left, f"{weak}({source.argument(user.left)})")
        return isinstance(user.ops[0], (ast.In, ast.NotIn))
    copier = source.resolve(user.func) if isinstance(user, ast.Call) else ""
    if getattr(user, "iter", None) is use or copier in ("list", "tuple"):
        change.replace(use, f"[ref() for ref in {code}[:]]")
        return True
    return copier == "len" or isinstance(user, (ast.If, ast.UnaryOp))
