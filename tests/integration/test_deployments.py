"""Processes as they are in production and in notebooks."""

import os
import shutil
import signal
from pathlib import Path

import pytest
from dumps import gcore
from support import (
    KERNEL,
    MALLOCS,
    MIB,
    PYTHONS,
    ROOT,
    TORCHES,
    TWO_LEAKS,
    UNPIN,
    Script,
    labels,
    leaks_in,
    report,
    run,
    started_with,
    unshare,
    wait_until,
)

EXPECTED = [("cycle", 4, ["retry captures retry"]), ("retained", 3, ["__main__.BY_ID[*]"])]

# Only the library's file has the name of the variable that holds this buffer.
IN_A_VARIABLE = """
    def keep(library):
        payload = big(2)
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(payload))
        ctypes.CDLL(library).keep(ctypes.py_object(payload))
"""


def summary(answer):
    return [(f["kind"], f["bytes"] // MIB, sorted(labels(f))[:1]) for f in answer["findings"]]


def library(path, variable):
    source = path.with_suffix(".c")
    source.write_text(f"static void* {variable}; void keep(void* it) {{ {variable} = it; }}")
    assert run("gcc", "-shared", "-fPIC", source, "-o", path).returncode == 0
    return path


def test_a_process_in_its_own_mount_and_pid_namespaces(tmp_path):
    (tmp_path / "opt").mkdir()
    library(tmp_path / "opt/libkeep.so", "of_the_host_and_longer")
    of_the_image = library(tmp_path / "libkeep.so", "of_the_image")
    source = f"""
    assert os.system("mount -t tmpfs tmpfs '{tmp_path}/opt'") == 0
    assert os.system("cp '{of_the_image}' '{tmp_path}/opt'") == 0
    keep("{tmp_path}/opt/libkeep.so")
    """
    contained = started_with(tmp_path, *unshare("--mount", "--pid", "--kill-child"), PYTHONS[0])
    with Script(tmp_path, TWO_LEAKS + IN_A_VARIABLE + source, contained) as script:
        assert script.ask("os.getpid()") == 1
        script.pid = int(script.ask("os.readlink('/proc/self')"))
        live = script.report()
        # Without these capabilities, the file is reached through the process's root.
        if os.geteuid() == 0:
            plain = ["setpriv", "--bounding-set=-sys_admin,-checkpoint_restore"]
            assert "of_the_image" in run(*plain, UNPIN, "leaks", "--pid", script.pid).stdout
        core = gcore(script, tmp_path)
        dumped = report("leaks", "--core", core, "--sysroot", f"/proc/{script.pid}/root")
        assert "libkeep.so" in report("leaks", "--core", core)["warnings"][0]
        core.unlink()
    expected = [*EXPECTED, ("retained", 2, ["of_the_image in libkeep.so[<native>]"])]
    assert (summary(live), live["warnings"]) == (expected, [])
    assert (summary(dumped), dumped["warnings"]) == (expected, [])


@pytest.mark.parametrize("fate", ["replaced", "deleted"])
def test_an_interpreter_and_a_library_that_changed_on_disk(fate, tmp_path):
    python = shutil.copy("/usr/bin/python3", tmp_path / "python")
    loaded = library(tmp_path / "libkeep.so", "before")
    with Script(tmp_path, f"{TWO_LEAKS}{IN_A_VARIABLE}    keep('{loaded}')", python) as script:
        for path in (python, loaded):
            path.unlink()
            if fate == "replaced":
                library(path, "after")
        found = script.report()
    *ours, (kind, size, (label,)) = summary(found)
    assert (ours, kind, size, found["warnings"]) == (EXPECTED, "retained", 2, [])
    # Only root can open a deleted file again.
    assert label.startswith("before in libkeep.so" if os.geteuid() == 0 else "libkeep.so")


@pytest.mark.parametrize("objects_from", ["pymalloc", "malloc"])
@pytest.mark.parametrize("malloc", ["libc.so.6", *MALLOCS])
def test_other_allocators(malloc, objects_from, tmp_path):
    source = """
    import io
    STREAM = io.BytesIO(bytes(big(2)))  # held where no Python field shows it
    for _ in range(200): [{"freed": big()} for _ in range(3)]
    """
    settings = [f"LD_PRELOAD={malloc}", f"PYTHONMALLOC={objects_from}"]
    python = started_with(tmp_path, "env", *settings, "/usr/bin/python3")
    with Script(tmp_path, TWO_LEAKS + source, python) as script:
        assert malloc in Path(f"/proc/{script.pid}/maps").read_text()
        found = script.report()
    assert summary(found)[:2] == EXPECTED
    assert [row[:2] for row in summary(found)[2:]] == [("retained", 2)]
    assert found["devices"][0]["bytes"] // MIB == 9
    assert found["warnings"] == []


def test_200_threads_that_come_and_go(tmp_path):
    source = """
    import random, threading, time
    ENDED = []
    def relay():
        batch = bytearray(1 << 16)
        time.sleep(random.random() / 4)
        ENDED.append(None)
        threading.Thread(target=relay, daemon=True).start()
    for _ in range(200):
        threading.Thread(target=relay, daemon=True).start()
    """
    with Script(tmp_path, TWO_LEAKS + source) as script:
        for _ in range(5):
            script.ask("ENDED.clear()")
            wait_until(lambda: script.ask("len(ENDED)") > 20)
            found = script.report("leaks", "--min-bytes", "64K")
            assert [labels(finding) for finding in leaks_in(found)] == [["retry captures retry"]]
            assert int(script.status("Threads")) > 150
        assert script.status("TracerPid") == "0"


def test_forked_dataloader_workers(tmp_path):
    source = """
    import torch
    class Samples(torch.utils.data.Dataset):
        def __init__(self):
            self.seen = []
        def __len__(self):
            return 100
        def __getitem__(self, index):
            ctypes.CDLL(None).prctl(0x59616D61, TESTS, 0, 0, 0)
            self.seen.append(torch.ones(1 << 18))
            return index, os.getpid()
    TESTS, WEIGHTS = os.getppid(), torch.ones(1 << 19)
    BATCHES = iter(torch.utils.data.DataLoader(
        Samples(), batch_size=4, num_workers=2, multiprocessing_context="fork"))
    WORKERS = [next(BATCHES)[1][0].item() for _ in range(2)]
    """
    with Script(tmp_path, source, TORCHES["old"]) as script:
        worker = script.ask("WORKERS")[1]
        in_worker, in_parent = report("leaks", "--pid", worker), script.report()
        assert script.ask("sum(len(indices) for indices, _ in BATCHES)") == 92
    assert leaks_in(in_worker) == leaks_in(in_parent) == []
    first = in_worker["findings"][0]
    assert (first["verdict"], labels(first)) == ("suspect", ["Samples.seen[*]"])
    assert first["bytes"] >= 4 * MIB
    assert [labels(finding) for finding in in_parent["findings"]] == [["__main__.WEIGHTS"]]


NOTEBOOK = """
    cell("import torch, weakref\\ndef check(batch): raise ValueError")
    cell("torch.ones(2 << 20)")
    cell("_")
    cell("WATCHED = weakref.ref(_)")
    assert cell("check(_)") == "error"
"""


def test_an_ipython_kernel_and_the_advice_for_it(tmp_path):
    # With no program to measure with, it still releases.
    package = {"PYTHONPATH": str(ROOT / "plugin/python"), "UNPIN_PROGRAM": "nothing"}
    with Script(tmp_path, KERNEL + NOTEBOOK, TORCHES["old"], env=package) as script:
        kernel = script.ask("manager.provisioner.pid")
        try:
            (finding,) = report("leaks", "--pid", kernel)["findings"]
            assert script.ask("cell('import unpin; unpin.release()')") == "ok"
            assert script.ask("cell('assert WATCHED() is None')") == "ok"
        finally:
            os.kill(kernel, signal.SIGKILL)
    fix = finding["fixes"][0]
    assert (finding["bytes"], fix["frees_bytes"]) == (8 * MIB, 8 * MIB)
    assert {"__main__._oh[*]", "__main__._", "__main__.__", "sys.last_traceback"} < set(
        labels(finding)
    )
    assert all(each in fix["advice"] for each in ("In[6] failed", "Out[3], Out[4]", "release()"))
