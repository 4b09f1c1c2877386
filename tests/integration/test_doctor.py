import json
import os
import socket

from support import BUILD, PLUGIN, assert_error, faulty_reads, lldb, unpin

DOUBLES = BUILD / "tests/cuda"
NO_DISPLAY = {"DISPLAY": "", "WAYLAND_DISPLAY": ""}


def checks(*arguments, **environment):
    done = unpin("doctor", "--json", *arguments, env={**NO_DISPLAY, **environment})
    assert (done.returncode, done.stderr) == (0, "")
    rows = json.loads(done.stdout)["checks"]
    assert all(row["ok"] or row["remedy"].endswith(".") for row in rows)
    return {row["name"]: row for row in rows}


def test_where_everything_works(leaking, tmp_path):
    (tmp_path / "gpu").mkdir()
    with socket.socket(socket.AF_UNIX) as display:
        display.bind(str(tmp_path / "wl"))
        found = checks(
            *("--pid", leaking.pid),
            WAYLAND_DISPLAY="wl",
            XDG_RUNTIME_DIR=str(tmp_path),
            LD_LIBRARY_PATH=str(DOUBLES),
            GPU_DOUBLE_FOLDER=str(tmp_path / "gpu"),
            UNPIN_CUPTI_LIBRARY=str(DOUBLES / "libcupti.double.so"),
        )
    for name, words in {
        "lldb": f"loads {PLUGIN}",
        "graphviz": "dot draws",
        "display": "Wayland",
        "cupti": "libcupti.double.so",
        "nvml": "Simulated GPU",
        "interpreter": f"Python {leaking.ask('sys.version.split()[0]')} in process {leaking.pid}",
        "runtimes": "No tensor library",
    }.items():
        assert (found[name]["ok"], words in found[name]["detail"]) == (True, True), found[name]
    assert found["ptrace"]["ok"] or "Yama" in found["ptrace"]["detail"]


def test_where_nothing_does(leaking, tmp_path):
    refused = faulty_reads("refuse")
    refused["LD_LIBRARY_PATH"] += f":{DOUBLES}"
    found = checks(
        *("--pid", leaking.pid), PATH=str(tmp_path), UNPIN_CUPTI_LIBRARY="/absent.so", **refused
    )
    for name, words in {
        "ptrace": "SYS_PTRACE",
        "lldb": "apt install lldb",
        "graphviz": "apt install graphviz",
        "display": "ssh -X",
        "cupti": "UNPIN_CUPTI_LIBRARY",
        "nvml": "nvidia-smi",
        "interpreter": "CAP_SYS_PTRACE",
    }.items():
        assert words in found[name]["remedy"]


def test_programs_that_are_there_but_broken(tmp_path):
    for name in ("lldb", "dot"):
        (tmp_path / name).write_text("#!/bin/sh\necho 'it is broken' >&2; exit 1\n")
        (tmp_path / name).chmod(0o755)
    found = checks("--pid", os.getpid() + (1 << 23), PATH=str(tmp_path), DISPLAY=":987654")
    assert "it is broken" in found["lldb"]["detail"]
    assert "it is broken" in found["graphviz"]["detail"]
    assert "No server" in found["display"]["detail"]
    assert "no running process" in found["interpreter"]["detail"]
    assert_error(unpin("doctor", "1234"), "--pid")


def test_in_lldb_it_checks_the_selected_process(leaking, tmp_path):
    output = lldb("unpin doctor", pid=leaking.pid, folder=tmp_path, env=NO_DISPLAY)
    assert "ok  interpreter  Python 3." in output
    assert "NO  display      Neither" in output
