"""`unpin run` with no --at: the step that it finds, and when it takes snapshots."""

import json

import pytest
from schemas import assert_described
from support import MIB, PYTHONS, assert_error, labels, leaks_in, lldb, report, unpin, write_repro


@pytest.fixture(params=[PYTHONS[0], PYTHONS[-1]], ids=["settrace", "monitoring"])
def python(request):
    return request.param


START = """
    import asyncio, time
    KEPT = []
    def keep(mib=2): KEPT.append(bytearray(mib << 20))
"""


def found(folder, source, *options, python=PYTHONS[-1]):
    path = write_repro(folder, START + source.lstrip("\n"))
    done = unpin("run", *options, "--json", "-o", "r.json", "--", python, path, cwd=folder)
    assert done.returncode == 0, done.stderr
    answer = assert_described("run", json.loads((folder / "r.json").read_text()))
    lines = path.read_text().splitlines()
    here = [number for number, text in enumerate(lines, 1) if "# here" in text]
    if here:
        assert answer["chosen_step"]["at"] == f"{path}:{here[0]}"
        assert f"{answer['chosen_step']['description']}.\n" in done.stderr
    return answer


def numbers_of(answer):
    return [step["step"] for step in answer["steps"]]


LOOPS = {
    "for": "for _ in range(6):  # here\n        keep()",
    "one line": "for _ in range(6): [keep(1) for _ in range(2)]  # here",
    "a long head": """for _ in zip(  # here
        range(6), [n for n in range(9)]
    ):
        keep()""",
    "while": "while len(KEPT) < 6:  # here\n        keep()",
    "for ever": "while True:  # here\n        keep()\n        if len(KEPT) == 6: break",
    "nested": "for _ in range(6):  # here\n        for _ in range(2):\n            keep(1)",
    "continue": """for number in range(6):  # here
        keep()
        if number % 2: continue
        try: 1 / 0
        except ZeroDivisionError: pass""",
    "in a function": """def inner():
        for _ in range(2): keep(1)
    def main():
        for _ in range(6):  # here
            inner()
    main()""",
    "in a coroutine": """async def inner():
        for _ in range(2): keep(1), await asyncio.sleep(0)
    async def main():
        for _ in range(6):  # here
            await asyncio.create_task(inner())
    asyncio.run(main())""",
    "after a constructor": """class Data:
        def __init__(self):
            self.rows = []
            for _ in range(6): self.rows.append(bytearray(2 << 20))
    data = Data()
    for _ in range(6):  # here
        keep()""",
}


@pytest.mark.parametrize("form", LOOPS)
def test_each_round_of_the_outer_loop_is_one_step(tmp_path, python, form):
    answer = found(tmp_path, f"    {LOOPS[form]}\n", python=python)
    assert numbers_of(answer)[:4] == [1, 2, 3, 4]
    assert [(labels(f), f["bytes_per_step"]) for f in leaks_in(answer)] == [
        (["__main__.KEPT[*]"], 2 * MIB)
    ]


def test_each_python_finds_a_loop(tmp_path, every_python):
    answer = found(tmp_path, f"    {LOOPS['in a coroutine']}\n", python=every_python)
    assert [leak["bytes_per_step"] for leak in leaks_in(answer)] == [2 * MIB]


def test_the_loop_that_loads_the_data_is_not_the_step(tmp_path):
    source = """
    for _ in range(6): keep()
    for _ in range(6):  # here
        time.sleep(0.3)
    """
    answer = found(tmp_path, source, "--steps", 3, "--save", "steps")
    assert (leaks_in(answer), "doubts" in answer) == ([], False)
    names = sorted(path.name for path in (tmp_path / "steps").iterdir())
    assert names == [f"step-000{number}.unpin" for number in range(1, 5)]
    assert leaks_in(report("diff", tmp_path / "steps")) == []


def test_growth_in_a_later_loop_is_not_passed_over(tmp_path):
    source = """
    for _ in range(4):  # here
        time.sleep(0.5)
    for _ in range(4): keep()
    """
    (doubt,) = found(tmp_path, source)["doubts"]
    assert "__main__.KEPT[*] grew at each round of the loop at repro.py:6" in doubt


def test_a_long_inner_loop_and_a_callback_are_steps(tmp_path, python):
    inner = """
    for epoch in range(1):
        for _ in range(40):  # here
            keep(1), time.sleep(0.04)
    """
    callback = """
    def handle(_):  # here
        keep(1), time.sleep(0.04)
    list(map(handle, range(40)))
    """
    for source in (inner, callback):
        assert leaks_in(found(tmp_path, source, python=python))[0]["bytes_per_step"] == MIB


def test_a_request_is_a_step_and_the_server_ends_after_the_last(tmp_path, python):
    source = """
    import http.server, socket, socketserver, threading
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            for _ in range(2): keep(1)
        def log_message(self, *_): pass
    server = socketserver.UnixStreamServer("api", Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    while True:
        with socket.socket(socket.AF_UNIX) as client:
            client.connect("api"), client.sendall(b"GET / HTTP/1.0\\r\\n\\r\\n"), client.recv(1)
    """
    answer = found(tmp_path, source, "--steps", 3, python=python)
    assert answer["chosen_step"]["description"] == "each request that http.server serves"
    assert answer["program"]["ended_by_unpin"]
    assert leaks_in(answer)[0]["bytes_per_step"] == 2 * MIB


def test_a_leak_at_each_evaluation_of_a_long_run_takes_few_snapshots(tmp_path):
    source = """
    for step in range(1, 3001):  # here
        batch = bytearray((1 + step % 7) << 18)
        if step % 500 == 0: keep(8)
    """
    answer = found(tmp_path, source)
    (leak,) = leaks_in(answer)
    assert (labels(leak), leak["trend"]) == (["__main__.KEPT[*]"], "low_water")
    # The number depends on how quick the snapshots are. The unit tests of the pacer hold its rules.
    assert len(answer["steps"]) < 3000 / 30


@pytest.mark.parametrize(
    "body",
    [
        "if step <= 40: keep(1)",
        "keep(1) if step % 50 else KEPT.clear()",
        "KEPT[:] = [bytearray((1 + step * 7919 % 13) << 20)]",
    ],
    ids=["a cache that fills", "emptied at each epoch", "batches of any size"],
)
def test_sparse_snapshots_make_no_leak_of_what_is_none(tmp_path, body):
    assert leaks_in(found(tmp_path, f"    for step in range(1, 61):  # here\n        {body}")) == []


@pytest.mark.parametrize("options", [[], ["--steps", 3]])
def test_the_marker_counts_however_late_it_is_called(tmp_path, python, options):
    source = """
    for _ in range(12): time.sleep(0.1)
    def measure():
        from unpin import step
        for _ in range(4): keep(), step()
    measure()
    """
    answer = found(tmp_path, source, *options, python=python)
    assert (numbers_of(answer), "chosen_step" in answer) == ([1, 2, 3, 4], False)


def test_a_marker_that_no_source_shows_replaces_the_loop(tmp_path, python):
    source = """
    for _ in range(6): pass
    for _ in range(5): keep(), __import__("unpin").step()
    """
    answer = found(tmp_path, source, python=python)
    assert (numbers_of(answer), "chosen_step" in answer) == ([1, 2, 3, 4, 5], False)


def test_the_program_s_warnings_and_modules_stay_its_own(tmp_path):
    write_repro(tmp_path, "OWN = True", "opcode.py")
    path = write_repro(tmp_path, "import opcode\nfor _ in range(3): opcode.OWN is 1")
    done = unpin("run", "--", PYTHONS[-1], path)
    assert (done.returncode, done.stderr.count("SyntaxWarning")) == (0, 1)


def test_a_program_without_a_step(tmp_path):
    assert_error(unpin("run", PYTHONS[0], write_repro(tmp_path, "print")), "no step", "--at WHERE")


def test_in_lldb(tmp_path):
    source = START + "    for _ in range(2): pass\n    for _ in range(9): keep()\n"
    path = write_repro(tmp_path, source)
    output = lldb(f"unpin run --steps 3 -- {PYTHONS[-1]} {path}", folder=tmp_path)
    assert "A step is now each round of the loop at repro.py:5." in output
    assert "#1 LEAK  8.0 MiB" in output


def test_fix_needs_no_name_either(tmp_path):
    source = """
        class Node:
            def __init__(self):
                self.data = bytearray(2 << 20)
                self.me = self
        for _ in range(5):
            Node()
    """
    done = unpin("fix", "--json", "--", PYTHONS[-1], write_repro(tmp_path, source))
    assert json.loads(done.stdout)["findings"][0]["confidence"] == "proven", done.stderr


def test_no_thread_loses_a_store_to_a_closure(tmp_path, every_python):
    source = """
        import sys, threading
        sys.setswitchinterval(1e-5)
        def main():
            count, lock = 0, threading.Lock()
            def add():
                nonlocal count
                for _ in range(5000):
                    with lock: count += 1
            threads = [threading.Thread(target=add) for _ in "abc"]
            [thread.start() for thread in threads], [thread.join() for thread in threads]
            print(count)
        main()
    """
    path = write_repro(tmp_path, source)
    assert unpin("run", "-o", tmp_path / "report", every_python, path).stdout == "15000\n"


def test_steps_waits_for_a_marker_that_is_imported_late_and_spares_a_helper(tmp_path):
    write_repro(tmp_path, "import unpin\nfor _ in range(9): unpin.step()", "package/late.py")
    write_repro(tmp_path, "for _ in range(9): pass\nopen('prepared', 'w')", "prepare.py")
    source = """
    import subprocess, sys
    subprocess.run([sys.executable, "prepare.py"])
    for _ in range(12): time.sleep(0.1)
    from package import late
    """
    answer = found(tmp_path, source, "--steps", 3)
    assert ("chosen_step" in answer, len(answer["processes"])) == (False, 1)
    assert (tmp_path / "prepared").exists()


def test_a_ring_of_small_objects_is_seen_to_be_full(tmp_path):
    source = """
    for step in range(1000):  # here
        KEPT.append(bytearray(10_000))
        del KEPT[:-500]
    """
    assert leaks_in(found(tmp_path, source)) == []


def test_growth_where_no_step_was_found_is_not_cleared(tmp_path):
    source = """
    for _ in range(4): pass
    time.sleep(3), keep(40)
    """
    assert "after the last step" in found(tmp_path, source)["doubts"][0]


def test_steps_that_an_exception_cut_off_are_not_cleared(tmp_path):
    source = """
    import sys
    for step in range(9):
        if step == 5: sys.settrace(None)
    """
    assert "steps may be missing" in found(tmp_path, source, python=PYTHONS[0])["doubts"][0]
