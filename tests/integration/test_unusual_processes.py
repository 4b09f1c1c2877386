"""Processes that fork, lose their first thread, run greenlets, or are being read already."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support import (
    IN_A_COLLECTION,
    MIB,
    PACKAGES,
    Program,
    Script,
    faulty_reads,
    labels,
    leaks_in,
    lldb,
    report,
    run,
    unpin,
    wait_until,
)

# The children end when their parent does.
FORK = """
    def fork():
        reading, writing = os.pipe()
        if (pid := os.fork()) == 0:
            os.close(writing)
            os.read(reading, 1)
            os._exit(0)
        return pid
"""


def anonymous_share(pids):
    """The family's own memory, in which a page that several share counts once."""
    rollups = [Path(f"/proc/{pid}/smaps_rollup").read_text() for pid in pids]
    return sum(int(text.split("Pss_Anon:")[1].split()[0]) for text in rollups) * 1024


def test_looking_at_a_forked_family_copies_none_of_its_pages(tmp_path):
    source = """
    ROWS = [{"path": f"images/{n:09}.jpg", "label": 1000 + n} for n in range(300_000)]
    WORKERS = [fork(), fork()]
    """
    with Script(tmp_path, FORK + source) as script:
        family = [script.pid, *script.ask("WORKERS")]
        before = anonymous_share(family)
        assert len(script.report("leaks", "--children")["processes"]) == 3
        assert anonymous_share(family) - before < MIB
        assert "Explained" in lldb("unpin leaks", "process detach", pid=family[1], folder=tmp_path)
        assert anonymous_share(family) - before < 2 * MIB
    assert before > 64 * MIB


def test_a_read_that_could_copy_pages_says_so(leaking):
    done = unpin("leaks", "--check", "--pid", leaking.pid, env=faulty_reads("no-file"))
    assert done.returncode == 1
    assert "copies any pages that it shares" in done.stdout


def test_a_child_that_was_forked_during_a_collection(tmp_path, every_python):
    source = FORK + IN_A_COLLECTION + "    CACHE = [big(2), big(2)]; CHILD = fork(); go_on.set()"
    with Script(tmp_path, source, every_python) as script:
        found = report("leaks", "--pid", script.ask("CHILD"))
    assert "will never run again" in found["warnings"][0]
    assert not found["process"]["collector_enabled"]
    assert 4 * MIB in [finding["bytes"] for finding in found["findings"]]


def test_a_forked_child_in_a_collection_of_its_own_is_waited_for(tmp_path):
    source = """
    import time
    inside, is_inside = os.pipe()
    class Slow:
        def __del__(self):
            os.write(is_inside, b"x")
            time.sleep(2)
    reading, writing = os.pipe()
    if (CHILD := os.fork()) == 0:
        os.close(writing)
        slow = Slow(); slow.me = slow; del slow
        gc.enable()
        gc.collect()
        os.read(reading, 1)
        os._exit(0)
    os.read(inside, 1)
    """
    with Script(tmp_path, source) as script:
        found = report("leaks", "--pid", script.ask("CHILD"))
    assert (found["warnings"], found["process"]["collector_enabled"]) == ([], True)


def test_a_process_whose_first_thread_has_ended(tmp_path):
    source = """
    import threading
    CACHE = [big(2) for _ in range(4)]
    def wait():
        print("READY", flush=True)
        sys.stdin.read()
    threading.Thread(target=wait).start()
    ctypes.CDLL(None).pthread_exit(None)
    """
    with Script(tmp_path, source) as script:
        wait_until(lambda: script.status("State") == "Z")
        found = script.report()
    assert (found["findings"][0]["bytes"], leaks_in(found)) == (8 * MIB, [])


HOST = """
#include <Python.h>
int main(int argc, char** argv) {
  Py_Initialize();
  // Naming PyType_Type makes the linker copy it out of libpython.
  if (!PyType_CheckExact((PyObject*)Py_TYPE(PyTuple_New(0)))) return 1;
  return PyRun_SimpleString(argv[1]);
}
"""


def test_python_embedded_with_copy_relocations(tmp_path):
    (tmp_path / "host.c").write_text(HOST)
    flags = run("/usr/bin/python3-config", "--includes", "--ldflags", "--embed").stdout.split()
    assert run("gcc", tmp_path / "host.c", "-o", tmp_path / "host", *flags).returncode == 0
    assert "R_X86_64_COPY" in run("readelf", "-rW", tmp_path / "host").stdout
    source = (
        "import ctypes, os; ctypes.CDLL(None).prctl(0x59616D61, os.getppid(), 0, 0, 0)\n"
        "CACHE = [bytearray(2 << 20) for _ in range(4)]; print('READY', flush=True); input()"
    )
    with Program("env", "PYTHONHOME=/usr", tmp_path / "host", source) as program:
        first = program.report()["findings"][0]
    assert (first["bytes"], labels(first)[0].removesuffix("[*]")) == (8 * MIB, "__main__.CACHE")


SUSPENDED = {
    "greenlet": """
    import greenlet
    def wait(): greenlet.getcurrent().parent.switch()
    WORKERS = [greenlet.greenlet(serve) for _ in range(4)]
    for worker in WORKERS: worker.switch()
    del worker
    """,
    "gevent": """
    import gevent
    def wait(): gevent.sleep(1000)
    WORKERS = [gevent.spawn(serve) for _ in range(4)]
    gevent.sleep(0)
    """,
}


@pytest.mark.parametrize("library", SUSPENDED)
def test_the_locals_of_suspended_greenlets(tmp_path, library):
    serve = """
    import numpy
    def serve():
        batch = numpy.ones(1 << 19)
        wait()
        return batch
    """
    with Script(tmp_path, serve + SUSPENDED[library], PACKAGES) as script:
        found = script.report()
        assert script.report("what-if", "serve() local batch")["frees_bytes"] == 16 * MIB
    [finding] = [each for each in found["findings"] if each["bytes"]]
    assert (finding["kind"], finding["bytes"]) == ("retained", 16 * MIB)
    assert finding["traces"][0]["path"][-1]["edge"] == "local batch"


def test_several_unpins_take_turns(tmp_path):
    with (
        Script(tmp_path, "BALLAST = [[n] for n in range(100_000)]") as script,
        ThreadPoolExecutor(4) as pool,
    ):
        runs = list(pool.map(lambda _: unpin("leaks", "--pid", script.pid), range(12)))
    assert [(done.returncode, done.stderr) for done in runs] == [(0, "")] * 12
