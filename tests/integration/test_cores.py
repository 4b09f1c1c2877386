"""Core files and minidumps give what the live process gave, or say what they lack."""

import json
import os
import random
import re
import shutil
import struct
from pathlib import Path

import pytest
from dumps import gcore, kernel_core, minidump
from support import (
    IN_A_COLLECTION,
    MIB,
    TORCHES,
    TWO_LEAKS,
    UNPIN,
    Script,
    assert_error,
    labels,
    lldb,
    report,
    unpin,
    without_edits,
)

SYSTEM_PYTHON = Path("/usr/bin/python3").resolve()
LOST = "[ctypes.pythonapi.Py_IncRef(ctypes.py_object(big(2))) for _ in range(3)]\n"


@pytest.fixture
def tmp_path(tmp_path):
    """Cores are too large to keep."""
    yield tmp_path
    shutil.rmtree(tmp_path)


@pytest.fixture(scope="module")
def dumped(tmp_path_factory):
    """The live report of one process, and its dumps."""
    folder = tmp_path_factory.mktemp("dumps")
    with Script(folder, TWO_LEAKS + "    import _decimal\n", SYSTEM_PYTHON) as script:
        found = {take.__name__: take(script, folder) for take in (gcore, minidump)}
        yield {**found, "live": script.report(), "script": script}
    shutil.rmtree(folder)


def assert_same(answer, live):
    assert without_edits(answer["findings"]) == without_edits(live["findings"]) != []
    assert answer["warnings"] == live["warnings"] == []
    for field in ("pid", "python", "runtimes"):
        assert answer["process"][field] == live["process"][field]
    assert answer["process"]["objects"] == pytest.approx(live["process"]["objects"], abs=20)


def summary(answer):
    return [(finding["kind"], finding["bytes"] // MIB) for finding in answer["findings"]]


def cut(core, size, folder):
    (folder / "cut").write_bytes(core.read_bytes()[:size])
    return folder / "cut"


def test_the_kernels_core_of_each_interpreter(every_python, tmp_path):
    with Script(tmp_path, TWO_LEAKS, every_python) as script:
        live = script.report()
        assert_same(report("leaks", "--core", kernel_core(script, tmp_path)), live)


@pytest.mark.parametrize("kind", ["gcore", "minidump"])
def test_in_a_shell_and_in_lldb(kind, dumped, tmp_path):
    answer = report("leaks", "--core", dumped[kind])
    assert_same(answer, dumped["live"])
    assert answer["process"]["captured_at"] == int(dumped[kind].stat().st_mtime)
    output = lldb(
        f"target create --core {dumped[kind]} {SYSTEM_PYTHON}",
        f"unpin leaks --json -o {tmp_path}/x.json",
        f"unpin leaks -o {dumped[kind]}",
        "unpin why Session",
        "unpin step",
        folder=tmp_path,
    )
    assert_same(json.loads((tmp_path / "x.json").read_text()), dumped["live"])
    assert "3 instances of Session" in output
    assert "would replace" in output


@pytest.mark.parametrize("take", [gcore, minidump, kernel_core])
def test_leaked_counts_and_what_only_a_thread_holds(take, tmp_path):
    source = """
import threading
inside = threading.Event()
def batches():
    yield big(5)
    inside.set()
    threading.Event().wait()
threading.Thread(target=lambda: sorted(batches()), daemon=True).start()
inside.wait()
"""
    with Script(tmp_path, source + LOST, SYSTEM_PYTHON) as script:
        answer = report("leaks", "--core", take(script, tmp_path))
    assert summary(answer) == [("refcount", 6), ("retained", 5)]
    assert answer["findings"][1]["traces"][0]["start"]["type"] == "native stack"


@pytest.mark.slow
def test_tensors_and_autograd(tmp_path):
    source = """
    import torch
    model, LOSSES = torch.nn.Linear(512, 512), []
    for _ in range(3):
        LOSSES.append(model(torch.ones(1024, 512)).tanh().sum())
    """
    with Script(tmp_path, source, TORCHES["old"]) as script:
        live = script.report()
        assert_same(report("leaks", "--core", gcore(script, tmp_path)), live)
    assert live["findings"][0]["bytes"] >= 12 * MIB


def test_other_verbs_take_a_core(dumped, tmp_path):
    core = ["--core", dumped["gcore"]]
    assert report("why", *core, "Session")["objects"] == 3
    assert report("what-if", *core, "OPEN", "BY_ID")["frees_bytes"] == 3 * MIB
    report("snapshot", *core, "-o", tmp_path / "x.unpin")
    assert_same(report("leaks", tmp_path / "x.unpin"), dumped["live"])


def copy_binaries(script, sysroot):
    for path in set(re.findall(r" (/.*)", Path(f"/proc/{script.pid}/maps").read_text())):
        copy = sysroot / path[1:]
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, copy)


def change_build_id(path):
    data = bytearray(path.read_bytes())
    data[data.index(struct.pack("<II", 20, 3) + b"GNU\0") + 12] ^= 1
    path.write_bytes(data)


@pytest.mark.parametrize("kind", ["gcore", "minidump"])
def test_binaries_from_a_sysroot(kind, dumped, tmp_path):
    arguments = ["leaks", "--core", dumped[kind], "--sysroot", tmp_path]
    if kind == "minidump":  # which holds them all itself
        return assert_same(report(*arguments), dumped["live"])
    assert_error(unpin(*arguments), f"{tmp_path}{SYSTEM_PYTHON}", "not there", "--exe")
    alone = report(*arguments, "--exe", SYSTEM_PYTHON)
    assert "were not found" in alone["warnings"][0]
    assert summary(alone) == summary(dumped["live"])

    copy_binaries(dumped["script"], tmp_path)
    assert_same(report(*arguments), dumped["live"])
    change_build_id(next(tmp_path.rglob("_decimal*.so")))
    assert re.search("another build .*: _decimal", report(*arguments)["warnings"][0])
    change_build_id(other := tmp_path / str(SYSTEM_PYTHON)[1:])
    assert_error(unpin(*arguments), "another build")
    assert_error(unpin("leaks", "--core", dumped[kind], "--exe", other), "not the build")


def test_a_core_of_gcore_that_is_cut_short_has_no_list_of_files(dumped, tmp_path):
    core = cut(dumped["gcore"], -300_000, tmp_path)
    answer = report("leaks", "--core", core)
    assert re.search(r"cut short, at .* it lacks [\d.]+ KiB", answer["warnings"][0])
    assert "leaked reference counts are not reported" in answer["warnings"][-1]
    assert without_edits(answer["findings"]) == without_edits(dumped["live"]["findings"])


@pytest.mark.parametrize("take", [gcore, kernel_core])
def test_no_cut_makes_a_leak_of_what_is_held(take, tmp_path):
    source = "HELD = [[{'data': big()}, [[n] for n in range(20000)]] for _ in range(4)]"
    with Script(tmp_path, source, SYSTEM_PYTHON) as script:
        core = take(script, tmp_path)
    answered = 0
    for size in range(core.stat().st_size - 100_000, 0, -core.stat().st_size // 12):
        os.truncate(core, size)
        done = unpin("leaks", "--core", core, "--check", "--json")
        if done.returncode == 2:
            assert_error(done, "cut short")
            continue
        assert done.returncode == 0, done.stdout
        assert "cut short" in json.loads(done.stdout)["warnings"][0]
        answered += 1
    assert answered >= 6


def test_a_core_from_inside_a_finalizer(tmp_path):
    source = "    gc.collect(); gc.freeze()\n" + TWO_LEAKS + IN_A_COLLECTION
    with Script(tmp_path, source, SYSTEM_PYTHON) as script:
        answer = report("leaks", "--core", gcore(script, tmp_path))
    assert "middle of a garbage collection" in answer["warnings"][0]
    # The collector has moved this cycle to a list of its own, on its stack.
    assert summary(answer)[:2] == [("cycle", 4), ("retained", 3)]
    assert labels(answer["findings"][0]) == ["retry captures retry"]


def test_a_core_from_a_crash_while_the_collector_counts(tmp_path):
    """The backward links then hold counts. The crash is in the tp_traverse of one class."""
    source = """
    class Broken: pass
    broken = Broken()
    def crash():
        ctypes.c_void_p.from_address(id(Broken) + 184).value = 8
        gc.collect()
    import signal
    signal.signal(signal.SIGABRT, lambda *_: crash())
    """
    with Script(tmp_path, TWO_LEAKS + source, SYSTEM_PYTHON) as script:
        answer = report("leaks", "--core", kernel_core(script, tmp_path))
        assert script.process.returncode == -11
    assert "middle of a garbage collection" in answer["warnings"][0]
    assert summary(answer) == [("cycle", 4), ("retained", 3)]


def test_dumps_without_a_heap_are_refused(tmp_path):
    with Script(tmp_path, "", SYSTEM_PYTHON) as script:
        stacks = minidump(script, tmp_path, "stack")
        assert_error(unpin("leaks", "--core", stacks), "--style=full")
        Path(f"/proc/{script.pid}/coredump_filter").write_text("0x10")
        assert_error(unpin("leaks", "--core", kernel_core(script, tmp_path)), "coredump_filter")


def test_what_is_no_core_is_refused(dumped, tmp_path):
    core = dumped["gcore"]
    (tmp_path / "packed").write_bytes(b"\x28\xb5\x2f\xfd" + bytes(99))
    os.mkfifo(tmp_path / "pipe")
    for arguments, words in [
        (["--core", tmp_path / "absent"], "No such file"),
        (["--core", tmp_path / "pipe"], "not a plain file"),
        (["--core", tmp_path / "packed"], "coredumpctl"),
        (["--core", UNPIN], "is a program"),
        (["--core", __file__], "not a core file"),
        (["--core", cut(dumped["minidump"], MIB, tmp_path)], "cut short"),
        ([core], "put --core before it"),
        (["--core", core, "--pid", 1], "Both"),
        (["--core", core, "x.unpin"], "Both"),
        (["--core", core, "-o", core], "would replace"),
        (["--core", core, "--exe", __file__], "not a program"),
        (["--core", core, "--sysroot", core], "not a folder"),
        (["--pid", 1, "--exe", UNPIN], "--core"),
    ]:
        assert_error(unpin("leaks", *arguments), words)


def test_a_damaged_heap_gives_a_report_or_an_error(dumped, tmp_path):
    whole = dumped["gcore"].read_bytes()
    reports = 0
    for seed in range(12):
        chance, data = random.Random(seed), bytearray(whole)
        for _ in range(10_000 if seed % 2 else 100):
            source, place = (chance.randrange(4096, len(data) - 65536) & ~7 for _ in range(2))
            data[place : place + 8] = whole[source : source + 8]
        (tmp_path / "core").write_bytes(data)
        done = unpin("leaks", "--core", tmp_path / "core")
        assert done.returncode in (0, 2), seed
        assert "Please report" not in done.stderr, seed
        reports += done.returncode == 0
    # Damage to the interpreter's own structs is an error, and where those lie varies.
    assert reports >= 3
