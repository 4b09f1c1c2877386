"""`run` and `watch` read a program's workers and ranks, and give one report."""

import json
import os
import pty
import subprocess

import pytest
from schemas import assert_described
from support import (
    MIB,
    PYTHONS,
    UNPIN,
    Script,
    labels,
    leaks_in,
    lldb,
    report,
    run_repro,
    unpin,
    write_repro,
)

WORKERS = """
    import multiprocessing, sys
    CACHE = {}
    def load(pipe):
        for key in iter(pipe.recv, None):
            CACHE[key] = bytearray(2 << 20)
            pipe.send(key)
    def step(pipes, key):
        for pipe in pipes: pipe.send(key), pipe.recv()
    if __name__ == "__main__":
        context, pipes = multiprocessing.get_context(sys.argv[1]), []
        def start():
            own, other = context.Pipe()
            context.Process(target=load, args=[other], daemon=True).start()
            return own
        pipes = [start(), start()]
        for key in range(5):
            step(pipes, key)
"""


def run_json(folder, *arguments, status=0):
    done = unpin("run", "--json", *arguments, cwd=folder)
    assert done.returncode == status, done.stderr
    return assert_described("run", json.loads(done.stdout))


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
@pytest.mark.parametrize("at", [[], ["--at", "step"]])
def test_a_leak_in_workers_is_one_finding_and_fails_the_check(tmp_path, method, at):
    path = write_repro(tmp_path, WORKERS)
    answer = run_json(tmp_path, *at, "--check", "--", PYTHONS[-1], path, method, status=1)
    (leak,) = leaks_in(answer)
    assert labels(leak)[0].endswith(".CACHE[*]") and leak["bytes_per_step"] == 2 * MIB
    assert leak["fixes"][0]["sites"][0] == {"file": str(path), "line": 5}
    roles = {process["pid"]: process["role"] for process in answer["processes"]}
    assert [roles[pid] for pid in leak["pids"]] == ["worker", "worker"]
    assert (roles[answer["process"]["pid"]], "doubts" in answer) == ("main", False)


def test_workers_are_saved_beside_the_steps_or_left_unread(tmp_path):
    command = ["--at", "step", "--", PYTHONS[0], write_repro(tmp_path, WORKERS), "fork"]
    answer = run_json(tmp_path, "--save", "steps", *command)
    assert leaks_in(report("diff", tmp_path / "steps")) == []
    assert len(leaks_in(report("diff", tmp_path / answer["processes"][1]["folder"]))) == 1
    alone = run_json(tmp_path, "--no-children", *command)
    assert len(alone["processes"]) == 1
    assert "2 Python child processes were not read" in alone["doubts"][0]


def test_a_suppression_covers_a_worker(tmp_path):
    accepted = tmp_path / "accepted.toml"
    accepted.write_text('[[suppress]]\nedge = "__main__.CACHE[*]"\nreason = "It fits."\n')
    command = ["--at", "step", "--", PYTHONS[0], write_repro(tmp_path, WORKERS), "fork"]
    answer = run_json(tmp_path, "--check", "--suppressions", accepted, *command)
    assert (answer["suppressions"][0]["matched"], answer["warnings"]) == (True, [])


def test_lldb_reads_the_workers_too(tmp_path):
    path = write_repro(tmp_path, WORKERS)
    command = f"unpin run --at step --steps 3 -- {PYTHONS[0]} {path} fork"
    # LLDB kills a stopped program when it quits, which would leave the workers behind.
    output = lldb(command, "process detach", folder=tmp_path)
    assert "In worker" in output and "#1 LEAK  8.0 MiB" in output


def test_what_a_worker_inherits_is_not_its_leak(tmp_path):
    source = """
        import gc, os
        gc.disable()
        cycle = [big(4)]; cycle.append(cycle); del cycle
        reading, writing = os.pipe()
        if os.fork() == 0:
            os.close(writing), os.read(reading, 1), os._exit(0)
        def step(): pass
        for _ in range(4): step()
    """
    answer = run_repro(tmp_path, source, "--at", "step")
    assert len(answer["processes"]) == 2
    assert [leak["pids"] for leak in leaks_in(answer)] == [[answer["process"]["pid"]]]


LAUNCHER = """
    import os, subprocess, sys
    KEPT = []
    def step():
        if os.environ["RANK"] == "1": KEPT.append(bytearray(2 << 20))
    if "RANK" not in os.environ:
        names = lambda rank: {"RANK": rank, "LOCAL_RANK": rank, "WORLD_SIZE": "2"}
        command = [sys.executable, __file__]
        start = lambda rank: subprocess.Popen(command, env={**os.environ, **names(rank)})
        sys.exit(max([rank.wait() for rank in [start("0"), start("1")]]))
    assert not {"UNPIN_STARTED_AS", "PYTHONPATH", "LD_PRELOAD"} & os.environ.keys()
    for _ in range(6):
        step()
"""


@pytest.mark.parametrize("options", [[], ["--at", "step", "--steps", 3]])
def test_ranks_make_their_own_steps(tmp_path, python, options):
    path = write_repro(tmp_path, LAUNCHER)
    answer = run_json(tmp_path, *options, "--save", "steps", "--", python, path)
    ranks = {process["pid"]: process["rank"] for process in answer["processes"]}
    assert list(ranks.values()) == [0, 1]
    assert [[ranks[pid] for pid in leak["pids"]] for leak in leaks_in(answer)] == [[1]]
    assert [f["leaking_ranks"] for f in leaks_in(report("merge", tmp_path / "steps"))] == [[1]]


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_child_makes_the_steps_of_a_parent_that_only_waits(tmp_path, python, method):
    source = f"""
        import multiprocessing
        KEPT = []
        def step(): KEPT.append(big(2))
        def train():
            for _ in range(4): step()
        if __name__ == "__main__":
            child = multiprocessing.get_context("{method}").Process(target=train)
            child.start(), child.join()
    """
    answer = run_repro(tmp_path, source, "--at", "step", "--save", "steps", python=python)
    assert [leak["bytes_per_step"] for leak in leaks_in(answer)] == [2 * MIB]
    assert len(leaks_in(report("diff", tmp_path / "steps"))) == 1


def test_of_two_ranks_only_the_one_that_leaks_differs(tmp_path):
    source = """
        import os
        SAMPLES = {}
        def step(): pass
        def main():
            for number in range(5):
                batch = bytearray(2 << 20)
                if os.environ["RANK"] == "0": SAMPLES[number] = memoryview(batch)[:1]
                step()
        main()
    """
    command = ["run", "--at", "step", "--save", "steps", PYTHONS[0], write_repro(tmp_path, source)]
    for rank in "01":
        unpin(*command, cwd=tmp_path, env={"RANK": rank, "WORLD_SIZE": "2"})
    text = unpin("merge", tmp_path / "steps").stdout
    assert [line[:6] for line in text.splitlines() if "differs" in line] == ["Rank 0"]


GROWING_CHILD = """
    import time
    KEPT = []
    parent = os.getpid()
    if os.fork() == 0:
        ctypes.CDLL(None).prctl(0x59616D61, -1, 0, 0, 0)
        os.close(1)
        while os.getppid() == parent: KEPT.append(big(1)), time.sleep(0.05)
        os._exit(0)
"""


def test_watch_reads_workers_and_speaks_in_minutes(tmp_path):
    leader, follower = pty.openpty()
    with Script(tmp_path, GROWING_CHILD) as script:
        options = ["watch", "--pid", script.pid, "--every", 0.2, "--steps", 4, "--check"]
        done = subprocess.run(
            list(map(str, [UNPIN, *options])),
            stdout=subprocess.PIPE,
            stderr=follower,
            text=True,
            env={**os.environ, "TERM": "xterm"},
        )
    shown = os.read(leader, 1 << 16).decode()
    os.close(leader), os.close(follower)
    assert done.returncode == 1
    assert done.stdout.startswith("In worker")
    assert "iB a minute" in done.stdout and " a step" not in done.stdout
    assert shown.count("A MINUTE") > 2 and "\x1b[3A" in shown


def test_fix_patches_a_leak_in_a_worker(tmp_path):
    source = WORKERS.replace("CACHE[key] = bytearray(2 << 20)", "Node()").replace(
        "    CACHE = {}",
        """    class Node:
        def __init__(self):
            self.data = bytearray(2 << 20)
            self.me = self""",
    )
    command = ["--at", "step", "--", PYTHONS[-1], write_repro(tmp_path, source), "spawn"]
    done = unpin("fix", "--json", *command)
    assert json.loads(done.stdout)["findings"][0]["confidence"] == "proven", done.stderr


def test_the_tasks_of_a_pool_are_its_workers_steps(tmp_path):
    source = """
        import multiprocessing
        SEEN = []
        def work(_): SEEN.append(big(1))
        with multiprocessing.get_context("fork").Pool(1) as pool:
            results = pool.map(work, range(20))
        for _ in results: pass
    """
    answer = run_repro(tmp_path, source, python=PYTHONS[-1])
    assert [labels(leak) for leak in leaks_in(answer)] == [["__main__.SEEN[*]"]]


def test_a_python_that_cannot_load_the_agent_gets_none_of_its_variables(tmp_path):
    write_repro(tmp_path, "import os; print(sorted(os.environ))", "child.py")
    source = """
        import subprocess, sys
        for option in ("-sI", "-s"): subprocess.run([sys.executable, option, "child.py"])
    """
    first, second = run_repro(tmp_path, source)["printed"].splitlines()
    assert first == second and "UNPIN_STARTED_AS" not in first
