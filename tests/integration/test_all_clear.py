"""unpin says "No leak" only when it has ruled one out."""

import pytest
from schemas import assert_described
from support import MIB, PYTHONS, Script, labels, leaks_in, run_repro, unpin, write_repro


def steps_of(source, count=5):
    return f"{source}\n        for number in range(1, {count + 1}):\n            step(number)\n"


def checked_run(folder, source, count=5):
    script = write_repro(folder, steps_of(source, count))
    return unpin("run", "--at", "step", "--check", PYTHONS[0], script)


def assert_undecided(done, reason):
    assert (done.returncode, "No leak" in done.stdout) == (0, False), done.stdout
    assert done.stdout.splitlines()[0].startswith("Undecided.")
    assert reason in done.stdout.splitlines()[0]


def test_a_steady_program_is_cleared_and_its_resident_memory_is_shown(tmp_path):
    done = checked_run(tmp_path, "        def step(number): return bytearray(2 << 20)")
    assert done.returncode == 0
    assert "MiB of RAM" in done.stdout
    assert "No leak in 4 steps" in done.stdout


def test_resident_memory_that_no_finding_explains(tmp_path):
    source = """
        import ctypes
        libc = ctypes.CDLL(None)
        libc.malloc.restype = ctypes.c_void_p
        reserve = libc.malloc(64 << 20)
        def step(number): ctypes.memset(reserve + (number << 22), 1, 4 << 20)
    """
    assert_undecided(checked_run(tmp_path, source), "Resident memory grows by 4.0 MiB a step")
    answer = run_repro(tmp_path, steps_of(source), "--at", "step")
    del answer["printed"]
    assert_described("run", answer)
    resident = [step["resident_bytes"] for step in answer["steps"]]
    assert resident[-1] - resident[0] == pytest.approx(16 * MIB, rel=0.1)
    assert len(answer["doubts"]) == 1


def test_a_run_that_is_too_short(tmp_path):
    assert_undecided(checked_run(tmp_path, "        def step(number): pass", 2), "too short")


def test_python_children_that_were_not_read(tmp_path):
    source = """
    import subprocess
    CHILDREN = [
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        for command in (["cat"], [sys.executable, "-uc", "print(); input()"])
    ]
    CHILDREN[1].stdout.readline()
    """
    with Script(tmp_path, source) as script:
        alone = unpin("leaks", "--check", "--pid", script.pid)
        family = unpin("leaks", "--check", "--children", "--pid", script.pid)
    assert_undecided(alone, "A Python child process was not read")
    assert "No leak found" in family.stdout


@pytest.mark.parametrize(("size", "classes"), [(512 << 10, 8), (60 << 10, 400)])
def test_small_dead_cycles_that_are_large_together(tmp_path, size, classes):
    source = f"""
        import gc
        gc.disable()
        def step(number):
            for index in range({classes} // 4):
                stage = type(f"Stage{{number}}_{{index}}", (), {{}})()
                stage.me, stage.data = stage, bytearray({size})
    """
    done = checked_run(tmp_path, source, 4)
    assert done.returncode == 1
    assert "each under --min-bytes" in done.stdout
    with Script(tmp_path, steps_of(source, 4)) as script:
        assert unpin("leaks", "--check", "--pid", script.pid).returncode == 1


@pytest.mark.parametrize("entry", ["big(2)", "[str(n) * 900 for n in range(1000)]"])
def test_a_container_that_grew_and_then_paused_is_a_suspect(tmp_path, entry):
    source = f"""
        WEIGHTS, SESSIONS = big(64), {{}}
        def step(number):
            if number < 5: SESSIONS[number] = {entry}
    """
    first = run_repro(tmp_path, steps_of(source, 9), "--at", "step")["findings"][0]
    assert (labels(first), first["verdict"]) == (["__main__.SESSIONS[*]"], "suspect")
    assert first["fixes"][0]["sites"][0]["line"] == 4


@pytest.mark.parametrize(("limit", "verdict"), [(20, "suspect"), (10**9, "leak")])
def test_a_size_limit_counts_only_if_it_fits_in_memory(tmp_path, limit, verdict):
    source = f"""
        import collections, functools
        WINDOW = collections.deque(maxlen={limit})
        @functools.lru_cache(maxsize={limit})
        def table(size): return big(2)
        def step(number): WINDOW.append(big(2)), table(number)
    """
    for finding in run_repro(tmp_path, steps_of(source), "--at", "step")["findings"][:2]:
        assert (finding["verdict"], finding["size_limit"]) == (verdict, limit)
        assert finding["bytes_when_full"] == pytest.approx(limit * 2 * MIB, rel=0.01)


def test_growth_of_a_few_bytes_is_not_on_the_first_screen(tmp_path):
    source = """
        LOSSES, NOTES = [], []
        def step(number): LOSSES.append(number / 2), NOTES.append({"step": number})
    """
    done = checked_run(tmp_path, source)
    assert done.returncode == 0
    assert ("LEAK" in done.stdout, "SUSPECT" in done.stdout) == (False, False)
    assert "with slight growth" in done.stdout


def test_a_collector_with_a_threshold_of_zero_is_off(tmp_path, every_python):
    with Script(tmp_path, "gc.enable()", every_python) as script:
        assert script.report()["process"]["collector_enabled"]
        script.ask("gc.set_threshold(0)")
        assert not script.report()["process"]["collector_enabled"]


@pytest.mark.parametrize("container", ["[big(2)]; it.append(it)", "{0: big(2)}; it[1] = it"])
def test_a_container_in_its_own_cycle_is_not_put_down_to_a_library(tmp_path, container):
    with Script(tmp_path, f"it = {container}; del it") as script:
        [leak] = leaks_in(script.report())
    assert "break the cycle" in leak["fixes"][0]["advice"]
