"""`unpin run` as a launcher: the program runs as it would without unpin."""

import json
import os
import signal
import subprocess
from pathlib import Path

import pytest
from support import (
    LEAKING_REPRO,
    MIB,
    PYTHONS,
    UNPIN,
    assert_error,
    labels,
    leaks_in,
    report,
    run,
    run_repro,
    unpin,
    unshare,
    wait_until,
    write_repro,
)

ENDLESS = """
    import itertools
    KEPT = []
    def step(): KEPT.append(bytearray(1 << 20))
    try:
        for _ in itertools.count(): step()
    finally:
        print("cleaned up after", len(KEPT))
"""


@pytest.mark.parametrize("start", [["repro.py"], ["-u", "-m", "repro"]])
def test_streams_arguments_and_environment_pass_through(tmp_path, python, start):
    source = """
        import os, subprocess, sys
        def step(): pass
        step(), step()
        print(sys.argv[1:], __name__, sys.path, sys.stdin.read(), getattr(sys, "customized", 0))
        print(sorted(item for item in os.environ.items() if item[0] != "_"))
        subprocess.run([sys.executable, "-c", "import sys; print('unpin' in sys.modules)"])
        print("to stderr", file=sys.stderr)
    """
    write_repro(tmp_path, source)
    write_repro(tmp_path, "import sys; sys.customized = 1", "site/sitecustomize.py")
    command = [python, *start, "--json", "--", "é b", ""]
    options = {"input": "typed", "text": True, "capture_output": True, "cwd": tmp_path}
    (tmp_path / "tmp").mkdir()
    env = {**os.environ, "PYTHONPATH": str(tmp_path / "site"), "TMPDIR": str(tmp_path / "tmp")}
    plain = subprocess.run(command, env=env, **options)
    watched = subprocess.run(
        [UNPIN, "run", "--at", "step", "-o", "r", "--", *command], env=env, **options
    )
    assert "typed 1" in plain.stdout
    assert (watched.returncode, watched.stdout, watched.stderr) == (0, plain.stdout, plain.stderr)
    assert list((tmp_path / "tmp").iterdir()) == []


def test_a_failure_is_reported_with_the_steps_before_it(tmp_path, python):
    path = write_repro(tmp_path, LEAKING_REPRO + "    raise MemoryError\n")
    done = unpin("run", "--at", "step", "--json", "--", python, path)
    assert done.returncode == 2
    assert done.stderr.startswith(
        run(python, path).stderr + "unpin: The program failed with status 1"
    )
    answer = json.loads(done.stdout)
    assert answer["program"]["status"] == 1
    assert answer["findings"][0]["bytes_per_step"] == 2 * MIB


def started(tmp_path, source, *options):
    path = write_repro(tmp_path, source)
    command = [UNPIN, "run", "--at", "step", *options, "--", PYTHONS[0], "-u", path]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen(
        command, text=True, env={**os.environ, "TMPDIR": str(tmp_path)}, **pipes
    )


@pytest.mark.parametrize(("sent", "status"), [(signal.SIGTERM, 2), (signal.SIGINT, -signal.SIGINT)])
def test_signals_reach_the_program_and_the_report_still_comes(tmp_path, sent, status):
    waits = """    import signal, time
    signal.signal(signal.SIGUSR1, lambda *_: print("poked"))
    print("READY")
    while True: time.sleep(0.01)
    """
    with started(tmp_path, LEAKING_REPRO + waits) as running:
        assert running.stdout.readline() == "READY\n"
        running.send_signal(signal.SIGUSR1)
        assert running.stdout.readline() == "poked\n"
        running.send_signal(sent)
        output, errors = running.communicate()
    assert running.returncode == status
    assert "#1 LEAK  8.0 MiB" in output
    assert f"ended by signal {sent.value}" in errors


def test_the_program_runs_on_if_unpin_is_killed(tmp_path):
    source = "def step(): pass\nstep()\nprint('READY')\ninput()\nstep()\nstep()\nprint('done')"
    with started(tmp_path, source) as running:
        assert running.stdout.readline() == "READY\n"
        running.kill()
        wait_until(lambda: running.poll() is not None)
        assert running.communicate("\n") == ("done\n", "")


def test_steps_ends_an_endless_program_and_save_keeps_each(tmp_path, python):
    options = ("--at", "step", "--warmup", 3, "--steps", 2, "--save", "saved")
    answer = run_repro(tmp_path, ENDLESS, *options, python=python)
    assert answer["printed"] == "cleaned up after 5\n"
    assert [(s["step"], s["warmup"]) for s in answer["steps"]] == [
        (3, True),
        (4, False),
        (5, False),
    ]
    assert answer["program"] == {"status": 0, "signal": 0, "ended_by_unpin": True}
    again = report("diff", tmp_path / "saved")
    assert [Path(s["file"]).name for s in again["steps"]] == [f"step-000{n}.unpin" for n in "345"]
    for each in (answer, again):
        finding = each["findings"][0]
        assert (finding["bytes"], finding["bytes_per_step"]) == (5 * MIB, MIB)
    assert_error(unpin("run", *options, "--", python, "repro.py", cwd=tmp_path), "earlier run")


@pytest.mark.parametrize("at", [[], ["--at", "step"]])
def test_every_spaces_the_snapshots_in_time(tmp_path, at):
    source = """
        import time
        KEPT = []
        def step(): KEPT.append(big(0.1))
        while True: step(), time.sleep(0.01)
    """
    answer = run_repro(tmp_path, source, *at, "--every", "0.2", "--steps", 3)
    assert len(answer["steps"]) == 4
    assert (answer["findings"][0]["verdict"], labels(answer["findings"][0])) == (
        "leak",
        ["__main__.KEPT[*]"],
    )
    if at:
        assert answer["findings"][0]["bytes_per_step"] == int(0.1 * MIB)


def test_each_python_is_stepped_and_proved(tmp_path, every_python):
    for where in ("step", "repro.py:8"):
        options = ("--at", where, "--steps", 2, "--prove")
        answer = run_repro(tmp_path, LEAKING_REPRO, *options, python=every_python)
        assert [leak["bytes_per_step"] for leak in leaks_in(answer)] == [2 * MIB]
        assert answer["proofs"][0]["freed_bytes"] == 6 * MIB


def test_the_markers_of_workers_are_not_the_programs_steps(tmp_path, python):
    source = """
        import multiprocessing, unpin
        def work(_): unpin.step()
        if __name__ == "__main__":
            for method in ("fork", "spawn"):
                with multiprocessing.get_context(method).Pool(1) as pool:
                    pool.map(work, range(3))
                unpin.step()
    """
    assert len(run_repro(tmp_path, source, python=python)["steps"]) == 2


def test_check_fails_on_growth_and_the_text_says_how_fast(tmp_path):
    path = write_repro(tmp_path, LEAKING_REPRO)
    # A shell is between, and does not exec.
    done = unpin("run", "--check", "--at", "step", "sh", "-c", f"'{PYTHONS[0]}' '{path}'; true")
    assert done.returncode == 1
    for words in (
        "+2.0 MiB a step",
        "no release seen in 3 steps",
        "is full in about",
        "repro.py:4",
    ):
        assert words in done.stdout


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["run", "--at", "step"], "needs a command"),
        (["run", "--at", "step", "--", "repro.py"], "Give the interpreter first"),
        (["run", "--at", "step", "--", "true"], "no Python"),
        (["run", "--at", "step", "--", PYTHONS[0], "-uI", "repro.py"], "With -I"),
        (["run", "--at", "step", "--warmup", "9", PYTHONS[0], "repro.py"], "made 4 steps"),
        (["run", "--at", "step", PYTHONS[0], "-c", "exit(3)"], "failed with status 3"),
        (["run", "--at", "step", "-o", "no/such", PYTHONS[0], "-c", "print(1)"], "Cannot write"),
        (["run", "--steps", "0", "python"], "a number from 1"),
        (["run", "--every", "soon", "python"], "a time such as"),
        (["diff"], "2 or more"),
        (["diff", "."], "has no file named like"),
        (["watch"], "--pid"),
        (["watch", "--pid", "1", "--when", "8G"], "resident=8G"),
        (["step"], "works in LLDB"),
        (["steps"], "works in LLDB"),
    ],
)
def test_misuse(tmp_path, arguments, words):
    write_repro(tmp_path, LEAKING_REPRO)
    assert_error(unpin(*arguments, cwd=tmp_path), words)


def test_the_output_never_replaces_the_program(tmp_path):
    repro = write_repro(tmp_path, LEAKING_REPRO)
    assert_error(unpin("run", "--at", "step", "-o", repro, "--", PYTHONS[0], repro), "replace")
    assert "def step" in repro.read_text()


def test_a_full_disk_names_the_first_step_that_was_not_saved(tmp_path):
    (tmp_path / "steps").mkdir()
    script = write_repro(tmp_path, LEAKING_REPRO)
    mount = 'mount -t tmpfs -o size=4k tmpfs steps && exec "$@"'
    command = [UNPIN, "run", "--at", "step", "--save", "steps", PYTHONS[0], script]
    done = run(*unshare("--mount"), "sh", "-c", mount, "sh", *command, cwd=tmp_path)
    assert (done.returncode, "step-0001.unpin: No space" in done.stderr) == (2, True), done.stderr
