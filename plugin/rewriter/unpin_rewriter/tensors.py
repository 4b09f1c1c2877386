"""Changes that keep a tensor without its graph, or a view without its base."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from .change import Change
from .edge import Edge
from .source import Source
from .stores import Store, ingredients, stores_of
from .syntax import (
    JUMPS,
    is_read,
    is_same,
    last_name,
    method_call,
    names_in,
    suspends,
    targets_of,
    walk_all,
    walk_scope,
)

NO_GRADIENT = "No gradient flows back through what is stored."


def detach(edge: Edge) -> Iterator[Change]:
    for store in stores_of(edge):
        source, operands = store.source, list(_tensors_stored(store))
        for operand in operands:
            is_safe = (
                edge.edit == "detach"
                and edge.target.shape == "tensor"
                and len(operands) == 1
                and not _reaches_backward(source, store)
            )
            summary = f"Store {_short(source, operand)} without its autograd graph."
            change = Change(source, summary, NO_GRADIENT, is_safe)
            yield change.replace(operand, f"{source.operand(operand)}.detach()")


def item(edge: Edge) -> Iterator[Change]:
    for store in stores_of(edge) if edge.is_one_number else ():
        for operand in _tensors_stored(store):
            summary = f"Store the number in {_short(store.source, operand)}."
            change = Change(store.source, summary, "What is stored is no longer a tensor.")
            yield change.replace(operand, f"{store.source.operand(operand)}.item()")


def _short(source: Source, node: ast.expr) -> str:
    code = source.code(node)
    return f"`{code}`" if len(code) <= 40 and "\n" not in code else "the value"


def _tensors_stored(store: Store) -> Iterator[ast.expr]:
    value = store.value
    if isinstance(value, ast.BinOp) and store.slot is not None:
        # Of `total = total + loss`, only the new term brings a graph.
        if is_same(value.left, store.slot):
            value = value.right
        elif is_same(value.right, store.slot):
            value = value.left
    parts = getattr(value, "elts", None) or (value.values if isinstance(value, ast.Dict) else None)
    for each in parts or [value]:
        is_done = each is None or method_call(each, "detach", "item", "clone", "copy")
        if each is not None and not is_done and not isinstance(each, (ast.Constant, ast.Starred)):
            yield each


def _reaches_backward(source: Source, store: Store) -> bool:
    """Whether the file may differentiate through the variable, going by names alone."""
    tainted = {last_name(store.container or store.slot or store.statement)}

    def is_tainted(node: ast.AST) -> bool:
        return any(last_name(part) in tainted - {""} for part in ast.walk(node))

    flows: list[tuple[ast.AST, set[str]]] = []
    for node in source.nodes():
        if isinstance(node, ast.Return) and node.value and (function := source.function_of(node)):
            flows.append((node.value, {function.name}))
        elif targets := targets_of(node):
            names = {last_name(part) for part in walk_all(targets) if not is_read(part)}
            flows.append((getattr(node, "value"), names))  # noqa: B009
    while more := {
        n for value, names in flows if names - tainted and is_tainted(value) for n in names
    }:
        tainted |= more
    # A module's or a Lightning step's result goes to a backward pass in another file.
    return bool(tainted & {"forward", "training_step", "compute_loss"}) or any(
        isinstance(node, ast.Call) and last_name(node.func) in ("backward", "grad")
        for node in source.nodes()
        if isinstance(node, ast.Call) and is_tainted(node)
    )


def without_gradients(edge: Edge) -> Iterator[Change]:
    for source, statement in list(edge.statements())[:1]:
        function = source.function_of(statement)
        if function is None or suspends(function.body) or function.decorator_list:
            continue
        summary = f"Run {function.name} without recording gradients."
        change = Change(source, summary, f"No gradient flows through {function.name}.")
        start = source.span(function)[0]
        decorator = f"@{change.name_for('torch.no_grad')}()\n{source.indentation(function)}"
        yield change.replace_span(start, start, decorator)


def store_only_for_backward(edge: Edge) -> Iterator[Change]:
    """A forward hook that queues values for a backward pass also runs when none will come."""
    for store in stores_of(edge) if edge.reference == "entry" else ():
        source, function = store.source, store.source.function_of(store.statement)
        is_hook = function is not None and any(
            last_name(argument) == function.name
            for node in source.nodes()
            if method_call(node, "register_forward_hook", "register_forward_pre_hook")
            for argument in getattr(node, "args", ())
        )
        if is_hook:
            summary = "Store it only while gradients are recorded."
            change = Change(source, summary, "Under no_grad, the hook stores nothing.")
            head = f"if {change.name_for('torch.is_grad_enabled')}():"
            yield change.enclose([store.statement], head)


def _later_uses_of_base(source: Source, statement: ast.stmt, view: ast.expr) -> list[ast.Name]:
    """Those before it is assigned again. A write to the base shows in a view, and not in a copy."""
    while isinstance(view, (ast.Subscript, ast.Attribute, ast.Call)):
        view = view.func if isinstance(view, ast.Call) else view.value
    uses: list[ast.Name] = []
    for each in source.following(statement) if isinstance(view, ast.Name) else ():
        uses += [use for use in names_in([each], last_name(view)) if _is_use(source, use)]
        if any(is_same(target, view) for target in getattr(each, "targets", [])):
            break
    return uses


def _is_use(source: Source, name: ast.Name) -> bool:
    return is_read(name) or isinstance(source.parents[name], ast.AugAssign)


def _is_write(source: Source, use: ast.Name) -> bool:
    parent = source.parents[use]
    if isinstance(parent, (ast.Subscript, ast.Attribute)) and not is_read(parent):
        return parent.value is use
    is_in_place = isinstance(parent, ast.Attribute) and (
        parent.attr in ("fill", "sort") or (parent.attr.endswith("_") and parent.attr[0] != "_")
    )
    return is_in_place or not is_read(use) or getattr(parent, "arg", "") == "out"


def copy_view(edge: Edge) -> Iterator[Change]:
    caveat = "A later write to the original no longer shows in what is stored."
    for store in stores_of(edge) if edge.copy_expression else ():
        source = store.source
        views = [
            part
            for operand in _tensors_stored(store)
            for part in ingredients(source, operand)
            if part is operand or isinstance(part, ast.Subscript)
        ]
        for view in views:
            later = _later_uses_of_base(source, store.statement, view)
            if any(_is_write(source, use) for use in later):
                continue
            is_safe = edge.edit == "copy_view" and view is store.value
            is_safe = is_safe and edge.target.shape == "tensor" and not later
            # Any other expression needs a module that the file may not have.
            is_safe = is_safe and edge.copy_expression.startswith("view.")
            change = Change(source, f"Store a copy of {_short(source, view)}.", caveat, is_safe)
            yield change.replace(view, edge.copy_expression.replace("view", source.operand(view)))


def save_for_backward(edge: Edge) -> Iterator[Change]:
    for store in stores_of(edge):
        source, slot, value = store.source, store.slot, store.value
        owner, function = source.class_of(store.statement), source.function_of(store.statement)
        if not (isinstance(slot, ast.Attribute) and value and owner and function):
            continue
        uses = [n for n in ast.walk(owner) if isinstance(n, ast.Attribute) and n.attr == slot.attr]
        reads = [use for use in uses if is_read(use)]
        if len(uses) != len(reads) + 1 or any(source.function_of(n) is function for n in reads):
            continue
        is_many = edge.target.shape in ("tuple", "list")
        saved = [
            node
            for node in walk_scope(function.body)
            if method_call(node, "save_for_backward")
            and not _are_alternatives(source, node, store.statement)
        ]
        summary = f"Pass `{source.code(slot)}` to save_for_backward, and read it from there."
        change = Change(source, summary, is_safe=not saved)
        others = [each for each in targets_of(store.statement) if each is not slot]
        if store.is_in_place or not all(isinstance(each, ast.Name) for each in others):
            continue
        if not saved:
            stored = others[0] if others else value
            argument = "*" + source.operand(stored) if is_many else source.argument(stored)
            kept = [" = ".join(map(source.code, [*others, value]))] if others else []
            call = f"{source.code(slot.value)}.save_for_backward({argument})"
            change.replace_lines(store.statement, *kept, call)
        elif is_many or others or not _save_with_the_others(change, store, saved):
            continue
        index = "" if is_many else "[-1]" if saved else "[0]"
        for read in reads:
            change.replace(read, f"{source.code(read.value)}.saved_tensors{index}")
        yield change


def _are_alternatives(source: Source, one: ast.AST, other: ast.AST) -> bool:
    """Whether they are in different arms of an `if`."""
    ones, others = [one, *source.around(one)], [other, *source.around(other)]
    common = next(node for node in ones if node in others)
    if not isinstance(common, ast.If) or common in (one, other):
        return False
    arms = {chain[chain.index(common) - 1] in common.body for chain in (ones, others)}
    return len(arms) == 2


def _save_with_the_others(change: Change, store: Store, saved: list[ast.AST]) -> bool:
    """A second call of save_for_backward would replace what the first has saved."""
    source, call, owner = store.source, saved[0], store.source.class_of(store.statement)
    if len(saved) > 1 or not isinstance(call, ast.Call) or not call.args or owner is None:
        return False
    statement = source.statement_of(call)
    if not isinstance(store.value, ast.Name) or statement not in source.block_of(store.statement):
        return False
    if statement.lineno > store.statement.lineno:
        change.append(call.args[-1], f", {store.value.id}").replace_lines(store.statement)
    else:
        arguments = ", ".join(map(source.code, [*call.args, store.value]))
        change.replace(store.statement, f"{source.code(call.func)}({arguments})")
        change.replace_lines(statement)
    for node in ast.walk(owner):
        if isinstance(node, ast.Attribute) and node.attr == "saved_tensors":
            change.append(node, "[:-1]")
    return True


def clear_gradients(edge: Edge) -> Iterator[Change]:
    for source, statement in edge.statements():
        function = source.function_of(statement)
        resets: dict[str, None] = {}
        for node in walk_scope(function.body if function else source.block_of(statement)):
            if isinstance(node, ast.Attribute) and node.attr == "grad":
                if source.resolve(node) != "torch.autograd.grad":
                    resets[f"{source.code(node)} = None"] = None
            elif owner := method_call(node, "zero_grad", "step", "parameters"):
                resets[f"{source.code(owner)}.zero_grad(set_to_none=True)"] = None
        last = source.block_of(statement)[-1]
        for reset in resets:
            change = Change(
                source, "Drop the gradients once they are used.", "They are gone after."
            )
            insert = change.insert_before if isinstance(last, JUMPS) else change.insert_after
            yield insert(last, reset)
