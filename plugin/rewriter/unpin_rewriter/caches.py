"""Changes to caches: those of a decorator, and values that a function keeps for its next call."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass

from .change import Change
from .edge import Edge
from .source import Source
from .stores import Store, stores_of
from .syntax import (
    FUNCTIONS,
    is_plain,
    is_same,
    last_line,
    last_name,
    names_in,
    parameters,
    suspends,
    targets_of,
    walk_scope,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .syntax import Def

STANDARD_CACHES = ("functools.lru_cache", "functools.cache")
NO_CACHES = ("property", "staticmethod", "classmethod", "abc.abstractmethod", "functools.wraps")
RECOMPUTED = "The value is computed each time that it is asked for."


@dataclass
class Cache:
    source: Source
    function: Def
    decorator: ast.expr
    is_standard: bool

    @property
    def others(self) -> list[str]:
        decorators = self.function.decorator_list
        return [self.source.resolve(each) for each in decorators if each is not self.decorator]

    @property
    def is_managed(self) -> bool:
        """Whether the file asks the cache itself for something, as with cache_clear()."""
        return any(
            isinstance(node, ast.Attribute) and last_name(node.value) == self.function.name
            for node in self.source.nodes()
        )

    @property
    def has_instance_dict(self) -> bool:
        owner = self.source.class_of(self.function)
        return owner is not None and "__slots__" not in map(last_name, walk_scope(owner.body))

    def drop(self, change: Change, decorator: ast.expr) -> Change:
        return change.remove_lines(decorator.lineno, last_line(decorator))


def caches(edge: Edge) -> Iterator[Cache]:
    decorated = [(s, each) for s, each in edge.statements() if isinstance(each, FUNCTIONS)]
    if edge.holder.shape == "cache":
        decorated += edge.functions()
    for source, function in decorated if edge.reference == "entry" else ():
        for decorator in function.decorator_list:
            name = source.resolve(getattr(decorator, "func", decorator))
            if name not in NO_CACHES:
                yield Cache(source, function, decorator, name in STANDARD_CACHES)


def cache_on_instance(edge: Edge) -> Iterator[Change]:
    for cache in caches(edge):
        source, function = cache.source, cache.function
        own = source.receiver_of(function)
        if not own or not cache.is_standard or cache.is_managed or suspends(function.body):
            continue
        if not names_in(function.body, own) and not names_in(function.body, "super"):
            yield from _as_static_method(cache)
        if cache.others == ["property"] and cache.has_instance_dict:
            summary = f"Cache {function.name} on the instance, with functools.cached_property."
            change = Change(source, summary, is_safe=True)
            for decorator in function.decorator_list[1:]:
                cache.drop(change, decorator)
            name = change.name_for("functools.cached_property")
            yield change.replace(function.decorator_list[0], name)
        elif not cache.others and cache.has_instance_dict:
            yield from _as_dict_of_instance(cache, own)


def _as_static_method(cache: Cache) -> Iterator[Change]:
    source, function = cache.source, cache.function
    own, *rest = parameters(function)
    if cache.others or function.args.posonlyargs or len(function.args.defaults) > len(rest):
        return
    summary = f"Make {function.name} a static method, so that no instance is in its cache's keys."
    change = Change(source, summary, "All instances share its results.", is_safe=True)
    start, end = source.span(own)
    after = source.text[end:]
    end += len(after) - len(after.lstrip(", \t\n"))
    yield change.replace_span(start, end, "").insert_before(function, "@staticmethod")


def _as_dict_of_instance(cache: Cache, own: str) -> Iterator[Change]:
    source, function = cache.source, cache.function
    given = function.args
    if given.vararg or given.kwarg or given.kwonlyargs or given.posonlyargs:
        return
    names = [each.arg for each in given.args[1:]]
    inner = source.fresh_name(f"_compute_{function.name.strip('_')}")
    table = source.fresh_name("cache", function)
    key = f"({names[0]},)" if len(names) == 1 else f"({', '.join(names)})"
    change = Change(
        source,
        f"Keep the results of {function.name} on the instance, so that they go with it.",
        "The cache has no size limit.",
    )
    cache.drop(change, cache.decorator)
    start = source.text.index(function.name, source.span(function)[0] + len("def"))
    margin, step = source.indentation(function), source.indent_step
    body = [
        f'{table} = vars({own}).setdefault("_{function.name.strip("_")}_cache", {{}})',
        f"if {key} not in {table}:",
        f"{step}{table}[{key}] = {own}.{inner}({', '.join(names)})",
        f"return {table}[{key}]",
    ]
    text = f"{function.name}({ast.unparse(given)}):\n"
    text += "".join(f"{margin}{step}{line}\n" for line in body) + f"\n{margin}def {inner}"
    yield change.replace_span(start, start + len(function.name), text)


def limit_cache(edge: Edge) -> Iterator[Change]:
    for cache in caches(edge):
        # A cache that is keyed by its instances would still keep the last few of them.
        if cache.is_standard and edge.edit == "limit_cache":
            size = max(edge.stores_per_step, 1)
            summary = f"Limit the cache of {cache.function.name} to what one step asks for."
            change = Change(cache.source, summary, "Older results are computed again.")
            name = change.name_for("functools.lru_cache")
            kept = [
                f", typed={cache.source.code(keyword.value)}"
                for keyword in getattr(cache.decorator, "keywords", [])
                if keyword.arg == "typed"
            ]
            yield change.replace(cache.decorator, f"{name}(maxsize={size}{''.join(kept)})")


def remove_cache(edge: Edge) -> Iterator[Change]:
    for cache in caches(edge):
        change = Change(cache.source, f"Do not cache {cache.function.name}.", RECOMPUTED)
        if cache.is_managed and cache.is_standard:
            name = change.name_for("functools.lru_cache")
            yield change.replace(cache.decorator, f"{name}(maxsize=0)")
        else:
            yield cache.drop(change, cache.decorator)


def stop_memoizing(edge: Edge) -> Iterator[Change]:
    """A function that stores a value and returns it need only return it."""
    for store in stores_of(edge):
        source, statement, value = store.source, store.statement, store.value
        function = source.function_of(statement)
        if function is None or value is None or store.is_in_place:
            continue
        change = Change(source, f"Do not keep the result of {function.name}.", RECOMPUTED)
        results = [n.value for n in walk_scope(function.body) if isinstance(n, ast.Return)]
        others = [each for each in targets_of(statement) if each is not store.slot]
        returned = [
            each for each in (value, *others) if any(r and is_same(r, each) for r in results)
        ]
        if returned and others and store.slot is not None:
            chain = " = ".join(map(source.code, [*others, value]))
            yield change.replace(statement, chain)
        elif returned and is_plain(value):
            yield change.replace_lines(statement)
        else:
            yield from _return_at_once(change, store, value)


def _return_at_once(change: Change, store: Store, value: ast.expr) -> Iterator[Change]:
    source, statement = store.source, store.statement
    last = statement
    while not source.following(last) and not isinstance(source.parents[last], FUNCTIONS):
        last = source.statement_of(source.parents[last])
        if not isinstance(last, (ast.If, ast.Try)):
            return
    result = next(iter(source.following(last)), None)
    if not (isinstance(result, ast.Return) and result.value and store.slot):
        return
    if is_same(result.value, store.slot):
        yield change.replace(statement, f"return {source.code(value)}")
