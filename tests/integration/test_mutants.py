"""The mutation operators of scripts/mutants, and the answers that it derives for them."""

import sys
import textwrap

import pytest
from support import ROOT

sys.path.append(str(ROOT / "scripts/lib"))

from mutants.answers import Executed, answer
from mutants.catalogue import SETS, Catalogue, Mutant
from mutants.grade import judge
from mutants.operators import Module

# A mark gives the precaution on its line, the right names, and the mark of the right stores.
SHELF = textwrap.dedent("""\
    import weakref
    from weakref import proxy as weakly

    OWNERS = weakref.WeakKeyDictionary(  # weak-container OWNERS owners
    )

    class Shelf:
        def __init__(self):
            self.items, self.__spare, self.queue = {}, set(), []
            self.last = None

        def put(self, key, item):
            OWNERS[item] = "é"  # owners
            items = self.items
            items[key] = item  # items
            self.__spare.add(item)  # spare
            self.last = item  # last
            item.shelf = weakly(self)  # weak-reference shelf -
            self.loss = item.detach()  # detach loss -

        def never_called(self, item):
            self.items[0] = item  # not run

        def take(self, key):
            self.last = None  # reset last last
            self.queue.clear()  # clear queue queue
            item = self.items.pop(  # pop items items
                key
            )
            spare = self.__spare
            spare.discard(item)  # remove _Shelf__spare,__spare,spare spare
            del (self.loss,  # del
                 item.shelf)
            return item
""")
USER = "def enqueue(shelf, item):\n    shelf.queue.append(item)\n"
MODULE = Module(SHELF)
SITES = {site.precaution: site for site in MODULE.sites()}
MARKS = {n: line.partition("# ")[2] for n, line in enumerate(SHELF.splitlines(), 1)}


class Item:
    def detach(self):
        return None


def after_use(source):
    """What still holds an item that was put on a shelf and taken off again."""
    names, item = {}, Item()
    exec(source, names)
    shelf = names["Shelf"]()
    shelf.put("key", item)
    shelf.queue.append(item)
    stored = {"weak-reference": item.shelf is shelf, "detach": shelf.loss is item}
    assert shelf.take("key") is item
    holds = stored | {
        "weak-container": type(names["OWNERS"]) is dict,
        "reset": shelf.last is item,
        "clear": item in shelf.queue,
        "pop": "key" in shelf.items,
        "remove": item in shelf._Shelf__spare,
        "del": hasattr(shelf, "loss"),
    }
    return [precaution for precaution, held in holds.items() if held]


def test_each_precaution_is_found_once():
    assert len(MODULE.sites()) == len(SITES) == 8
    assert after_use(SHELF) == []


@pytest.mark.parametrize("precaution", SITES)
def test_a_mutant_undoes_one_precaution_and_moves_no_line(precaution):
    site = SITES[precaution]
    mutated = MODULE.mutated(site)
    assert after_use(mutated) == [precaution]
    pairs = enumerate(zip(SHELF.splitlines(), mutated.splitlines(), strict=True), 1)
    changed = [number for number, (old, new) in pairs if old != new]
    assert site.node.lineno == changed[0] and changed[-1] <= site.node.end_lineno


@pytest.mark.parametrize("precaution", sorted(SITES.keys() - {"del"}))
def test_the_answer_names_the_holder_and_the_stores_that_ran(precaution):
    ran = frozenset(number for number, mark in MARKS.items() if mark != "not run")
    package = {"shelf.py": Executed(MODULE, ran), "user.py": Executed(Module(USER), frozenset({2}))}
    line = SITES[precaution].node.lineno
    kind, names, stores = MARKS[line].split()
    lines = {"shelf.py": sorted([line, *(n for n, mark in MARKS.items() if mark == stores)])}
    if stores == "queue":
        lines["user.py"] = [2]
    assert kind == precaution
    assert answer(package, "shelf.py", SITES[precaution]) == (names.split(","), lines)


@pytest.mark.parametrize(
    ("verdict", "labels", "lines", "marks"),
    [
        ("leak", ["Shelf.items[*]"], [40, 17], {"seen", "edge", "line"}),
        ("leak", ["Shelf.old_items[*]"], [18, 40, 15], {"seen"}),
        ("leak", ["Shelf.items[*]", "a", "b", "c"], [15], {"seen", "line"}),
        ("suspect", ["Shelf.items[*]"], [15], set()),
    ],
)
def test_grading(verdict, labels, lines, marks):
    mutant = Mutant("", "", "", "", "shelf.py", 27, 0, "pop", 0, 0, ["items"], {"shelf.py": [15]})
    fix = {
        "edges": [{"label": label} for label in labels],
        "sites": [{"file": "/site-packages/shelf.py", "line": line} for line in lines],
    }
    assert judge(mutant, [{"verdict": verdict, "kind": "retained", "fixes": [fix]}])[0] == marks


@pytest.mark.parametrize("name", SETS)
def test_every_catalogued_mutant_has_a_workload_and_an_answer(name):
    catalogue = Catalogue.load(name)
    for mutant in catalogue.mutants:
        workloads = catalogue.libraries[mutant.library].workloads()
        assert mutant.workload in [workload.stem for workload in workloads]
        assert mutant.names and mutant.line in mutant.lines[mutant.file]
