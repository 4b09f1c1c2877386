"""Finds the precautions in a module's source, and undoes one without moving any line."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass

WEAK_CONTAINER = re.compile(r"_?\w*Weak\w*(Dict|Dictionary|Set)")
WEAK_REFERENCES = ("ref", "proxy", "WeakMethod")
STAND_IN = '__import__("strongref").StrongRef'
DROPPED_METHODS = {
    "clear": "clear",
    "pop": "pop",
    "popleft": "pop",
    "popitem": "pop",
    "remove": "remove",
    "discard": "remove",
}
FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


@dataclass(frozen=True)
class Site:
    """A precaution, and the texts that can replace it, the likeliest to work first."""

    precaution: str
    node: ast.expr | ast.stmt
    replacements: tuple[str, ...]


class Module:
    def __init__(self, source: str) -> None:
        self.source = source
        self.tree = ast.parse(source)
        self.parents = {
            child: node for node in ast.walk(self.tree) for child in ast.iter_child_nodes(node)
        }
        # `weakref.ref` and `ref`, under whatever names they were imported.
        self.weak_references = {f"weakref.{name}": name for name in WEAK_REFERENCES}
        for node in self.parents:
            if isinstance(node, ast.ImportFrom) and node.module in ("weakref", "_weakref"):
                self.weak_references |= {
                    alias.asname or alias.name: alias.name
                    for alias in node.names
                    if alias.name in WEAK_REFERENCES
                }

    def around(self, node: ast.AST) -> Iterator[ast.AST]:
        """The node, and then all that enclose it."""
        yield node
        while node in self.parents:
            node = self.parents[node]
            yield node

    def statement(self, node: ast.AST) -> ast.stmt:
        return next(outer for outer in self.around(node) if isinstance(outer, ast.stmt))

    def scope(self, node: ast.AST) -> ast.AST:
        return next((o for o in self.around(node) if isinstance(o, FUNCTIONS)), self.tree)

    def sites(self) -> list[Site]:
        found = [site for node in self.parents if (site := self._site(node))]
        return sorted(found, key=lambda site: (site.node.lineno, site.node.col_offset))

    def mutated(self, site: Site, variant: int = 0) -> str:
        node, text = site.node, site.replacements[variant]
        assert node.end_lineno is not None
        # Columns count bytes, and a form feed does not end a line.
        lines = self.source.encode().split(b"\n")
        padding = "\n" * (node.end_lineno - node.lineno)
        if isinstance(node, ast.expr) and (padding or isinstance(node, ast.Call)):
            text = f"({text}{padding})"
        elif padding:
            text = f"({padding})"
        before = lines[node.lineno - 1][: node.col_offset]
        after = lines[node.end_lineno - 1][node.end_col_offset :]
        lines[node.lineno - 1 : node.end_lineno] = [before + text.encode() + after]
        if isinstance(owner := self.parents[node], ast.ClassDef) and node in owner.bases:
            # Its methods may call the base class by name.
            body = slice(node.end_lineno, owner.end_lineno)
            base = ast.unparse(node).encode()
            lines[body] = [line.replace(base, text.encode()) for line in lines[body]]
        return b"\n".join(lines).decode()

    def _site(self, node: ast.AST) -> Site | None:
        match node:
            case ast.Delete():
                return Site("del", node, ("pass",))
            case ast.Assign(value=ast.Constant(value=None)) if self._is_reset(node):
                return Site("reset", node, ("pass",))
            case ast.Name() | ast.Attribute() if self._makes_weak_container(node):
                return Site("weak-container", node, (strong_container(node),))
            case ast.Call():
                return self._call_site(node)
        return None

    def _call_site(self, call: ast.Call) -> Site | None:
        name = last_name(call.func)
        is_statement = isinstance(self.parents[call], ast.Expr)
        if call.args and (kind := self.weak_references.get(dotted(call.func))):
            itself = ast.unparse(call.args[0])
            texts = (itself,) if kind == "proxy" else (f"{STAND_IN}({itself})", itself)
            return Site("weak-reference", call, texts)
        if is_statement and name.lower().startswith("dismantle"):
            return Site("dismantle", call, ("None",))
        if not isinstance(call.func, ast.Attribute):
            return None
        if name == "detach" and not call.args and not is_statement:
            return Site("detach", call, (ast.unparse(call.func.value),))
        if name in DROPPED_METHODS:
            text = "None" if is_statement else peek(call.func, call.args)
            return Site(DROPPED_METHODS[name], call, (text,)) if text else None
        return None

    def _is_reset(self, assignment: ast.Assign) -> bool:
        """In a constructor, `x.attr = None` declares and does not release."""
        scope = self.scope(assignment)
        return (
            isinstance(scope, FUNCTIONS)
            and scope.name not in ("__init__", "__new__", "__post_init__", "__setstate__")
            and all(isinstance(target, ast.Attribute) for target in assignment.targets)
        )

    def _makes_weak_container(self, node: ast.expr) -> bool:
        """It is called, subclassed or passed on. Annotations and type checks make nothing."""
        if not WEAK_CONTAINER.fullmatch(last_name(node)):
            return False
        parent = self.parents[node]
        if isinstance(parent, ast.Subscript | ast.keyword):
            parent = self.parents[parent]
        if isinstance(parent, ast.ClassDef):
            return True
        return isinstance(parent, ast.Call) and last_name(parent.func) not in ("isinstance", "cast")


def last_name(node: ast.AST) -> str:
    return node.attr if isinstance(node, ast.Attribute) else getattr(node, "id", "")


def dotted(node: ast.AST) -> str:
    if isinstance(node, ast.Attribute):
        return f"{last_name(node.value).lstrip('_')}.{node.attr}"
    return last_name(node)


def strong_container(node: ast.expr) -> str:
    text = ast.unparse(node)
    if "ObjectIdentityWeak" in text:  # TensorFlow's keys cannot be hashed.
        return re.sub("Weak(Key)?", "", text)
    return "set" if text.endswith("Set") else "dict"


def peek(method: ast.Attribute, arguments: list[ast.expr]) -> str | None:
    """An expression for what the call would return, which leaves it in the container."""
    container = f"({ast.unparse(method.value)})"
    match method.attr, [ast.unparse(argument) for argument in arguments]:
        case "pop", []:
            return f"{container}[-1]"
        case "pop", [key] if not key.startswith("*"):
            return f"{container}[{key}]"
        case "pop", [key, default]:
            return f"{container}.get({key}, {default})"
        case "popleft", []:
            return f"{container}[0]"
    return None
