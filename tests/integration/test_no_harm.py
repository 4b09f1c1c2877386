"""Whatever happens during a capture, the target goes on as it was."""

import json
import os
import pty
import select
import signal
import subprocess
from contextlib import contextmanager

import pytest
from support import (
    IN_A_COLLECTION,
    MIB,
    ROOT,
    TIMEOUT,
    TORCHES,
    UNPIN,
    Script,
    faulty_reads,
    run,
    status_and_peak_memory,
    unpin,
    wait_until,
)


@contextmanager
def held_mid_capture(script, *arguments):
    """Yields an unpin that has stopped the target and waits for a byte to go on."""
    with subprocess.Popen(
        [UNPIN, *(arguments or ["leaks"]), "--pid", str(script.pid)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        env={**os.environ, **faulty_reads("gate")},
    ) as process:
        assert process.stderr.readline() == "stopped\n"
        assert script.status("State") == "t"
        yield process


def test_looking_changes_no_count_and_frees_nothing(leaking):
    question = "[sys.getrefcount(OPEN[0]), gc.get_stats(), len(OPEN)]"
    before = leaking.ask(question)
    first, second = leaking.report()["findings"], leaking.report()["findings"]
    assert first == second
    assert first[0]["verdict"] == "leak"
    assert leaking.ask(question) == before
    assert leaking.status("TracerPid") == "0"


def test_the_target_runs_on_when_unpin_is_killed(leaking):
    with held_mid_capture(leaking) as process:
        process.kill()
    assert leaking.ask("1 + 1") == 2


def test_ctrl_c_releases_the_target_and_writes_nothing(leaking, tmp_path):
    with held_mid_capture(leaking, "snapshot", "-o", tmp_path / "x.unpin") as process:
        process.send_signal(signal.SIGINT)
        _, errors = process.communicate("\n", timeout=TIMEOUT)
    assert process.returncode == -signal.SIGINT
    assert "Interrupted" in errors
    assert not (tmp_path / "x.unpin").exists()
    assert leaking.ask("1 + 1") == 2


def test_a_target_that_exits_mid_capture(leaking):
    with held_mid_capture(leaking) as process:
        leaking.process.kill()
        wait_until(lambda: leaking.status("State") == "Z")
        output, errors = process.communicate("\n", timeout=TIMEOUT)
    assert (process.returncode, output) == (2, "")
    assert "exited during the capture" in errors


def test_a_signal_sent_during_the_pause_arrives(tmp_path):
    source = """
    import signal
    SEEN = []
    signal.signal(signal.SIGUSR1, lambda *_: SEEN.append(1))
    """
    with Script(tmp_path, source) as script:
        with held_mid_capture(script) as process:
            script.process.send_signal(signal.SIGUSR1)
            process.communicate("\n", timeout=TIMEOUT)
        wait_until(lambda: script.ask("SEEN") == [1])
        assert process.returncode == 0


def test_a_stopped_target_stays_stopped(leaking):
    leaking.process.send_signal(signal.SIGSTOP)
    wait_until(lambda: leaking.status("State") == "T")
    assert leaking.report()["findings"][0]["bytes"] == 4 * MIB
    wait_until(lambda: leaking.status("State") == "T")
    leaking.process.send_signal(signal.SIGCONT)
    assert leaking.ask("1 + 1") == 2


def test_it_waits_for_a_collection_to_end_and_says_so_on_a_terminal(python, tmp_path):
    controller, terminal = pty.openpty()
    with Script(tmp_path, IN_A_COLLECTION, python) as script:
        command = [UNPIN, "leaks", "--check", "--pid", str(script.pid)]
        environment = {**os.environ, "TERM": "xterm"}
        with subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=terminal, env=environment
        ) as process:
            shown = b""
            while b"waiting for a collection" not in shown:
                assert select.select([controller], [], [], 10)[0], "no progress was shown"
                shown += os.read(controller, 4096)
            script.ask("go_on.set()")
            assert b"No leak found" in process.communicate(timeout=TIMEOUT)[0]
    assert process.returncode == 0


BUSY = """
    import itertools, threading
    gc.enable()
    ERRORS = []
    class Node:
        def __init__(self, parent):
            self.parent, self.children, self.data = parent, [], None
    def churn():
        # Each tree is a cycle with a buffer while in use, and gives the buffer up before it dies.
        root = Node(None)
        root.data = big()
        root.children += [Node(root) for _ in range(500)]
        if sum(child.parent is root for child in root.children) != 500:
            ERRORS.append(1)
        root.data = None
    ROUNDS = itertools.count()
    def spawn():
        while True:
            worker = threading.Thread(target=churn)
            worker.start(); churn(); worker.join()
            next(ROUNDS)
    for _ in range(3):
        threading.Thread(target=spawn, daemon=True).start()
"""


def test_a_busy_target_gives_no_false_leak_and_keeps_working(python, tmp_path):
    with Script(tmp_path, BUSY, python) as script:
        for _ in range(25):
            assert [
                f for f in script.report()["findings"] if f["verdict"] == "leak" and f["bytes"]
            ] == []
        rounds = script.ask("next(ROUNDS)")
        wait_until(lambda: script.ask("next(ROUNDS)") > rounds + 100)
        assert script.ask("ERRORS") == []


@pytest.mark.slow
def test_captures_and_kills_at_random_moments_of_a_training_loop():
    """The short form of scripts/soak."""
    python = TORCHES["old"]
    done = run(python, ROOT / "tests/soak/soak.py", UNPIN, python, "--captures=6", "--seed=7")
    assert done.returncode == 0, done.stdout + done.stderr
    tally = json.loads(done.stdout.splitlines()[-1])
    assert (tally["captures"], tally["kills"], tally["false_leaks"]) == (6, 2, 0)
    assert (tally["same_results"] > 0, tally["other_results"]) == (True, 0)


@pytest.mark.parametrize(
    "source",
    [
        "BALLAST = bytearray(b'x') * (2100 << 20)",
        "ZEROS = bytes(3 << 30); ZEROS.count(1)",
        "import mmap; RESERVED = mmap.mmap(-1, 1 << 40, flags=0x4002)  # private, no reserve",
    ],
)
def test_a_process_too_large_to_copy_is_read_in_place(source, tmp_path):
    with Script(tmp_path, source + "\nleak = [big()]; leak.append(leak); del leak") as script:
        status, peak = status_and_peak_memory("leaks", "--check", "--pid", script.pid)
        assert status == 1
        assert peak < 500 * MIB
        assert unpin("tensors", "--pid", script.pid).returncode == 0
