"""The Python package and its pytest plugin, under the rule of Yama's ptrace_scope=1."""

import sys
from xml.etree import ElementTree

import pytest
from support import (
    BUILD,
    KERNEL,
    PACKAGES,
    ROOT,
    TORCHES,
    UNPIN,
    Program,
    Script,
    assert_error,
    run,
    unpin,
    write_repro,
)


@pytest.fixture(autouse=True)
def package_under_yama(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "plugin/python"))
    monkeypatch.setenv("UNPIN_PROGRAM", str(UNPIN))
    monkeypatch.setenv("LD_LIBRARY_PATH", str(BUILD / "tests"))
    monkeypatch.setenv("LD_PRELOAD", "libyama.so")
    monkeypatch.setenv("YAMA_GRANTS", str(tmp_path))


SUITE = """
    import ctypes, logging, unittest, warnings
    import pytest, unpin

    KEPT, CACHE = [], {}
    class Row: pass
    twins = pytest.mark.parametrize("twin", ["leaking", "fixed"])

    @twins
    @pytest.mark.no_new_tensors
    def test_tensors(twin):
        CACHE.setdefault("warm-up", bytearray(1 << 20))
        KEPT.append(bytearray(1 << 20) if twin == "leaking" else Row())

    @twins
    @unpin.no_new_objects
    def test_objects(twin, monkeypatch, recwarn):
        monkeypatch.setenv("TWIN", twin)
        logging.warning("pytest keeps this")
        warnings.warn("and this")
        assert len(recwarn) > 0
        CACHE[len(CACHE) if twin == "leaking" else 0] = Row()

    @twins
    @pytest.mark.no_new_objects(warmup=2, repeats=2)
    def test_decref(twin):
        row = Row()
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(row))
        if twin == "fixed":
            ctypes.pythonapi.Py_DecRef(ctypes.py_object(row))

    class TestCycles(unittest.TestCase):
        @pytest.mark.no_garbage_cycles
        def test_cycles_leaking(self):
            row = Row()
            row.owner = row

        @unpin.no_garbage_cycles
        @unpin.no_new_objects(repeats=2)
        def test_cycles_fixed(self):
            Row().owner = Row()
"""


def test_each_check_fails_a_leaking_test_and_passes_its_twin(tmp_path):
    suite = write_repro(tmp_path, SUITE, "test_suite.py")
    options = ["-p", "unpin.pytest_plugin", "-n", 2, "--strict-markers", "--junitxml", "out.xml"]
    run(sys.executable, "-m", "pytest", *options, suite, cwd=tmp_path)
    cases = ElementTree.parse(tmp_path / "out.xml").findall(".//testcase")
    failures = {case.get("name"): case[0].text for case in cases if len(case)}
    expected = {
        "test_tensors[leaking]": ["│ .KEPT", "Fix 1 frees 4.0 MiB: test_suite.KEPT[*]", "py:12"],
        "test_objects[leaking]": ["test_suite.CACHE +1 entry a step", "Remove entries"],
        "test_decref[leaking]": ["leaked reference count", "Row", "Py_DECREF"],
        "test_cycles_leaking": ["dead cycle", "✂ .owner", "Row.owner"],
    }
    assert (len(cases), sorted(failures)) == (8, sorted(expected)), failures
    for name, words in expected.items():
        assert "LeakError" in failures[name]
        for each in words:
            assert each in failures[name]


def test_a_check_stops_looking_once_a_repeat_has_left_nothing(tmp_path):
    source = """
        import unpin, unpin._looks
        WAITING, KEPT, STATE = [bytearray(1 << 20) for _ in range(9)], [], {}

        def replaces(): STATE["last"] = [bytearray(1 << 20)]
        def settles(): STATE.setdefault(min(counts["runs"], 2), bytearray(1 << 20))
        def trades(): KEPT.append(bytearray(len(WAITING.pop())))

        def counted(name, function):
            def wrapper(*arguments):
                counts[name] += 1
                return function(*arguments)
            return wrapper
        unpin._looks.spawn = counted("looks", unpin._looks.spawn)

        for check, test in [
            (unpin.no_new_tensors, replaces),
            (unpin.no_new_tensors, settles),
            (unpin.no_new_tensors, trades),
            (unpin.no_new_tensors(repeats=4), replaces),
        ]:
            counts = {"runs": 0, "looks": 0}
            try:
                check(counted("runs", test))()
                print("passed", *counts.values())
            except unpin.LeakError:
                print("failed", *counts.values())
    """
    done = run(sys.executable, write_repro(tmp_path, source))
    expected = ["passed 4 2", "passed 4 3", "failed 4 4", "passed 5 5"]
    assert done.stdout.splitlines() == expected, done.stderr


def test_the_looks_of_a_check_leave_no_trace_in_the_test_or_in_each_other(tmp_path, python):
    source = """
        import os, unpin, unpin._looks
        from unittest import mock

        def has_no_children():
            try: os.wait()
            except ChildProcessError: return
            raise AssertionError

        def looks_of_one_check():
            looks, spawn = bytearray(1), unpin._looks.spawn
            def counted(*arguments):
                looks[0] += 1
                return spawn(*arguments)
            with mock.patch.object(unpin._looks, "spawn", counted):
                unpin.no_new_objects(has_no_children)()
            return looks[0]

        descriptors = os.listdir("/proc/self/fd")
        print(sorted(looks_of_one_check() for _ in range(7))[3])
        print(descriptors == os.listdir("/proc/self/fd"))
    """
    done = run(python, write_repro(tmp_path, source))
    assert done.stdout.split() == ["2", "True"], done.stderr


def test_a_check_of_objects_misses_nothing_without_the_native_search(tmp_path, python):
    source = """
        import ctypes, gc, io, mmap, unpin._looks
        class Row: pass
        TEXT, MAPPING, SHARED = io.StringIO("x" * 99_999), mmap.mmap(-1, 1 << 20, 2), str(id(Row))
        def lose(value): ctypes.pythonapi.Py_IncRef(ctypes.py_object(value))
        def write(): TEXT.seek(0, 2), TEXT.write("x" * 99_999)

        def passes(test):
            looks = unpin._looks.QuickLooks("objects", 3, needs_first_file=False)
            for file in ("1.unpin", "2.unpin"):
                test()
                gc.collect()
                looks.take(file)
            looks.close()
            return looks.have_passed

        for name, test in {
            "instance": lambda: lose(Row()),
            "list": lambda: lose([]),
            "new text": lambda: lose(str(id(Row)) * 3),
            "old text": lambda: lose(SHARED),
            "number": lambda: lose(id(Row) + 0.5),
            "malloc": write,
            "mmap": lambda: MAPPING.write(b"x" * 99_999),
        }.items():
            print(name, passes(test))

        def fills_the_cache_of_names():
            for _ in range(99): getattr(Row, f"name{id(Row)}", None)
        # Now and then two looks differ for no fault of the test, which costs a check one more.
        print(max(passes(fills_the_cache_of_names) for _ in range(9)))
    """
    done = run(python, write_repro(tmp_path, source), cwd=tmp_path)
    passed = [line.split()[-1] for line in done.stdout.splitlines()]
    assert passed == ["False"] * 7 + ["True"], done


def test_what_a_file_has_yet_to_write_is_no_leak(tmp_path, python):
    source = """
        import unpin
        LOG, LINES = open("log", "w", encoding="utf-8"), []
        def logs(): print(id(LOG), "\\xe9" * 9, file=LOG)
        unpin.no_new_objects(repeats=4)(logs)()
        LOG.lines = LINES
        try:
            unpin.no_new_objects(lambda: (logs(), LOG.lines.append(None)))()
        except unpin.LeakError as error:
            print(str(error).count(" LEAK "), "LINES[*]" in str(error))
    """
    done = run(python, write_repro(tmp_path, source), cwd=tmp_path)
    assert done.stdout.split() == ["1", "True"], done.stderr


def test_a_warning_of_the_loader_is_not_taken_for_an_answer(tmp_path):
    source = """
        import unpin
        KEPT = []
        unpin.no_new_tensors(lambda: None)()
        unpin.no_new_tensors(lambda: KEPT.append(bytearray(1 << 20)))()
    """
    done = run(sys.executable, write_repro(tmp_path, source), env={"LD_PRELOAD": "libmissing.so"})
    assert "LeakError" in done.stderr and "__main__.KEPT[*]" in done.stderr


def test_a_check_starts_again_if_its_copy_lacked_a_table(tmp_path):
    source = """
        import ctypes, unpin
        ZEROS, TABLE, KEPT = bytearray(b"\\0") * (300 << 20), set(range(300_000)), []
        slots = ctypes.c_size_t.from_address(id(TABLE) + 32).value + 1
        ctypes.memset(ctypes.c_void_p.from_address(id(TABLE) + 40).value, 0, 16 * slots)
        try:
            unpin.no_new_tensors(lambda: KEPT.append(bytearray(1 << 20)))()
        except unpin.LeakError as error:
            print(len(KEPT), "KEPT[*]" in str(error), flush=True)
    """
    done = run(sys.executable, write_repro(tmp_path, source))
    # The warm-up, the repeat that went on beside the first look, and three more.
    assert done.stdout.split() == ["5", "True"], done.stderr


def test_leaks_prints_in_a_script_and_keeps_nothing(tmp_path, python):
    source = """
        import gc, unpin, weakref
        gc.disable()
        class Node: pass
        node = Node()
        node.me, node.data = node, bytearray(4 << 20)
        alive = weakref.ref(node)
        del node
        unpin.step()
        report = unpin.leaks()
        print(report.has_leak, report.findings[0]["kind"], alive() is not None)
        gc.collect()
        print(unpin.leaks(quiet=True).has_leak)
    """
    done = run(python, write_repro(tmp_path, source))
    assert "Fix 1 frees 4.0 MiB: Node.me" in done.stdout
    assert done.stdout.endswith("True cycle True\nFalse\n")


def test_a_notebook_shows_the_text_and_the_graph(tmp_path):
    with Script(tmp_path, KERNEL, TORCHES["old"]) as script:
        try:
            script.ask("cell('KEPT = [bytearray(2 << 20)]; import unpin; unpin.leaks()')")
            shown = script.ask("shown")
        finally:
            script.ask("manager.shutdown_kernel(now=True)")
    assert "HELD  2.0 MiB on cpu · __main__.KEPT" in shown["text/plain"]
    assert "<svg" in shown["text/html"]
    assert "KEPT" in shown["text/html"].partition("<svg")[2]


def test_a_missing_program_is_named(tmp_path):
    done = run(
        sys.executable, "-c", "import unpin; unpin.leaks()", env={"UNPIN_PROGRAM": "nothing"}
    )
    assert "UnpinError: Cannot find the program nothing" in done.stderr


def test_allow_attach_admits_a_stranger_and_survives_a_report(tmp_path):
    source = "import unpin; print('READY', flush=True); input(); unpin.allow_attach(); "
    source += "unpin.leaks(quiet=True); print(flush=True); input()"
    with Program(sys.executable, "-c", source) as program:
        assert_error(unpin("leaks", "--pid", program.pid), str(program.pid))
        print(file=program.process.stdin, flush=True)
        program.process.stdout.readline()
        assert unpin("leaks", "--pid", program.pid).returncode == 0


def test_the_plugin_starts_under_pytest_6(tmp_path):
    (tmp_path / "settings").mkdir()
    (tmp_path / "settings/pytest.ini").write_text("[pytest]\nunpin_suppressions = accepted.toml\n")
    (tmp_path / "settings/accepted.toml").touch()
    write_repro(tmp_path, "def test_nothing(): pass", "settings/test_nothing.py")
    done = run(PACKAGES, "-m", "pytest", "-p", "unpin.pytest_plugin", "settings", cwd=tmp_path)
    assert (done.returncode, "pytest-6." in done.stdout) == (0, True), done.stdout + done.stderr
