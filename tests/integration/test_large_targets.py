"""What makes a capture quick must not change what it finds."""

import re
import signal
import subprocess

import pytest
from support import (
    BUILD,
    MALLOCS,
    MIB,
    TORCHES,
    TWO_LEAKS,
    UNPIN,
    Script,
    labels,
    leaks_in,
    report,
    run,
    status_and_peak_memory,
    unpin,
    wait_until,
)

MALLOC = """
libc = ctypes.CDLL(None)
libc.malloc.restype = ctypes.c_void_p
ZEROS = bytearray(b"\\0") * (300 << 20)  # fewer would be copied anyway
"""


def peak_of_capture(script):
    status, peak = status_and_peak_memory("leaks", "--pid", script.pid)
    assert status == 0
    return peak


@pytest.mark.parametrize("pattern", [b"\0", b"\x3f"], ids=["zeros", "numbers"])
@pytest.mark.parametrize("in_heap", [False, True], ids=["mapped", "in-heap"])
def test_payloads_are_counted_but_not_copied(tmp_path, pattern, in_heap):
    source = f"""
        if {in_heap}:
            ctypes.CDLL(None).mallopt(-3, 32 << 20)  # M_MMAP_THRESHOLD
        KEPT = [(bytearray({pattern!r}) * (4 << 20), [n] * 100) for n in range(128)]
    """
    with Script(tmp_path, source) as script:
        assert int(script.status("RssAnon")) * 1024 > 512 * MIB
        assert peak_of_capture(script) < 256 * MIB
        answer = script.report()
    assert (answer["devices"][0]["bytes"], answer["warnings"]) == (512 * MIB, [])
    assert leaks_in(answer) == []


@pytest.mark.parametrize("malloc", ["", *MALLOCS[:2]], ids=["glibc", "jemalloc", "tcmalloc"])
def test_a_mass_of_small_payloads_is_not_copied_either(tmp_path, malloc):
    source = """
        KEPT = [bytearray(b"?") * (256 << 10) for _ in range(3 << 10)]
        # This list is as large as a payload, and is all that holds the tail.
        leak = [None] * 30_000 + [big(2)]; leak.append(leak); del leak
    """
    with Script(tmp_path, source, env={"LD_PRELOAD": malloc}) as script:
        assert peak_of_capture(script) < 384 * MIB
        answer = script.report()
    assert (answer["devices"][0]["bytes"], answer["warnings"]) == (770 * MIB, [])
    assert [leak["bytes"] for leak in leaks_in(answer)] == [2 * MIB]


def test_a_later_look_equals_a_fresh_capture(tmp_path):
    source = (
        TWO_LEAKS
        + """
    ROWS = [{"name": str(number)} for number in range(50_000)]
    def change():
        # Arenas are unmapped and mapped, and what was a list of pointers becomes a payload.
        del ROWS[1000:]
        ROWS.extend([(number, big(2)) for number in range(3)])
        ROWS.extend([[number] for number in range(20_000)])
        retrying(big(3))
    """
    )
    steps, fresh = tmp_path / "steps", tmp_path / "fresh.unpin"
    with Script(tmp_path, source) as script:
        command = [UNPIN, "watch", "--pid", str(script.pid), "--every", "0.05", "--save", steps]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as watch:

            def wait_for_a_whole_look():
                count = len(list(steps.glob("*.unpin")))
                wait_until(lambda: len(list(steps.glob("*.unpin"))) >= count + 2)

            try:
                wait_for_a_whole_look()
                script.ask("change()")
                wait_until(lambda: script.status("State") == "S")
                wait_for_a_whole_look()
            finally:
                watch.send_signal(signal.SIGINT)
        assert unpin("snapshot", "--pid", script.pid, "--output", fresh).returncode == 0
    first, *_, later = sorted(steps.glob("*.unpin"))
    graphs = [run(BUILD / "tests/dump_edges", file).stdout for file in (first, later, fresh)]
    assert (graphs[0] == graphs[1], graphs[1] == graphs[2]) == (False, True)
    findings = [report("leaks", "--all", file)["findings"] for file in (later, fresh)]
    assert findings[0] == findings[1]
    assert findings[0][0]["bytes"] == 7 * MIB


def test_a_large_table_with_one_entry_left_is_not_taken_for_a_payload(tmp_path):
    source = """
        class Session:
            def __init__(self): self.data = big(2)
            def __hash__(self): return 77_777
        ZEROS = bytearray(b"\\0") * (300 << 20)
        TABLE = set(range(300_000))
        for number in range(300_000):
            TABLE.remove(number)
        table = ctypes.c_void_p.from_address(id(TABLE) + 40).value
        slots = ctypes.c_size_t.from_address(id(TABLE) + 32).value + 1
        ctypes.memset(table, 0, 16 * slots)  # as if nothing had ever been removed
        ctypes.c_size_t.from_address(id(TABLE) + 16).value = 0
        TABLE.add(Session())
    """
    with Script(tmp_path, source) as script:
        assert script.ask("slots") * 16 > 4 * MIB
        answer = script.report()
    assert leaks_in(answer) == []
    assert ["__main__.TABLE[*]"] in map(labels, answer["findings"])


@pytest.mark.parametrize(("fill", "offset"), [(0, 3_000_008), (0x3F, 0)], ids=["zeros", "numbers"])
def test_one_pointer_in_a_large_block_still_explains_a_count(tmp_path, fill, offset):
    source = f"""{MALLOC}
def hide():
    block = libc.malloc(8 << 20)
    ctypes.memset(block, {fill}, 8 << 20)
    held = [big(2)]
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(held))
    ctypes.c_void_p.from_address(block + {offset}).value = id(held)
    return ctypes.c_void_p(block)
HANDLE = hide()
"""
    with Script(tmp_path, source) as script:
        assert leaks_in(script.report()) == []
        script.ask("ctypes.memset(HANDLE, 0, 8 << 20)")
        assert [leak["kind"] for leak in leaks_in(script.report())] == ["refcount"]


def test_the_report_is_the_same_on_any_number_of_threads(tmp_path):
    source = (
        TWO_LEAKS
        + """
    import torch
    LOSS = torch.nn.Linear(512, 512)(torch.ones(512, 512)).sum()
"""
    )
    with Script(tmp_path, source, TORCHES["old"]) as script:
        before = script.status("VmRSS")
        reports = [
            unpin("leaks", "--all", "--pid", script.process.pid, env={"UNPIN_THREADS": threads})
            for threads in ("1", "2", "7")
        ]
        assert int(script.status("VmRSS")) <= int(before), "pages were added to the target"
    first, *others = (re.sub(r"paused .*", "", done.stdout) for done in reports)
    assert "LEAK" in first
    assert others == [first, first]


@pytest.mark.parametrize("link", ["[head]", "(head,)"])
def test_a_chain_of_half_a_million_needs_no_stack(tmp_path, link):
    source = f"""
        head = big(2)
        for _ in range(500_000):
            head = {link}
    """
    with Script(tmp_path, source) as script:
        (finding,) = script.report()["findings"]
    assert finding["fixes"][0]["frees_bytes"] == 2 * MIB
