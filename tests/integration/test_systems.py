"""Other systems' interpreters and C libraries give the same answers."""

import json
import os

import pytest
from support import MIB, PYTHONS, UNPIN, Script, labels, run, setting, write_repro
from test_allocators import BLOCKS, bytes_by_kind
from test_pythons import SHAPES, assert_culprits

SYSTEMS = dict(line.split(" ", 1) for line in setting("UNPIN_SYSTEMS").splitlines())


@pytest.fixture(params=SYSTEMS)
def system(request):
    return SYSTEMS[request.param]


def test_the_same_leaks_get_the_same_edges_and_lines(system, tmp_path):
    with Script(tmp_path, SHAPES, system) as script:
        assert assert_culprits(script)["warnings"] == []


def test_frozen_garbage_is_found(system, tmp_path):
    source = "cycle = [big(2)]; cycle.append(cycle); gc.freeze(); del cycle"
    with Script(tmp_path, source, system) as script:
        assert bytes_by_kind(script.report()) == {"uncollectable": 2}


IN_THREAD = """
    done = threading.Event()
    def then_wait(): work(), done.set(), threading.Event().wait()
    threading.Thread(target=then_wait, daemon=True).start() if {} else (work(), done.set())
    done.wait()
"""


@pytest.mark.parametrize("in_thread", [False, True])
def test_blocks_of_every_kind_hold_what_they_point_at(system, in_thread, tmp_path):
    source = f"""{BLOCKS}
    HOLDERS = []
    def work():
        for size in (48, 4096, 1 << 19):
            HOLDERS.append(ctypes.c_void_p(own(malloc(size), size, 2)))
    """
    with Script(tmp_path, source + IN_THREAD.format(in_thread), system) as script:
        found = script.report()
    assert [(f["kind"], f["bytes"] // MIB) for f in found["findings"]] == [("retained", 6)]
    assert (found["findings"][0]["fixes"][0]["frees_bytes"], found["warnings"]) == (6 * MIB, [])


@pytest.mark.parametrize("in_thread", [False, True])
def test_a_block_in_a_threads_cache_holds_nothing(system, in_thread, tmp_path):
    source = f"""{BLOCKS}
    DANGLING = (ctypes.c_void_p * 5)()
    def work():
        DANGLING[:] = [own(malloc(904), 904) for _ in range(5)]
        for block in DANGLING: free(block)
    """
    with Script(tmp_path, source + IN_THREAD.format(in_thread), system) as script:
        assert bytes_by_kind(script.report()) == {"refcount": 5}


def test_no_mapping_hides_a_leaked_count(system, tmp_path):
    # Small mappings fill every gap, such as that between an old loader's segments.
    source = """
    def leak(): ctypes.pythonapi.Py_IncRef(ctypes.py_object(bytes(range(256)) * 1024))
    for _ in range(40): leak()
    """
    with Script(tmp_path, source, system, env={"PYTHONMALLOC": "malloc"}) as script:
        (lost,) = script.report()["findings"]
        lines = {line["id"]: line["bytes"] for line in script.report("memory")["lines"]}
    assert (lost["kind"], lost["instances"]) == ("refcount", 40)
    assert lines["malloc/leaked"] < MIB / 4


def test_thread_caches_that_cannot_be_found_are_warned_of(tmp_path):
    env = {"GLIBC_TUNABLES": "glibc.malloc.tcache_count=0"}
    with Script(tmp_path, "", SYSTEMS["debian-13"], env=env) as script:
        assert "layout that unpin does not know" in script.report()["warnings"][0]


SANDBOXED = f"""
    import mmap, os, subprocess, sys
    RESERVED, KEPT = mmap.mmap(-1, 4 << 30, flags=mmap.MAP_PRIVATE), []
    RESERVED[0] = 1
    def step(): KEPT.append(bytes(range(256)) * 8192)
    for _ in range(5): step()
    if sys.argv[1:]: subprocess.run([{str(UNPIN)!r}, sys.argv[1], "--json", "-p", str(os.getpid())])
"""


@pytest.mark.slow
def test_under_gvisor(tmp_path):
    source = write_repro(tmp_path, SANDBOXED).read_text()
    sandbox = [setting("UNPIN_GVISOR"), "--root", tmp_path / "state", "--network=none"]
    sandbox += ["--ignore-cgroups", *(["--rootless"] if os.geteuid() else []), "do"]

    def inside(*command):
        return json.loads(run(*sandbox, *command).stdout)

    attached, memory = (inside(PYTHONS[0], "-c", source, verb) for verb in ("leaks", "memory"))
    program = 'printf %s "$1" >/tmp/job.py; exec "$2" run --at step --json -- "$3" /tmp/job.py'
    stepped = inside("sh", "-c", program, "sh", source, UNPIN, PYTHONS[0])
    for answer in (attached, stepped):
        assert labels(answer["findings"][0]) == ["__main__.KEPT[*]"]
        assert "gVisor" in answer["warnings"][0]
    assert stepped["findings"][0]["bytes_per_step"] == pytest.approx(2 * MIB, rel=0.01)
    assert memory["unexplained_bytes"] < memory["resident_bytes"] / 10 < 20 * MIB
