"""Holds the captured graph against the interpreter's own view of it."""

from collections import Counter

import pytest
from support import BUILD, Script, report, run, unpin

REFERENTS = """
    def write_referents(path):
        with open(path, "w") as file:
            for tracked in TRACKED:
                # The table of interned strings, listed from 3.14, does not count its references.
                if type(tracked) is dict and tracked.get("TRACKED") == "TRACKED": continue
                print(id(tracked), *map(id, gc.get_referents(tracked)), file=file)
    TRACKED = gc.get_objects()
"""

MANY_MODULES = """
    import asyncio, collections, concurrent.futures, contextvars, dataclasses, decimal, email.parser
    import functools, http.client, logging, re, sqlite3, threading, typing, unittest, weakref
    class Marker(type): pass
    Own = Marker("Own", (Marker,), {})
    Own.__class__ = Own  # a class that is its own type, as h11's sentinels are
"""


class Graph:
    def __init__(self, snapshot):
        self.owners, self.edges, self.types = {}, {}, {}
        self.roots, self.folded = set(), set()
        for line in run(BUILD / "tests/dump_edges", snapshot).stdout.splitlines():
            kind, address, *rest = line.split(" ", 5)
            if kind == "N":
                node = int(address)
                self.owners[node], self.edges[node], self.types[node] = int(rest[0]), [], rest[3]
                if rest[1] == "1":
                    self.roots.add(node)
                if rest[2] == "1":
                    self.folded.add(node)
            elif rest[0] == "strong":
                self.edges[node].append(int(address))

    def referents(self, node):
        """tp_traverse of an lru_cache reports the contents of its links as its own."""
        direct = self.edges.get(node, [])
        if self.types.get(node) != "_lru_cache_wrapper":
            return set(direct)
        return {*direct, *(t for part in direct if part in self.folded for t in self.edges[part])}


def measure(script, folder, record_property):
    assert unpin("snapshot", "--pid", script.pid, "-o", folder / "heap.unpin").returncode == 0
    script.ask(f"write_referents({str(folder / 'referents')!r})")
    assert not any(
        "unreadable" in text for text in report("leaks", folder / "heap.unpin")["warnings"]
    )
    graph = Graph(folder / "heap.unpin")

    total, missed = 0, Counter()
    for line in (folder / "referents").read_text().splitlines():
        holder, *targets = map(int, line.split())
        found = graph.referents(holder)
        total += len(targets)
        missed[graph.types.get(holder)] += sum(target not in found for target in targets)
    edges_in = Counter(target for targets in graph.edges.values() for target in targets)
    mortal = graph.owners.keys() - graph.roots
    surplus = Counter(graph.types[n] for n in mortal if edges_in[n] > graph.owners[n])

    recall, overcounted = 1 - missed.total() / total, surplus.total() / len(mortal)
    record_property(
        "measured", f"{total} edges, recall {recall:.5%}, overcounted {overcounted:.5%}"
    )
    assert recall >= 0.999, (+missed).most_common(10)
    assert overcounted < 0.0001, surplus.most_common(10)
    return total


@pytest.mark.slow
def test_edges_of_a_process_that_has_imported_torch(torch_python, tmp_path, record_property):
    source = """
    import torch
    MODEL = torch.nn.TransformerEncoderLayer(16, 2)
    OPTIMIZER = torch.optim.Adam(MODEL.parameters())
    MODEL(torch.ones(4, 16)).sum().backward()
    OPTIMIZER.step()
    """
    with Script(tmp_path, source + REFERENTS, torch_python) as script:
        assert measure(script, tmp_path, record_property) > 500_000


def test_edges_of_the_standard_library(every_python, tmp_path, record_property):
    with Script(tmp_path, MANY_MODULES + REFERENTS, every_python) as script:
        assert measure(script, tmp_path, record_property) > 50_000
