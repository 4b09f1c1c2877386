"""The plugin in a real LLDB."""

import json
import re
from pathlib import Path

from support import (
    IN_A_COLLECTION,
    LEAKS,
    LLDB,
    PLUGIN,
    ROOT,
    TORCHES,
    UNPIN,
    Program,
    Script,
    faulty_reads,
    labels,
    lldb,
    run,
    without_edits,
)


def test_the_keras_leak_with_the_command_from_the_readme():
    with Program(TORCHES["new"], LEAKS / "is_leaf_closure.py") as program:
        done = run(
            LLDB, "--batch", "-p", program.pid, "-o", f"plugin load '{PLUGIN}'", "-o", "unpin leaks"
        )
        program.process.stdin.close()
        assert program.process.wait() == 0
        program.process.stdin = None
    first = done.stdout[done.stdout.index("#1 ") : done.stdout.index("Fix 2")]
    assert done.returncode == 0
    assert "LEAK  16.0 MiB on cpu · dead cycle × 12" in first
    assert re.search(r"╭▶ function tree_flatten.<locals>.helper +torch/utils/_pytree.py:\d+", first)
    assert re.search(
        r"captures helper\s+│ captures is_leaf\s+function \S*<lambda>.*\s+✂ captures structure",
        first,
    )
    assert re.search(r"Tensor float32\[1024, 1024\] +4.0 MiB", first)
    assert "Stop capturing structure" in first
    assert "keras/src/tree/torchtree_impl.py:39" in first
    assert "\x1b" not in first


def test_every_verb_gives_what_the_command_gives(leaking, tmp_path):
    verbs = ["leaks", "tensors", "why Session", "what-if '__main__.OPEN[*]' 'retry captures retry'"]
    output = lldb(
        *(
            f"unpin {verb} --json -o '{tmp_path}/{number} a.json'"
            for number, verb in enumerate(verbs)
        ),
        f"unpin snapshot -o {tmp_path}/x.unpin",
        f"unpin export -o {tmp_path}/x.svg",
        f"unpin why {tmp_path}/x.unpin Session",
        f"unpin leaks --pid {leaking.pid} --check",
        "unpin help",
        "help unpin",
        pid=leaking.pid,
        folder=tmp_path,
    )
    for number, verb in enumerate(verbs):
        in_shell = run("sh", "-c", f"'{UNPIN}' {verb} --json --pid {leaking.pid}").stdout
        reports = [
            json.loads(text) for text in (in_shell, (tmp_path / f"{number} a.json").read_text())
        ]
        for each in reports:
            del each["process"]
        assert reports[0] == reports[1]
    assert "captures retry" in (tmp_path / "x.svg").read_text()
    for words in (
        "3 instances of Session",
        "--check found a leak",
        "Usage: unpin VERB",
        "what-if ",
    ):
        assert words in output


def test_it_falls_back_on_the_debugger_when_direct_reads_are_refused(leaking, tmp_path):
    lldb(
        f"unpin leaks --json -o {tmp_path}/x.json",
        pid=leaking.pid,
        folder=tmp_path,
        env=faulty_reads("refuse"),
    )
    findings = json.loads((tmp_path / "x.json").read_text())["findings"]
    assert labels(findings[0]) == ["retry captures retry"]
    assert without_edits(findings) == without_edits(leaking.report()["findings"])


def test_errors_leave_the_debugger_and_the_target_alive(leaking, tmp_path):
    (tmp_path / "cut.unpin").write_bytes((ROOT / "tests/data/version-1.unpin").read_bytes()[:999])
    output = lldb(
        f"plugin load '{PLUGIN}'",
        "unpin leaks",
        f"unpin leaks {tmp_path}/cut.unpin",
        "unpin leaks --pid 0",
        f"process attach --pid {leaking.pid}",
        "unpin why",
        "unpin leaks --bogus",
        f"platform shell '{UNPIN}' leaks --pid {leaking.pid}",
        "process detach",
        "unpin tensors",
        folder=tmp_path,
    )
    for words in (
        "nothing to read",
        "cut short",
        "no running process",
        "WHAT",
        "--bogus",
        "already tracing",
        "detached",
    ):
        assert words in output
    assert leaking.ask("1 + 1") == 2


def test_a_stop_inside_a_collection_is_refused(tmp_path):
    with Script(tmp_path, IN_A_COLLECTION) as script:
        output = lldb("unpin leaks", pid=script.pid, folder=tmp_path)
    assert "middle of a garbage collection" in output
    assert "LEAK" not in output


def test_the_plugin_loads_into_a_python_that_imports_lldb():
    source = (
        "import lldb; debugger = lldb.SBDebugger.Create()\n"
        f"debugger.HandleCommand('plugin load \"{PLUGIN}\"'); debugger.HandleCommand('unpin help')"
    )
    # Debian's `lldb -P` names a folder that its package does not use.
    folders = Path(LLDB).resolve().parents[1].glob("lib/python3*/*-packages")
    done = run("/usr/bin/python3", "-c", source, env={"PYTHONPATH": ":".join(map(str, folders))})
    assert (done.returncode, "what-if" in done.stdout) == (0, True), done.stderr
