"""Jobs of many processes: names of files under launchers, `--children` and `merge`."""

import json
import os
import re
import shutil
import socket
import subprocess
import time

import pytest
from schemas import assert_described
from support import (
    MIB,
    PYTHONS,
    ROOT,
    TIMEOUT,
    TORCHES,
    UNPIN,
    Script,
    assert_error,
    labels,
    report,
    run,
    unpin,
    write_repro,
)

HOST = re.sub(r"[^A-Za-z0-9-]", "_", socket.gethostname().partition(".")[0])


def torchrun(rank, size):
    return {"RANK": str(rank), "LOCAL_RANK": str(rank), "WORLD_SIZE": str(size)}


def names_in(folder):
    return sorted(path.name.replace(f".{HOST}.", ".HOST.") for path in folder.iterdir())


def launch(size, *arguments, folder_of):
    """As launchers do, it kills every rank when one fails. Returns their statuses."""
    ranks = [
        subprocess.Popen(
            [UNPIN, "run", *map(str, arguments)],
            env={**os.environ, **torchrun(rank, size)},
            cwd=folder_of(rank),
            start_new_session=True,
        )
        for rank in range(size)
    ]
    deadline = time.monotonic() + TIMEOUT
    while None in (statuses := [rank.poll() for rank in ranks]):
        if any(statuses) or time.monotonic() > deadline:
            for rank in ranks:
                if rank.poll() is None:
                    os.killpg(rank.pid, 9)
        time.sleep(0.002)
    return statuses


# Rank 2 leaks, and every rank has a model.
TRAINING = """
    import os
    RANK, MODEL, KEPT = int(os.environ["RANK"]), bytearray(3 << 20), []

    def step():
        if RANK == 2:
            KEPT.append(bytearray(2 << 20))

    while True:
        step()
"""


@pytest.fixture(scope="module")
def saved_job(tmp_path_factory):
    folder = tmp_path_factory.mktemp("job")
    repro = write_repro(folder, TRAINING.replace("while True", "for _ in range(4)"))
    (folder / "reports").mkdir()
    options = ["--at", "step", "--steps", 3, "--save", "steps", "--json", "-o", "reports/r.json"]
    assert launch(4, *options, "--", PYTHONS[0], repro, folder_of=lambda _: folder) == [0] * 4
    return folder


@pytest.fixture
def steps(saved_job, tmp_path):
    return shutil.copytree(saved_job / "steps", tmp_path / "steps")


def file_of(folder, rank, step):
    return folder / f"step-{step:04}.{HOST}.rank{rank}-of-4.unpin"


DDP = """
    import torch, torch.distributed as dist
    dist.init_process_group("gloo")
    MODEL, HISTORY = torch.nn.Linear(512, 512), []

    def step():
        output = MODEL(torch.ones(1024, 512))
        output.sum().backward()
        dist.all_reduce(MODEL.weight.grad)
        if dist.get_rank() == 2:
            HISTORY.append(output.detach())

    while True:
        step()
"""


@pytest.mark.slow
def test_real_torchrun_with_one_rank_that_leaks(tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    launcher = [TORCHES["old"], "-m", "torch.distributed.run", "--nproc-per-node", 4]
    launcher += ["--master-addr", "127.0.0.1", "--master-port", port, "--no-python"]
    options = ["--at", "step", "--steps", 2, "--save", "steps", "-o", "report.txt"]
    command = [UNPIN, "run", *options, "--", TORCHES["old"], write_repro(tmp_path, DDP)]
    done = run(*launcher, *command, cwd=tmp_path, env={"GLOO_SOCKET_IFNAME": "lo"})
    assert done.returncode == 0, done.stderr
    assert "Traceback" not in done.stderr
    assert len(names_in(tmp_path / "steps")) == 12
    assert "#1 LEAK" in (tmp_path / f"report.{HOST}.rank2-of-4.txt").read_text()
    assert "#1 HELD" in (tmp_path / f"report.{HOST}.rank3-of-4.txt").read_text()
    merged = unpin("merge", tmp_path / "steps", "--check")
    assert merged.returncode == 1
    assert f"Rank 2, on {HOST}, differs: #1 leaks only there." in merged.stdout
    assert "Fix 1 frees 6.0 MiB: __main__.HISTORY[*]" in merged.stdout
    assert merged.stdout.count(" LEAK ") == 1


def test_the_schema_describes_a_rank_and_a_job(saved_job, steps):
    assert_described("run", json.loads(next((saved_job / "reports").iterdir()).read_text()))
    file_of(steps, 1, 4).write_text("damaged")
    merged = assert_described("merge", json.loads(unpin("merge", steps, "--json").stdout))
    assert merged["unreadable"] != []
    assert merged["differences"] != []


def test_merge_points_at_the_rank_that_leaks(saved_job):
    assert names_in(saved_job / "reports") == [f"r.HOST.rank{n}-of-4.json" for n in range(4)]
    assert names_in(saved_job / "steps") == [
        f"step-{step:04}.HOST.rank{rank}-of-4.unpin" for step in range(1, 5) for rank in range(4)
    ]
    done = unpin("merge", saved_job / "steps")
    assert done.returncode == 0
    assert done.stdout.startswith(f"4 ranks on {HOST} · 3 steps after the warm-up\n")
    assert re.search(r"rank 2 +\S+ +11.0 MiB on cpu +#1 \+2.0 MiB a step\n", done.stdout)
    assert (
        "#1 LEAK  8.0 MiB on cpu · 4 items held by __main__.KEPT[*]\n   on rank 2\n" in done.stdout
    )
    assert "#2 HELD  3.0 MiB on cpu · __main__.MODEL · on all 4 ranks\n" in done.stdout
    assert "Warning" not in done.stdout


@pytest.mark.parametrize("pattern", ["steps", "steps/*", "reports", "reports/*", "*s"])
def test_snapshots_and_reports_merge_alike(saved_job, pattern):
    found = report("merge", *saved_job.glob(pattern))
    leak, model = found["findings"]
    assert (labels(leak), leak["ranks"], leak["bytes_per_step"]) == (
        ["__main__.KEPT[*]"],
        [2],
        2 * MIB,
    )
    assert (model["ranks"], model["total_bytes"]) == ([0, 1, 2, 3], 12 * MIB)
    assert [(each["how"], each["ranks"]) for each in found["differences"]] == [("leaks", [2])]
    assert [(each["host"], each["rank"]) for each in found["processes"]] == [
        (HOST, rank) for rank in range(4)
    ]
    assert found["missing_ranks"] == found["unreadable"] == found["warnings"] == []
    text = unpin("merge", *saved_job.glob(pattern), "--check")
    assert text.returncode == 1
    assert re.search(r"Fix 1 frees 8.0 MiB: __main__.KEPT\[\*\].*repro.py:6", text.stdout, re.S)


def test_missing_and_damaged_files_are_named_and_the_rest_reported(steps):
    for step in range(1, 5):
        file_of(steps, 3, step).unlink()
    whole = unpin("merge", steps)
    assert whole.returncode == 0
    assert "Missing: no file was given for rank 3." in whole.stdout
    unchecked = unpin("merge", *steps.glob("*rank[01]*"), "--check")
    assert unchecked.returncode == 2
    assert "No leak found in what was read." in unchecked.stdout
    assert "cannot pass without ranks 2-3" in unchecked.stderr

    os.truncate(file_of(steps, 2, 4), 1000)
    for step in range(1, 5):
        file_of(steps, 0, step).write_text("damaged")
    (steps / "r.other.rank3-of-4.json").write_text('{"schema": 1, "findings": [')
    done = unpin("merge", steps, steps / "absent.unpin")
    assert done.returncode == 2
    assert done.stdout.count("Not read:") == 7
    for name in [file_of(steps, 2, 4).name, "r.other.rank3-of-4.json", "absent.unpin"]:
        assert name in done.stdout
    assert "#1 LEAK  6.0 MiB" in done.stdout
    assert "rank 2: Judged over 2 steps, and others over 3." in done.stdout
    assert "The report lacks" in done.stderr


def test_a_leak_in_a_report_outweighs_the_other_files_of_its_rank(saved_job, steps, tmp_path):
    reports = saved_job / "reports"
    done = unpin("merge", reports, *steps.glob("step-0001*"), "--check")
    assert done.returncode == 1
    assert "rank 2: Of its files, only" in done.stdout
    clean = shutil.copy(next(reports.glob("*rank0*")), tmp_path / f"a.{HOST}.rank2-of-4.json")
    for files in ([clean, reports], [reports, clean]):
        assert unpin("merge", *files, "--check").returncode == 1


def test_the_check_does_not_pass_a_rank_that_was_not_judged(saved_job, steps, tmp_path):
    def refusal(*arguments):
        done = unpin("merge", *arguments, "--check")
        assert done.returncode == 2
        return done.stderr

    assert "rank 0 has no step after the warm-up" in refusal(steps, "--warmup", 4)
    for step in range(2, 5):
        file_of(steps, 2, step).unlink()
    assert "rank 2 has no step after the warm-up" in refusal(steps)

    repro = write_repro(tmp_path, "def step(): pass\nstep(), step(), step(), exit(3)")
    options = ["--at", "step", "--save", "out", "--json", "-o", "out/r.json"]
    unpin("run", *options, "--", PYTHONS[0], repro, env={"UNPIN_RANK": "0"}, cwd=tmp_path)
    for files in ("out", f"out/r.{HOST}.rank0.json"):
        assert "the program of rank 0 failed" in refusal(tmp_path / files)


def test_a_folder_is_one_run_however_it_is_spelt(steps):
    early = [path.name for path in steps.glob("step-000[12]*")]
    done = unpin("merge", *early, *steps.glob("step-000[34]*"), cwd=steps)
    assert done.stdout.startswith(f"4 ranks on {HOST} · 3 steps")


@pytest.mark.parametrize("files", ["steps", "reports"])
def test_merge_lists_problems_for_an_editor(saved_job, files):
    last = unpin("merge", saved_job / files, "--problems").stdout.splitlines()[-1]
    assert last.startswith(f"{saved_job}/repro.py:6: error: #1 leak of 8.0 MiB on cpu on rank 2: ")


def test_merge_refuses_what_has_nothing_for_it(steps, tmp_path):
    (tmp_path / "empty").mkdir()
    (tmp_path / "report.txt").write_text("No leak found.\n")
    assert_error(unpin("merge"), "needs the files")
    assert_error(unpin("merge", tmp_path / "empty"), "has no snapshot")
    assert_error(unpin("merge", tmp_path / "report.txt"), "neither a snapshot", "--json")
    assert_error(unpin("merge", steps, "-o", file_of(steps, 1, 1)), "would replace")


@pytest.mark.parametrize(
    ("sources", "how", "words"),
    [
        ([(2, 4), (0, 4), (2, 4)], "does_not_leak", "differs: #1 leaks everywhere else."),
        ([(2, 1), (2, 4), (2, 1)], "larger", "differs: #1 has 8.0 MiB there, and typically 2.0"),
    ],
)
def test_other_ways_to_differ(steps, tmp_path, sources, how, words):
    (tmp_path / "job").mkdir()
    for rank, (source, last) in enumerate(sources):
        for step in range(1, 5) if how == "does_not_leak" else [last]:
            copy = tmp_path / f"job/step-{step:04}.node{rank}.rank{rank}-of-3.unpin"
            shutil.copy(file_of(steps, source, step), copy)
    found = report("merge", tmp_path / "job")
    assert [(each["how"], each["ranks"]) for each in found["differences"]] == [(how, [1])]
    assert f"Rank 1, on node1, {words}" in unpin("merge", tmp_path / "job").stdout


def test_a_folder_of_ranks_and_the_verbs_of_one_process(steps, saved_job):
    assert_error(unpin("diff", steps), "several ranks", "unpin merge", "step-*.")
    found = report("diff", *steps.glob("*rank2*"))
    assert [step["step"] for step in found["steps"]] == [1, 2, 3, 4]
    assert found["findings"][0]["verdict"] == "leak"
    again = ["run", "--save", steps, "--", PYTHONS[0], saved_job / "repro.py"]
    for variables in [{}, torchrun(1, 4), torchrun(5, 8)]:
        assert_error(unpin(*again, env=variables), "earlier run")


SLURM_JOB = {"SLURM_JOB_ID": "7", "SLURM_NTASKS": "4", "SLURM_PROCID": "0"}
SRUN = {**SLURM_JOB, "SLURM_STEP_ID": "0", "SLURM_STEP_NUM_TASKS": "4"}
NAMES = [
    ({"OMPI_COMM_WORLD_RANK": "3", "OMPI_COMM_WORLD_SIZE": "8", "RANK": "0"}, "rank3-of-8"),
    ({"PMI_RANK": "0", "PMI_SIZE": "2"}, "rank0-of-2"),
    ({"PMIX_RANK": "5"}, "rank5"),
    ({"RANK": "0"}, "rank0"),
    (SRUN, "rank0-of-4"),
    ({**SRUN, **torchrun(9, 32)}, "rank9-of-32"),
    ({**SRUN, "UNPIN_RANK": "6"}, "rank6"),
    (SLURM_JOB, None),
    ({**SRUN, "SLURM_STEP_NUM_TASKS": "1", "PMIX_RANK": "0"}, None),
    ({**SRUN, "SLURM_PTY_PORT": "4000"}, None),
    ({**SRUN, "UNPIN_RANK": "none"}, None),
    (torchrun(0, 1), None),
    ({"RANK": "captain"}, None),
]


def test_each_launcher_names_the_output_and_a_lone_process_does_not(leaking, tmp_path):
    for index, (variables, name) in enumerate(NAMES):
        folder = tmp_path / str(index)
        folder.mkdir()
        unpin("snapshot", "--pid", leaking.pid, "-o", folder / "f.unpin", env=variables)
        assert names_in(folder) == [f"f.HOST.{name}.unpin" if name else "f.unpin"], variables
    assert_error(unpin("leaks", "--pid", leaking.pid, env={"UNPIN_RANK": "-1"}), "UNPIN_RANK")
    # A stream keeps its name, and so does the report on a file.
    assert "#1 LEAK" in unpin("leaks", "--pid", leaking.pid, "-o", "/dev/stdout", env=SRUN).stdout
    unpin("leaks", folder / "f.unpin", "-o", folder / "f.txt", env=SRUN)
    assert names_in(folder) == ["f.txt", "f.unpin"]


# Rank 1 is slow. With SHARED, each step has a collective, which fails if the other rank is gone.
UNEVEN = """
    import os, socket, time
    RANK, KEPT, LINK = int(os.environ["RANK"]), [], None
    if "SHARED" in os.environ:
        os.chdir(os.environ["SHARED"])
        LINK = socket.socket(socket.AF_UNIX)
        if RANK == 0:
            LINK.bind("link")
            LINK.listen()
            LINK = LINK.accept()[0]
        while RANK == 1 and LINK.connect_ex("link"):
            time.sleep(0.01)

    def step():
        if LINK:
            LINK.send(b"x")
            assert LINK.recv(1)
        if RANK == 0 and len(KEPT) < 4:
            KEPT.append(bytearray(2 << 20))
        time.sleep(0.4 if RANK == 1 else 0.01)

    for _ in range(int(os.environ["STEPS"])):
        step()
"""


@pytest.mark.parametrize("job", ["on one machine", "ends by itself", "on two machines"])
def test_a_rank_that_fails_the_check_lets_the_others_write(tmp_path, monkeypatch, job):
    # Ranks in different folders do not see each other, just as on different machines.
    folders = [tmp_path, tmp_path / "other" if job == "on two machines" else tmp_path]
    folders[1].mkdir(exist_ok=True)
    if job == "on two machines":
        monkeypatch.setenv("SHARED", str(tmp_path))
    monkeypatch.setenv("STEPS", "3" if job == "ends by itself" else "1000000")
    options = ["--at", "step", "--check", "--json", "-o", tmp_path / "r.json"]
    options += [] if job == "ends by itself" else ["--steps", 2]
    command = ["--", PYTHONS[0], write_repro(tmp_path, UNEVEN)]
    assert launch(2, *options, *command, folder_of=folders.__getitem__)[0] == 1
    for rank in range(2):
        written = json.loads((tmp_path / f"r.{HOST}.rank{rank}-of-2.json").read_text())
        assert (written["rank"], written["judged_steps"]) == (rank, 2)


def test_each_rank_that_runs_out_of_memory_has_its_file(tmp_path):
    write_repro(tmp_path, "class OutOfMemoryError(Exception): pass", "torch/cuda.py")
    source = """
        import torch.cuda, json
        KEPT = [bytearray(2 << 20)]
        try:
            raise torch.cuda.OutOfMemoryError("out of memory")
        except Exception:
            pass
    """
    command = ["--on-oom", "--save", "out", "--", PYTHONS[0], write_repro(tmp_path, source)]
    assert unpin("run", *command, env=torchrun(1, 2), cwd=tmp_path).returncode == 0
    (name,) = names_in(tmp_path / "out")
    assert re.fullmatch(r"oom-\d+\.HOST\.rank1-of-2\.unpin", name)
    merged = unpin("merge", tmp_path / "out").stdout
    assert "rank 1: It ran out of memory" in merged
    assert "__main__.KEPT" in merged


# A launcher that is itself a task of srun, a shell around each rank, and a worker of rank 1.
TREE = """
    import subprocess
    RANK = '''
    import ctypes, gc, os, sys
    gc.disable()
    is_worker = os.environ["RANK"] == "1" and os.fork() == 0
    ctypes.CDLL(None).prctl(0x59616D61, int(sys.argv[1]), 0, 0, 0)
    KEPT = []
    os.write(1, b"started\\\\n")
    while line := os.read(0, 1) if not is_worker else os.read(int(sys.argv[2]), 1):
        KEPT.append(bytearray(2 << 20))
        os.write(1, b"grown\\\\n")
    '''
    never, _ = os.pipe()
    shell = ["sh", "-c", '"$@"; exit', "sh"]
    ranks = [
        subprocess.Popen(
            [*shell, sys.executable, "-c", RANK, str(os.getppid()), str(never)],
            env=dict(os.environ, RANK=str(rank), LOCAL_RANK=str(rank), WORLD_SIZE="3"),
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, pass_fds=[never], bufsize=0,
        )
        for rank in range(3)
    ]
    for rank in [*ranks, ranks[1]]:
        rank.stdout.readline()
    def grow(rank):
        ranks[rank].stdin.write(b"x")
        ranks[rank].stdout.readline()
"""


@pytest.fixture
def tree(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        for name, value in SRUN.items():
            patch.setenv(name, value)
        script = Script(tmp_path, TREE)
    with script:
        yield script


def test_children_are_saved_by_rank_or_else_by_pid(tree, tmp_path):
    (tmp_path / "out").mkdir()
    for name in ["before", "between", "after"]:
        tree.ask("grow(2)")
        outputs = tree.report("snapshot", "--children", "-o", tmp_path / f"out/{name}.unpin")
    assert_described("snapshot", outputs)
    worker = next(each["pid"] for each in outputs["outputs"] if each["worker_of"] == 1)
    assert names_in(tmp_path / "out")[:5] == [
        f"after.HOST.pid{tree.pid}.unpin",
        "after.HOST.rank0-of-3.unpin",
        f"after.HOST.rank1-of-3.pid{worker}.unpin",
        "after.HOST.rank1-of-3.unpin",
        "after.HOST.rank2-of-3.unpin",
    ]
    merged = unpin("merge", tmp_path / "out").stdout
    assert merged.startswith(f"3 ranks and 2 processes on {HOST} · 2 steps after the warm-up")
    assert f"process {worker} of rank 1" in merged
    assert f"Rank 2, on {HOST}, differs: #1 leaks only there." in merged
    assert "+2.0 MiB a step" in merged
    assert "Warning" not in merged


def test_leaks_of_children_is_one_report(tree):
    tree.ask("[grow(0) for _ in range(3)]")
    found = assert_described("leaks", tree.report("leaks", "--children"))
    assert [each["rank"] for each in found["processes"]] == [0, 1, 2, None, None]
    assert (found["findings"][0]["ranks"], found["findings"][0]["bytes"]) == ([0], 6 * MIB)
    assert [(each["how"], each["ranks"]) for each in found["differences"]] == [("larger", [0])]
    assert found["warnings"] == []
    (warning,) = report("leaks", "--children", "--pid", found["processes"][0]["pid"])["warnings"]
    assert "1 of the job's 3 ranks" in warning


def test_children_that_cannot_be_read_are_named(tree, tmp_path):
    holder = """
        import ctypes, sys
        assert ctypes.CDLL(None).ptrace(0x4206, int(sys.argv[1]), None, None) == 0  # PTRACE_SEIZE
        print(flush=True)
        input()
    """
    rank = tree.report("leaks", "--children")["processes"][1]["pid"]
    command = [PYTHONS[0], write_repro(tmp_path, holder), str(rank)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as debugger:
        debugger.stdout.readline()
        leaks = unpin("leaks", "--pid", tree.pid, "--children")
        saved = unpin("snapshot", "--pid", tree.pid, "--children", "-o", tmp_path)
        debugger.stdin.write(b"\n")
    assert (leaks.returncode, saved.returncode) == (2, 2)
    assert leaks.stdout.startswith("2 ranks and 2 processes")
    assert saved.stdout.count("Wrote ") == 4
    for done in (leaks, saved):
        assert re.search(rf"Not read: rank 1: .*{debugger.pid}", done.stdout)


def test_children_needs_a_live_tree_with_python(steps):
    assert_error(unpin("leaks", file_of(steps, 0, 1), "--children"), "running processes")
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as other:
        assert_error(unpin("leaks", "--pid", other.pid, "--children"), "runs Python")


def test_the_benchmark_on_a_few_ranks():
    done = run(PYTHONS[0], ROOT / "tests/bench/merge.py", "--unpin", UNPIN, "--ranks", 20)
    assert done.returncode == 0, done.stderr
    assert "20 ranks" in done.stdout
