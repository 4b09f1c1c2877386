"""`unpin run --prove` really cuts each kind of edge, as the program's weak references show."""

import pytest
from support import LEAKS, MIB, PYTHONS, TORCHES, run_repro, unpin, write_repro

PROGRAM = """
    import functools, gc, threading, weakref
    gc.disable()
    ALIVE = weakref.WeakSet()
    class Data:
        def __init__(self):
            self.payload = big(2)
            ALIVE.add(self)
    class Box: pass
    {}
    def main():
        kept = []
        for _ in range(3):
            step(kept)
        print(len(ALIVE))
    main()
"""

LEAKS_BY_EDGE = {
    "main() local kept[*]": "def step(kept): kept.append(Data())",
    "__main__.MODES[<key>]": "MODES = {}\n    def step(_): MODES[Data()] = 1",
    "lru_cache(size)[<key>]": """@functools.lru_cache
    def size(data): return 1
    def step(_): size(Data())""",
    "Slotted.me": """class Slotted: __slots__ = ("me", "data")
    def step(_):
        box = Slotted()
        box.me, box.data = box, Data()""",
    "retry captures retry": """def step(_):
        data = Data()
        def retry(): return retry, data""",
    "stream() local data": """STREAMS = []
    def stream():
        data = Data()
        yield
    def step(_):
        STREAMS.append(stream())
        next(STREAMS[-1])""",
    "step() local error": """def step(_):
        data = Data()
        try: raise ValueError
        except ValueError as caught: error = caught""",
    "__main__.A[*] and __main__.B[*]": """A, B = [], set()
    def step(_):
        A.append(Data())
        B.add(A[-1])
        A[-1].me = A[-1]""",
}


@pytest.mark.parametrize("edge", LEAKS_BY_EDGE)
def test_frees_what_it_predicted(tmp_path, python, edge):
    source = PROGRAM.format(LEAKS_BY_EDGE[edge])
    answer = run_repro(tmp_path, source, "--at", "step", "--steps", 2, "--prove", python=python)
    [proof] = answer["proofs"]
    assert sorted(proof["label"].split(" and ")) == edge.split(" and ")
    assert (proof["predicted_bytes"], proof["freed_bytes"]) == (6 * MIB, 6 * MIB)
    assert (proof["proved"], proof["collected"]) == (True, " and " in edge)
    assert answer["findings"][0]["confidence"] == "proven"
    assert answer["printed"] == "0\n"


def test_without_steps_it_cuts_as_the_program_ends(tmp_path):
    source = PROGRAM.format(
        "KEPT = []\n    def step(kept): KEPT.append(Data()), kept.append(big())"
    )
    answer = run_repro(tmp_path, source, "--at", "step", "--prove")
    assert answer["printed"] == "3\n"
    assert [proof["freed_bytes"] for proof in answer["proofs"]] == [6 * MIB, None]
    assert "--steps 2" in answer["proofs"][1]["obstacle"]


def test_says_what_python_cannot_cut(tmp_path):
    leak = "import ctypes\n    def step(_): ctypes.pythonapi.Py_IncRef(ctypes.py_object(Data()))"
    answer = run_repro(tmp_path, PROGRAM.format(leak), "--at", "step", "--steps", 2, "--prove")
    [proof] = answer["proofs"]
    assert (proof["proved"], proof["freed_bytes"], answer["printed"]) == (False, None, "3\n")
    assert "no edge that Python could cut" in proof["obstacle"]


def test_an_error_that_follows_a_cut_is_put_down_to_unpin(tmp_path):
    source = """
        def step(): return bytearray(2 << 20)
        total = bytearray()
        for _ in range(9):
            total = total + step()
            len(total)
    """
    script = write_repro(tmp_path, source)
    done = unpin("run", "--at", "step", "--steps", 2, "--prove", PYTHONS[0], script)
    assert done.returncode == 0
    assert "Traceback" not in done.stderr
    assert "because --prove cut" in done.stderr


@pytest.mark.slow
def test_a_cycle_in_autograd_by_the_cases_own_oracle():
    case = LEAKS / "double_backward_cycle.py"
    done = unpin("run", "--at", "step", "--steps", 3, "--prove", TORCHES["old"], case, "--measure")
    assert done.returncode == 0
    for words in ("pinned=0 ", "+12.0 MiB a step", "predicted 48.0 MiB, freed 48.0 MiB"):
        assert words in done.stdout
