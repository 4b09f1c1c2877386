"""A look of `watch` repeats the last snapshot only if a fresh capture would give the same."""

import json
import os
import re
import subprocess
import textwrap

import pytest
from schemas import assert_described
from support import (
    MATRIX,
    MIB,
    PRELUDE,
    PYTHONS,
    TIMEOUT,
    TORCHES,
    UNPIN,
    Program,
    faulty_reads,
    labels,
    leaks_in,
    lldb,
    wait_until,
)

# A byte on standard input calls the function of that number. Each has run before, so that a call
# touches no new page, which would be a change that is too easy to see.
CALL_ON_REQUEST = """
    REQUEST, wait_for = bytearray(1), sys.stdin.buffer.raw.readinto
    for _ in range(40):
        for action in ACTIONS:
            action()
    os.write(1, b"READY\\n")
    while wait_for(REQUEST):
        ACTIONS[REQUEST[0] - 65]()
        os.write(1, b"\\n")
"""

# Each of these is as small a change as there can be of its kind, and a second call undoes it.
CHANGES = """
    import collections, weakref
    class Holder: pass
    class Other: pass
    class Slotted: __slots__ = ("a", "b")
    def swap(one, other, key, other_key): one[key], other[other_key] = other[other_key], one[key]
    def flip(state=[0]): state[0] ^= 1; return state[0]

    HOLDER, SLOTTED, CAST = Holder(), Slotted(), Holder()
    HOLDER.a, HOLDER.b, SLOTTED.a, SLOTTED.b, CAST.data = big(), None, big(), None, big()
    def attribute(): HOLDER.a, HOLDER.b = HOLDER.b, HOLDER.a
    def slot(): SLOTTED.a, SLOTTED.b = SLOTTED.b, SLOTTED.a
    def its_class(): CAST.__class__ = Other if type(CAST) is Holder else Holder

    SHORT, LONG, TABLE = [big(), None], [None] * 50_000, dict.fromkeys(range(5000))
    LONG[0], TABLE[0], LONG[30_000] = big(), big(), big()
    def item(): SHORT.reverse()
    def far_item(): swap(LONG, LONG, 30_000, 40_000)
    def between_containers(): swap(LONG, TABLE, 0, 4000)
    NAMED, NUMBERED, QUEUE = {"first": big()}, {1000: big()}, collections.deque([big(), None])
    def text_key():
        key, value = NAMED.popitem()
        NAMED[key[::-1]] = value
    def number_key():
        key, value = NUMBERED.popitem()
        NUMBERED[key ^ 1] = value
    def queue(): QUEUE.rotate()

    FIRST, SECOND = big(), None
    def variable():
        global FIRST, SECOND
        FIRST, SECOND = SECOND, FIRST
    def closure(a=big(), b=None):
        def cell():
            nonlocal a, b
            a, b = b, a
        return cell
    cell = closure()
    def waiting(data):
        while True:
            yield
            yield
    WAITING = waiting(big())
    def generator(): next(WAITING)
    def swapping(a, b):
        while True:
            a, b = b, a
            yield
    SWAPPING = swapping(big(), None)
    def its_variable(): next(SWAPPING)

    CYCLE = Holder(); CYCLE.me, CYCLE.data = CYCLE, big(); WEAK = weakref.ref(CYCLE)
    def death():
        global CYCLE
        CYCLE = WEAK() if CYCLE is None else None
    COUNTED = ctypes.py_object(big())
    def count(): (ctypes.pythonapi.Py_IncRef if flip() else ctypes.pythonapi.Py_DecRef)(COUNTED)
    THRESHOLDS = [0, 10**9]
    def collector():
        THRESHOLDS.reverse()
        gc.set_threshold(THRESHOLDS[0])
    gc.set_threshold(0); gc.enable()

    LIBC = ctypes.CDLL(None); LIBC.malloc.restype = ctypes.c_void_p
    def native_block(): LIBC.malloc(24)
    def python_block(): ctypes.pythonapi.PyMem_Malloc(24)
"""

KINDS_OF_CHANGE = (
    "attribute, slot, its_class, item, far_item, between_containers, text_key, number_key, queue, "
    "variable, cell, generator, its_variable, death, count, collector, native_block, python_block"
)

# A server between requests: it replaces small objects by their like, and counts.
CHURN = """
    import time
    class Timer:
        def __init__(self): self.due, self.arguments = time.monotonic(), ([], {"at": time.time()})
    CACHE, TIMERS, TICKS = {"weights": big(2)}, [Timer()], 1000
    def retrying(batch):
        def retry(): return batch, retry
    retrying(big(4))
    def tick():
        global TICKS
        TICKS += 1
        TIMERS[0] = Timer()
    ACTIONS = [tick]
"""


class Acting(Program):
    """A program with ACTIONS."""

    def __init__(self, folder, source, python):
        self.folder, path = folder, folder / "target.py"
        path.write_text(PRELUDE + textwrap.dedent(source) + textwrap.dedent(CALL_ON_REQUEST))
        super().__init__(python, "-W", "ignore", path)

    def act(self, action):
        if action is not None:
            print(chr(65 + action), end="", file=self.process.stdin, flush=True)
            self.process.stdout.readline()
        wait_until(lambda: self.status("State") == "S")

    def watch(self, actions, *options):
        """The report on a baseline, and on one look after each action. None is no action."""
        output = self.folder / "report.json"
        command = [UNPIN, "watch", "-p", self.pid, "--no-children", "--every=0.001", "--all"]
        command += [f"--steps={len(actions)}", "--json", "-o", output, *options]
        with subprocess.Popen(
            list(map(str, command)),
            stdin=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            env={**os.environ, **faulty_reads("turns")},
        ) as watch:
            # The first turn is for the check that the process can be read.
            for action in [None, None, *actions]:
                assert watch.stderr.readline() == "stopped\n"
                self.act(action)
                print(file=watch.stdin, flush=True)
            watch.communicate(timeout=TIMEOUT)
        return assert_described("watch", json.loads(output.read_text()))


def repeats_in(answer):
    return [step.get("unchanged", False) for step in answer["steps"][1:]]


def what_is_held(answer):
    fields = [
        "signature",
        "kind",
        "instances",
        "bytes",
        "objects",
        "native_bytes",
        "lost_references",
    ]
    findings = sorted([finding[field] for field in fields] for finding in answer["findings"])
    return findings, answer["steps"][-1]["devices"]


WITH_THE_GIL = [python for version, python in MATRIX.items() if not version.endswith("t")]


@pytest.mark.parametrize("python", WITH_THE_GIL)
def test_no_kind_of_change_is_taken_for_a_repeat(tmp_path, python):
    names = KINDS_OF_CHANGE.split(", ")
    source = f"{CHANGES}    ACTIONS = [{KINDS_OF_CHANGE}, lambda: None]"
    idle = len(names)
    with Acting(tmp_path, source, python) as program:
        repeats = repeats_in(program.watch([x for at in 2 * [*range(idle)] for x in (at, idle)]))
    assert [name for name, repeat in zip(2 * names, repeats[::2], strict=True) if repeat] == []
    # The kernel may take the room of the copy back at any time, so a few may be captures.
    assert sum(repeats[1::2]) > len(names)


@pytest.mark.parametrize("python", [x for x in WITH_THE_GIL if x.id not in ("3.9", "3.10")])
def test_objects_replaced_by_their_like_give_the_report_of_a_fresh_capture(tmp_path, python):
    with Acting(tmp_path, CHURN, python) as program:
        answer = program.watch([0] * 10)
        fresh = program.watch([None] * 2, "--save", tmp_path / "steps")
    assert sum(repeats_in(answer)) > 5
    assert not any(repeats_in(fresh))
    assert what_is_held(answer) == what_is_held(fresh)
    assert answer["steps"][-1]["objects"] == fresh["steps"][-1]["objects"]
    assert answer["findings"][0]["bytes"] == 4 * MIB


def test_a_leak_between_quiet_looks_is_reported_at_its_steps(tmp_path):
    source = "KEPT = []\nACTIONS = [lambda: KEPT.append(big())]"
    with Acting(tmp_path, source, PYTHONS[0]) as program:
        answer = program.watch([None, 0] * 4)
    assert any(repeats_in(answer))
    sizes = [step["devices"][0]["bytes"] // MIB for step in answer["steps"]]
    assert sizes == [40, 40, 41, 41, 42, 42, 43, 43, 44]
    (leak,) = (each for each in leaks_in(answer) if not each["minor"])
    assert (labels(leak), leak["bytes_per_step"]) == (["__main__.KEPT[*]"], MIB / 2)


def test_a_change_in_a_tensors_native_half_is_no_repeat(tmp_path):
    source = """
        import torch
        WEIGHT, SPARE = torch.ones(4, 1 << 16, requires_grad=True), torch.ones(4, 1 << 16)
        VIEW = torch.ones(4, 1 << 16)
        def gradient(): WEIGHT.grad = SPARE if WEIGHT.grad is None else None
        ACTIONS = [gradient, VIEW.t_]
    """
    with Acting(tmp_path, source, TORCHES["new"]) as program:
        assert repeats_in(program.watch([0, 1])) == [False, False]


def test_lldb_says_that_a_step_was_unchanged(tmp_path):
    with Acting(tmp_path, CHURN, PYTHONS[0]) as program:
        output = lldb(f"unpin watch -p {program.pid} --every 0.01 --steps 4", folder=tmp_path)
    assert re.search(r"\d +6.0 MiB .* unchanged\n", output)
    assert "LEAK  4.0 MiB" in output
