"""The one plugin binary in other versions of LLDB, and through lldb-server."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from dumps import gcore, minidump
from support import LLDB, PYTHONS, faulty_reads, lldb, report, run, without_edits

OTHER_LLDBS = os.environ.get("UNPIN_OTHER_LLDBS", "").splitlines() or [
    pytest.param(None, marks=pytest.mark.left_out)
]


def major_version(program):
    return int(run(program, "--version").stdout.split("version ")[1].split(".")[0])


def findings_in(path):
    return without_edits(json.loads(path.read_text())["findings"])


@pytest.mark.parametrize("other", OTHER_LLDBS)
def test_a_process_and_its_dumps(other, leaking, tmp_path):
    version, live = major_version(other), without_edits(leaking.report()["findings"])
    assert version != major_version(LLDB)
    core = gcore(leaking, tmp_path)
    output = lldb(
        f"unpin leaks --json -o {tmp_path}/live.json",
        "unpin why NoSuchClass",
        "process detach",
        f"target create --core {core} {PYTHONS[0]}",
        f"unpin leaks --json -o {tmp_path}/core.json",
        pid=leaking.pid,
        folder=tmp_path,
        program=other,
    )
    core.unlink()
    assert findings_in(tmp_path / "live.json") == live
    assert "NoSuchClass" in output.split("error: ", 1)[1]
    if version < 18:
        assert "Add --core FILE" in output
    else:
        assert findings_in(tmp_path / "core.json") == live
    if version >= 19:
        dump = minidump(leaking, tmp_path, lldb=other)
        answer = report("leaks", "--core", dump)
        dump.unlink()
        assert (without_edits(answer["findings"]), answer["warnings"]) == (live, [])


@pytest.mark.parametrize("other", OTHER_LLDBS)
def test_stepping_a_program(other, tmp_path):
    (tmp_path / "repro.py").write_text(
        "KEPT = []\ndef step(): KEPT.append(bytearray(1 << 20))\nfor _ in range(9): step()\n"
    )
    output = lldb(
        f"unpin run --at step -- {PYTHONS[0]} {tmp_path}/repro.py",
        "unpin step 3",
        "process kill",
        folder=tmp_path,
        program=other,
    )
    assert "__main__.KEPT[*]" in output


def test_a_remote_target_through_lldb_server(leaking, tmp_path):
    server = Path(LLDB).resolve().with_name("lldb-server")
    reading, writing = os.pipe()
    options = ["--pipe", str(writing), "--attach", str(leaking.pid)]
    with subprocess.Popen(
        [server, "gdbserver", "127.0.0.1:0", *options],
        pass_fds=[writing],
        stdout=subprocess.DEVNULL,
    ) as serving:
        try:
            os.close(writing)
            port = int(os.read(reading, 16).rstrip(b"\0"))
            lldb(
                f"gdb-remote 127.0.0.1:{port}",
                f"unpin leaks --json -o {tmp_path}/x.json",
                "process detach",
                folder=tmp_path,
                env=faulty_reads("refuse"),  # as if the process were on another machine
            )
        finally:
            os.close(reading)
            serving.kill()
    answer = json.loads((tmp_path / "x.json").read_text())
    assert without_edits(answer["findings"]) == without_edits(leaking.report()["findings"])
    assert answer["warnings"] == []
