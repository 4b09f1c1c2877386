"""Sweeps the standard library's C types for references that unpin misses or counts twice."""

from collections import Counter

from support import ROOT, Script, report, unpin
from test_edges import Graph

FEWEST_TYPES = 240
# What a type keeps in blocks of its own is found by the search, which a stale pointer can mislead.
LEAST_RECALL = 0.99
# These are static, and in 3.11 the constants of frozen modules hold them without a count.
SINGLETONS = {"bool", "NoneType", "ellipsis"}

SWEEP = f"""
    os.chdir(os.path.dirname(__file__))
    sys.path.insert(0, {str(ROOT / "tests/healthy")!r})
    import c_types
    c_types.warm_up()
"""


def lost_references(answer):
    """By the type of the object that is called leaked."""
    lost = Counter()
    for finding in answer["findings"]:
        if finding["kind"] == "refcount":
            lost[finding["traces"][0]["start"]["type"]] += finding["lost_references"]
    lost["in all"] = answer["explained"]["lost_references"]
    return lost


def held_by(graph, holder):
    """The targets of a node's edges, and of those of its parts and its native memory."""
    held, unvisited = set(), [holder]
    while unvisited:
        targets = set(graph.edges.get(unvisited.pop(), [])) - held
        held |= targets
        unvisited += [t for t in targets if t in graph.folded or graph.owners[t] == 0]
    return held


def missed_edges(graph, referents):
    missed = Counter()
    for holder, holder_type, targets in referents:
        held = held_by(graph, holder) | graph.roots
        missed.update(f"{holder_type} -> {kind}" for target, kind in targets if target not in held)
    return missed


def overcounted(graph):
    edges_in = Counter(target for targets in graph.edges.values() for target in targets)
    mortal = {n for n in graph.owners.keys() - graph.roots if graph.types[n] not in SINGLETONS}
    return Counter(graph.types[node] for node in mortal if edges_in[node] > graph.owners[node])


def test_every_reference_of_a_c_type_is_explained(every_python, tmp_path, record_property):
    snapshot = tmp_path / "heap.unpin"
    with Script(tmp_path, SWEEP, every_python) as script:
        lost_before = lost_references(script.report("leaks", "--all"))
        script.ask("c_types.build()")
        assert unpin("snapshot", "--pid", script.pid, "-o", snapshot).returncode == 0
        referents = script.ask("c_types.referents()")
        covered = script.ask("c_types.covered_types()")
    assert len(covered) >= FEWEST_TYPES

    graph = Graph(snapshot)
    missed = missed_edges(graph, referents)
    recall = 1 - missed.total() / sum(len(targets) for _, _, targets in referents)
    record_property("measured", f"{len(covered)} C types, {recall:.2%} of their referents")
    assert recall >= LEAST_RECALL, missed
    faults = {
        "called leaked": lost_references(report("leaks", snapshot, "--all")) - lost_before,
        "more edges than its count": overcounted(graph),
    }
    assert not any(faults.values()), "\n".join(f"{k}: {dict(v)}" for k, v in faults.items())
