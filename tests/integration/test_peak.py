"""`--peak` on plain buffers: the timeline, what is needless, and where the report is shown."""

import json
import signal
import subprocess

import pytest
from patches import changed_lines, git_apply
from peaks import UNREAD, line_with, mebibytes, peak_of, savings, shares, write_job
from readers import offline_browser
from schemas import assert_described
from support import (
    MALLOCS,
    MATRIX,
    PACKAGES,
    PYTHONS,
    ROOT,
    UNPIN,
    assert_error,
    lldb,
    report,
    unpin,
    wait_until,
)


@pytest.fixture(params=[python for version, python in MATRIX.items() if not version.endswith("t")])
def python_with_gil(request):
    """A free-threaded build takes a bytearray from an allocator of its own."""
    return request.param


def assert_edit_saves_what_it_says(folder, peak, python=PYTHONS[0]):
    best = peak["fixes"][0]
    git_apply(folder, best["change"]["diff"])
    saved = peak["bytes"] - peak_of(folder, None, python=python)["bytes"]
    assert mebibytes(saved) == mebibytes(best["lowers_peak_bytes"])
    return changed_lines(best["change"]["diff"])


def test_the_peak_its_holders_and_its_fix(tmp_path, python_with_gil):
    peak = peak_of(tmp_path, UNREAD, python=python_with_gil)
    assert (peak["device"], mebibytes(peak["bytes"])) == ("cpu", 64)
    assert [frame["function"] for frame in peak["stack"]] == ["big", "work", "<module>"]
    assert peak["stack"][1]["line"] == line_with(tmp_path, "# peak")
    assert shares(peak["holders"]) == {
        "work() local raw": 24,
        "work() local first": 20,
        "the block being allocated": 20,
    }
    assert sum(holder["bytes"] for holder in peak["holders"]) == peak["bytes"]
    assert savings(peak) == {"work() local raw": 24}
    assert assert_edit_saves_what_it_says(tmp_path, peak, python_with_gil) == ["del raw"]


def test_native_blocks_have_their_lines(tmp_path, every_python):
    source = """
        import ctypes
        libc = ctypes.CDLL(None)
        libc.malloc.restype = ctypes.c_void_p
        def work():
            block = libc.malloc(32 << 20)
            libc.free(ctypes.c_void_p(block))
        for _ in range(100):
            work()
    """
    peak = peak_of(tmp_path, source, python=every_python)
    assert mebibytes(peak["requested_bytes"]) == 32
    assert peak["stack"][0]["line"] == line_with(tmp_path, "block = ")


SHAPES = {
    "the last round's value, at the top of a script": (
        """
        total = 0
        for _ in range(4):
            batch = big(16)
            total += len(batch)
        """,
        {"__main__.batch": 16},
        ["del batch"],
    ),
    "the last round's value, when the last of all is needed": (
        """
        def work():
            for _ in range(4):
                batch = big(16)
            return batch
        work()
        """,
        {"work() local batch": 16},
        ["batch = None"],
    ),
    "a peak that happens once": (
        """
        def load():
            raw = big(32)
            half = bytes(memoryview(raw)[: 16 << 20])
            return half, big(24)
        kept = load()
        """,
        {"load() local raw": 24},
        ["del raw"],
    ),
    "sizes that vary": (
        """
        def work(size):
            raw = big(size)
            len(raw)
            return len(big(2 * size))
        for size in (8, 12, 6, 13, 9):
            work(size)
        """,
        {"work() local raw": 13},
        ["del raw"],
    ),
    "two names for one buffer": (
        """
        def work():
            raw = big(16)
            alias = raw
            len(alias)
            return len(big(24))
        work(), work()
        """,
        {"work() local raw and work() local alias": 16},
        ["del raw", "del alias"],
    ),
    "a generator's value, and its consumer's": (
        """
        def chunks():
            for _ in range(5):
                chunk = big(24)
                yield chunk
        for each in chunks():
            len(each)
        """,
        {"__main__.each and chunks() local chunk": 24},
        ["del chunk", "each = None"],
    ),
    "a loop whose test allocates": (
        """
        def work(sizes):
            while chunk := big(sizes.pop()):
                len(chunk)
        work([0, 24, 24, 24, 24])
        """,
        {"work() local chunk": 24},
        ["chunk = None"],
    ),
    "a round that is cut short": (
        """
        for number in range(6):
            batch = big(24)
            if number % 2:
                continue
            len(batch)
        """,
        {"__main__.batch": 24},
        ["batch = None"],
    ),
    "every call of a recursion": (
        """
        def descend(depth):
            raw = big(16)
            size = len(raw)
            return size + descend(depth - 1) if depth else size
        for _ in range(3):
            descend(3)
        """,
        {"descend() local raw": 48},
        ["del raw"],
    ),
    "a block that grows by realloc": (
        """
        def work():
            raw = big(16)
            out = bytearray(len(raw) >> 8)
            for _ in range(9000):
                out += b"x" * 5000
        for _ in range(3):
            work()
        """,
        {"work() local raw": 16},
        ["del raw"],
    ),
    "a branch that would read it is not taken": (
        """
        def work(flag):
            raw = big(16)
            if flag:
                return len(raw)
            return len(big(24))
        work(False), work(False)
        """,
        {"work() local raw": 16},
        ["raw = None"],
    ),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_what_is_not_read_again(tmp_path, shape):
    source, expected, edit = SHAPES[shape]
    peak = peak_of(tmp_path, source)
    assert savings(peak) == expected
    assert assert_edit_saves_what_it_says(tmp_path, peak) == edit


def test_a_failed_attempts_frames(tmp_path, python_with_gil):
    source = """
        def attempt(size):
            scratch = big(size)
            if size > 20:
                raise MemoryError
            return len(scratch) + len(big(size))

        def work():
            try:
                return attempt(32)
            except MemoryError as failure:
                return attempt(20)

        work(), work()
    """
    peak = peak_of(tmp_path, source, python=python_with_gil)
    assert savings(peak) == {"the traceback of the MemoryError that work() is handling": 32}
    edit = assert_edit_saves_what_it_says(tmp_path, peak, python_with_gil)
    assert edit == ["import traceback", "traceback.clear_frames(failure.__traceback__)"]


def test_what_may_be_read_again_is_needed(tmp_path, python_with_gil):
    source = """
        shared = big(8)

        def later():
            return len(shared)

        def work(rounds):
            handled, captured, looped, passed = big(8), big(8), big(8), big(8)
            peek = lambda: captured
            try:
                for _ in range(rounds):
                    len(looped)
                    max(passed,
                        big(16))
            except ValueError:
                return handled
            return peek

        work(3)
        later()
    """
    peak = peak_of(tmp_path, source, python=python_with_gil)
    assert (mebibytes(peak["bytes"]), peak["fixes"], peak["no_savings"]) == (56, [], [])


def test_a_fix_that_only_moves_the_peak_saves_nothing(tmp_path):
    source = """
        def work():
            parts = [big(8) for _ in range(4)]
            whole = bytearray().join(parts)  # joined
            return len(whole) + len(bytearray(256 << 10))
        for _ in range(3):
            work()
    """
    peak = peak_of(tmp_path, source)
    assert (peak["fixes"], savings(peak, "no_savings")) == ([], {"work() local parts": 0})
    assert peak["no_savings"][0]["next_peak"]["line"] == line_with(tmp_path, "# joined")
    done = unpin("run", "--peak", "--", PYTHONS[0], "repro.py", cwd=tmp_path)
    assert "Nothing needless" in done.stdout
    assert "work() local parts: It frees 32.0 MiB, but the peak is then at repro.py" in done.stdout


def test_an_unread_attribute_is_a_guess_until_it_is_tried(tmp_path):
    source = """
        class Table:
            def __init__(self):
                self.raw = big(24)
                self.rows = len(self.raw)

        def work(table):
            return table.rows + len(big(32))

        table = Table()
        for _ in range(3):
            work(table)
    """
    (fix,) = peak_of(tmp_path, source)["fixes"]
    assert (fix["edges"], fix["guess"], fix["edits"]) == ([{"label": "Table.raw"}], True, [])
    (fix,) = peak_of(tmp_path, None, "--write", verb="fix")["fixes"]
    assert mebibytes(fix["measured_bytes"]) == mebibytes(fix["lowers_peak_bytes"]) == 24
    assert "self.raw = None\n" in (tmp_path / "repro.py").read_text()


def test_an_edit_that_breaks_the_program_is_not_offered(tmp_path):
    source = UNREAD.replace("return size +", "return len(locals()['raw']) +")
    assert peak_of(tmp_path, source)["fixes"][0]["edits"] == []
    fix = peak_of(tmp_path, None, "--write", verb="fix")["fixes"][0]
    assert (fix["edits"], "KeyError" in fix["why_no_edits"]) == ([], True)
    assert "del raw" not in (tmp_path / "repro.py").read_text()


UNSAFE = {
    "an address": "raw = numpy.ones(4 << 20); pointer = raw.ctypes.data",
    "a write to the base": "raw = numpy.ones(4 << 20)\n    kept = raw[:8]\n    raw += 1",
    "a finalizer": "raw = [big(32), tempfile.TemporaryDirectory()]",
    "a weak reference": "raw = Owner(); kept = weakref.proxy(raw)",
}


@pytest.mark.parametrize("risk", UNSAFE)
def test_a_risky_change_has_advice_and_no_edit(tmp_path, risk):
    source = f"""
import numpy, tempfile, weakref
class Owner:
    def __init__(self):
        self.data = big(32)
    def size(self):
        return len(self.data)
def work(kept=None):
    {UNSAFE[risk]}
    return len(big(48)), kept
work(), work()
"""
    (fix,) = peak_of(tmp_path, source, python=PACKAGES)["fixes"]
    assert (mebibytes(fix["lowers_peak_bytes"]), fix["edits"]) == (32, [])


def test_two_results_of_one_call_each_save_their_own(tmp_path):
    source = """
        def work():
            for _ in range(5):
                inputs, labels = big(20), big(20)
                len(inputs), len(labels)
        work()
    """
    assert savings(peak_of(tmp_path, source)) == {
        "work() local inputs": 20,
        "work() local labels": 20,
    }


def test_fix_prints_a_diff_that_git_takes(tmp_path):
    path = write_job(tmp_path, UNREAD)
    done = unpin("fix", "--peak", "--", PYTHONS[0], "repro.py", cwd=tmp_path)
    assert "Tried: The peak falls by 24.0 MiB; the program ended with status 0." in done.stdout
    git_apply(tmp_path, done.stdout)
    assert "    del raw\n" in path.read_text()


def test_numpys_views_and_converted_copies(tmp_path):
    source = """
        import numpy

        def work():
            table = numpy.ones((4096, 1024))
            row = table[0]
            wide = numpy.ones((1024, 2048))
            narrow = wide.astype("float32")
            return numpy.ones((4096, 2048)).sum() + row.sum() + narrow.sum()

        work(), work()
    """
    peak = peak_of(tmp_path, source, python=PACKAGES)
    assert savings(peak) == {"work() local row and work() local table": 32, "work() local wide": 16}
    assert [fix["reasons"] for fix in peak["fixes"]] == [["viewed_base", "unread"], ["original"]]
    edit = assert_edit_saves_what_it_says(tmp_path, peak, PACKAGES)
    assert edit == ["row = table[0].copy()", "del table"]


def test_threads_and_forks_keep_the_timeline_whole(tmp_path):
    source = """
        import os, threading
        def churn():
            for _ in range(200):
                big(1)
        threads = [threading.Thread(target=churn) for _ in range(3)]
        [thread.start() for thread in threads]
        kept = big(32)
        [thread.join() for thread in threads]
        if os.fork() == 0:
            big(200)
            os._exit(0)
        assert os.wait()[1] == 0 and "UNPIN_TIMELINE" not in os.environ
    """
    assert 32 <= mebibytes(peak_of(tmp_path, source)["bytes"]) <= 35


@pytest.mark.parametrize("allocator", MALLOCS)
def test_under_another_allocator(tmp_path, allocator):
    assert savings(peak_of(tmp_path, UNREAD, env={"LD_PRELOAD": allocator})) == {
        "work() local raw": 24
    }


def test_a_program_that_is_killed_still_has_its_peak(tmp_path):
    peak = peak_of(tmp_path, UNREAD + "    import os; os.kill(os.getpid(), 9)\n", status=2)
    assert savings(peak) == {"work() local raw": 24}


def test_the_program_goes_on_if_unpin_is_killed(tmp_path):
    source = """
        import os, signal
        os.kill(os.getppid(), signal.SIGSTOP)
        open("stopped", "w").close()
        big(32)
        open("ended", "w").close()
    """
    write_job(tmp_path, source)
    command = [UNPIN, "run", "--peak", "--", PYTHONS[0], "repro.py"]
    with subprocess.Popen(command, cwd=tmp_path, env={"TMPDIR": str(tmp_path)}) as process:
        wait_until((tmp_path / "stopped").exists)
        process.send_signal(signal.SIGKILL)
        wait_until((tmp_path / "ended").exists)


def test_a_failed_malloc_is_explained(tmp_path):
    source = """
        import resource
        def work():
            raw = big(256)
            small = big(8)
            len(raw), len(small)
            size = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
            resource.setrlimit(resource.RLIMIT_AS, (size + (64 << 20), -1))
            return big(128)
        work()
    """
    peak = peak_of(tmp_path, source, "--on-oom", status=2)
    assert (peak["out_of_memory"], mebibytes(peak["requested_bytes"])) == (True, 128)
    assert [(fix["edges"][0]["label"], fix["makes_room"]) for fix in peak["fixes"]] == [
        ("work() local raw", True),
        ("work() local small", False),
    ]
    (file,) = tmp_path.glob("oom-*.unpin")
    assert "frees 256.0 MiB, which would have made room" in unpin("peak", file).stdout


def test_with_steps_there_are_both_reports_and_lines_for_buffers(tmp_path):
    write_job(tmp_path, UNREAD.replace("len(raw)\n", "len(raw)\n        KEPT.append(big(2))\n"))
    (tmp_path / "repro.py").write_text("KEPT = []\n" + (tmp_path / "repro.py").read_text())
    done = unpin("run", "--peak", "--at", "work", "--", PYTHONS[0], "repro.py", cwd=tmp_path)
    assert "2.0 MiB on cpu · made at repro.py:2" in done.stdout
    assert done.stdout.index("#1 LEAK") < done.stdout.index("PEAK  70.")
    unpin("run", "--at", "work", "--save", "steps", "--", PYTHONS[0], "repro.py", cwd=tmp_path)
    buffer = report("tensors", max((tmp_path / "steps").iterdir()))["buffers"][0]
    assert buffer["allocated_at"] == {"file": str(tmp_path / "repro.py"), "line": 2}


def test_bad_requests(tmp_path):
    program = "--", PYTHONS[0], write_job(tmp_path, UNREAD)
    assert_error(unpin("run", "--peak", "--no-native-stacks", *program), "needs the sampler")
    assert_error(unpin("run", "--peak", "--device", "gpu", *program), "'gpu' is no device")
    assert_error(unpin("run", "--device", "cpu", *program), "Add --peak")
    assert_error(unpin("run", "--peak", "--device", "cuda", *program), "no large block on cuda")
    assert_error(unpin("run", "--peak", "--", "true"), "started no Python")
    assert_error(unpin("peak", ROOT / "tests/data/version-2.unpin"), "has no timeline")


def test_the_saved_file_and_its_page(tmp_path):
    peak = peak_of(tmp_path, UNREAD.replace("raw", "räw"), "--save", "saved")
    file = tmp_path / peak["file"]
    assert assert_described("peak", report("peak", file))["peak"] == {**peak, "file": None}
    assert unpin("export", file, "-o", tmp_path / "page.html").returncode == 0
    with offline_browser() as browser, browser.new_page() as page:
        page.goto((tmp_path / "page.html").as_uri())
        assert "64." in page.locator(".chart:visible b").inner_text()
        card = page.locator("#holder-0")
        assert not card.is_visible()
        page.locator(".chart:visible a[href='#holder-0'] path").dispatch_event("click")
        assert "local räw" in card.inner_text()
        assert "bytearray(mib << 20)" in card.locator("mark").inner_text()
        page.get_by_text("With fix 1").click()
        assert "40." in page.locator(".chart:visible b").inner_text()


def test_lldb_stops_in_the_allocation(tmp_path):
    path = write_job(tmp_path, UNREAD)
    output = lldb(
        f"target create '{PYTHONS[-1]}'",
        f"settings set target.run-args '{path}'",
        "unpin step --peak",
        "bt 12",
        f"unpin peak --json -o '{tmp_path}/peak.json'",
        "unpin step --peak",
        "unpin step --peak",
        folder=tmp_path,
    )
    position = 0
    for words in [
        "PEAK  64.",
        "Fix 1 lowers the peak by 24.0 MiB",
        "The program stands in this allocation",
        "libunpin_sampler.so",
        "The program stands in this allocation",
        "The program has exited with status 0",
    ]:
        assert words in output[position:], output
        position = output.index(words, position) + 1
    peak = json.loads((tmp_path / "peak.json").read_text())["peak"]
    assert savings(peak) == {"work() local raw": 24}
