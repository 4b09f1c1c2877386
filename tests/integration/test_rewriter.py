"""Every rule of the rewriter, on code that it was not written for."""

import ast
import importlib.util
import sys
from pathlib import Path

import pytest
from support import ROOT

sys.path.append(str(ROOT / "plugin/rewriter"))

from unpin_rewriter import request, rules
from unpin_rewriter.edge import Edge, End, Sighting
from unpin_rewriter.source import Source
from unpin_rewriter.stores import stores_in
from unpin_rewriter.workarounds import workarounds

RULES = {
    rule for table in (rules.BY_EDIT, rules.BY_REFERENCE) for r in table.values() for rule in r
}


def edges_in(source):
    for statement in [node for node in source.nodes() if isinstance(node, ast.stmt)]:
        function = source.function_of(statement)
        place = None
        for store in list(stores_in(source, statement))[:1]:
            variable = store.container or store.slot or statement
            name = source.stored_name(variable)
            if function:
                first = min(part.lineno for part in [function, *function.decorator_list])
                place = (source, function.name, first)
            kinds = ["local", "capture"] if isinstance(variable, ast.Name) else ["attribute"]
            shape = "list" if store.key is None else "dict"
            code, lines = ast.unparse(variable), [statement.lineno]
            for reference in ["entry"] if store.container else kinds:
                yield Edge(
                    "",
                    reference,
                    name,
                    name,
                    holder=End(shape, [shape, "object"]),
                    target=End("method", ["object"], can_be_weak=True),
                    key=store.key and End(can_be_weak=True),
                    sites=[(source, statement.lineno)],
                    sources=[source],
                    function=place,
                    is_registry=True,
                    copy_expression="view.clone()",
                    sightings=[Sighting(source, lines, code, [f"{code}.clear()"], 1, 1, True)]
                    if store.container
                    else [],
                )


@pytest.mark.parametrize("module", ["queue", "sched", "selectors", "weakref"])
@pytest.mark.slow
def test_every_candidate_for_real_code_parses(module):
    source = Source(Path(importlib.util.find_spec(module).origin).read_bytes())
    offered = 0
    for edge in edges_in(source):
        for rule in [*RULES, workarounds]:
            for change, edits in request.attempt(rule(edge)):
                assert request.still_parses(source, edits), (change.summary, edits)
                offered += 1
    assert offered > 20
