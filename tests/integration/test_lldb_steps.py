"""Stepping a repro in a real LLDB."""

import json
import signal
import subprocess

from support import LEAKING_REPRO, LLDB, MIB, PLUGIN, PYTHONS, lldb, wait_until, write_repro


def test_steps_with_breakpoints_and_continue_between(tmp_path):
    source = """
        import os
        KEPT = []
        def step(number):
            KEPT.append(bytearray(2 << 20))
            if number in (3, 6): os.getloadavg()
        for number in range(1, 9):
            step(number)
    """
    path = write_repro(tmp_path, source)
    output = lldb(
        f"unpin run --at step -- '{PYTHONS[-1]}' '{path}'",
        "unpin step",
        "breakpoint set --name getloadavg --skip-prologue false",
        "unpin step",
        "unpin step",
        "continue",
        "unpin step 2",
        f"unpin steps --json -o '{tmp_path}/steps.json'",
        "breakpoint list --brief",
        "unpin step 5",
        "unpin step",
        folder=tmp_path,
    )
    position = 0
    for words in [
        "Step 1 (warm-up): cpu 2.0 MiB",
        "Step 2: cpu 4.0 MiB (+2.0 MiB)",
        "__main__.KEPT[*] +2.0 MiB",
        "Stopped before the next step: breakpoint",
        "Step 3: cpu 6.0 MiB (+2.0 MiB)",
        "stop reason = breakpoint",
        "no release seen in 6 steps",
        "Step 8",
        "The program has exited with status 0",
        "The program has ended",
    ]:
        assert words in output[position:], output
        position = output.index(words, position)
    assert "getpriority'" not in output
    answer = json.loads((tmp_path / "steps.json").read_text())
    assert [step["step"] for step in answer["steps"]] == [1, 2, 3, 6, 7]
    assert answer["findings"][0]["bytes_per_step"] == 2 * MIB


def test_ctrl_c_stops_a_step_that_never_ends(tmp_path):
    source = "def step(): pass\nstep()\nopen('stuck', 'w').close()\nwhile True: pass"
    launch = f"unpin run --at step -- '{PYTHONS[0]}' '{write_repro(tmp_path, source)}'"
    commands = [f"plugin load '{PLUGIN}'", launch, "unpin step", "unpin steps", "process kill"]
    command = [
        LLDB,
        "--batch",
        "--no-lldbinit",
        *(word for each in commands for word in ("-o", each)),
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=tmp_path) as debugger:
        wait_until((tmp_path / "stuck").exists)
        debugger.send_signal(signal.SIGINT)
        output = debugger.stdout.read()
    assert "Interrupted before the next step" in output
    assert "No step followed the warm-up" in output


def test_step_launches_the_target_and_says_what_it_missed(tmp_path):
    path = write_repro(tmp_path, LEAKING_REPRO)
    output = lldb(
        "unpin steps",
        f"target create '{PYTHONS[0]}'",
        f"settings set target.run-args '{path}'",
        "unpin step --at stpe",
        "unpin step 3 --at repro.py:7",
        "unpin leaks",
        folder=tmp_path,
    )
    for words in ("no step yet", "Near matches: step", "#1 LEAK  6.0 MiB", "#1 SUSPECT  6.0 MiB"):
        assert words in output
