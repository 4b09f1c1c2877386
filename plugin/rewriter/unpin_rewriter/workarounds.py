"""Changes to the user's code that get round a library's leak, and leave its edge as it is."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from .caches import caches
from .change import Change
from .edge import Edge
from .syntax import is_compound


def workarounds(edge: Edge) -> Iterator[Change]:
    """Each is at the user's line that led to the store."""
    calls = [
        (source, source.statement_at(line)) for source, line in edge.sites if not source.package
    ]
    for source, statement in calls[:1]:
        if statement is None:
            continue
        if edge.edit in ("detach", "write_without_graph") and not is_compound(statement):
            caveat = "No gradient flows through that call."
            change = Change(source, "Call the library without recording gradients.", caveat)
            yield change.enclose([statement], f"with {change.name_for('torch.no_grad')}():")
        for cache in caches(edge):
            owner = cache.source.scope_of(cache.function)
            module, name = cache.source.module, cache.function.name
            if not module or not isinstance(owner, (ast.Module, ast.ClassDef)):
                continue
            top = getattr(owner, "name", name)
            path = top if top == name else f"{top}.{name}" + ".fget" * ("property" in cache.others)
            caveat = "What it had cached is computed again."
            change = Change(source, f"Empty the cache of {name} before each call.", caveat)
            lines = f"from {module} import {top}", f"{path}.cache_clear()"
            yield change.insert_before(statement, *lines)
        if edge.is_dead:
            caveat = "Each collection takes time in proportion to the heap."
            change = Change(source, "Run the collector before each call.", caveat)
            yield change.insert_before(statement, f"{change.name_for('gc.collect')}()")
