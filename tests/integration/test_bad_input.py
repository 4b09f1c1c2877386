"""Each gives status 2 and one message, and leaves the target running."""

import os
import shutil

import pytest
from support import (
    ROOT,
    UNPIN,
    UNSUPPORTED_PYTHONS,
    Program,
    Script,
    assert_error,
    faulty_reads,
    run,
    unpin,
)

SAMPLE = ROOT / "tests/data/version-1.unpin"


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["leeks"], "not a verb"),
        (["help", "leeks"], "not a verb"),
        (["leaks"], "--pid PID"),
        (["leaks", "--pid", "abc"], "takes a number"),
        (["leaks", "--pid", "-1"], "--pid"),
        (["leaks", "--pid", "0"], "no running process"),
        (["leaks", "--pid", "4294967297"], "no running process"),
        (["leaks", "--pid", "1", SAMPLE], "Both"),
        (["leaks", SAMPLE, "extra"], "too many"),
        (["leaks", SAMPLE, "--frobnicate"], "--frobnicate"),
        (["leaks", SAMPLE, "--min-bytes", "lots"], "a size such as"),
        (["leaks", "missing.unpin"], "No such file"),
        (["leaks", "/"], "directory"),
        (["leaks", "/dev/zero"], "not an unpin snapshot"),
        (["leaks", "/dev/null"], "empty"),
        (["leaks", SAMPLE, "-o", "/missing/report.txt"], "Cannot write"),
        (["leaks", SAMPLE, "-o", "/dev/full"], "No space"),
        (["why", SAMPLE], "WHAT"),
        (["why", SAMPLE, "0xdead0000"], "No object"),
        (["why", SAMPLE, "NoSuchClass"], "NoSuchClass"),
        (["why", SAMPLE, "9999"], "no finding"),
        (["what-if", SAMPLE], "EDGE"),
        (["what-if", SAMPLE, "no.such_edge"], "No edge"),
        (["snapshot", SAMPLE], "--output"),
        (["export", SAMPLE, "-o", "x.gif"], "dot, svg, png or pdf"),
        (["export", SAMPLE, "--format", "png"], "--output"),
        (["export", SAMPLE, "--finding", "99"], "no finding 99"),
    ],
)
def test_a_wrong_command(arguments, words):
    assert_error(unpin(*arguments), words)


def test_a_process_that_has_exited(leaking):
    leaking.process.kill()
    os.waitid(os.P_PID, leaking.pid, os.WEXITED | os.WNOWAIT)
    assert_error(unpin("leaks", "--pid", leaking.pid), "no running process")


def test_a_process_that_is_not_python(tmp_path):
    source = tmp_path / "wait.cpp"
    source.write_text("""
        #include <sys/prctl.h>
        #include <unistd.h>
        int main() { prctl(PR_SET_PTRACER, getppid()); write(1, "READY\\n", 6); pause(); }""")
    assert run("g++", "-w", source, "-o", tmp_path / "wait").returncode == 0
    with Program(tmp_path / "wait") as program:
        assert_error(unpin("leaks", "--pid", program.pid), "not a Python process")
        assert program.process.poll() is None


@pytest.mark.parametrize("other", UNSUPPORTED_PYTHONS.values())
def test_an_unsupported_version_is_named(other, tmp_path):
    with Script(tmp_path, "", other) as script:
        name = "Python {}.{}".format(*script.version)
        if script.is_free_threaded:
            name += f".{script.ask('sys.version_info.micro')} free-threaded"
        assert_error(unpin("leaks", "--pid", script.pid), name + ",", "3.9 to 3.15")
        assert script.ask("1 + 1") == 2


def test_no_permission(tmp_path):
    # Only CAP_SYS_PTRACE reaches a process that is not dumpable, and root can give that up.
    without_capability = ["setpriv", "--bounding-set=-sys_ptrace", "--inh-caps=-sys_ptrace"]
    with Script(tmp_path, "ctypes.CDLL(None).prctl(4, 0, 0, 0, 0)") as script:
        prefix = without_capability if os.geteuid() == 0 else []
        assert_error(
            run(*prefix, UNPIN, "leaks", "--pid", script.pid), "No permission", "CAP_SYS_PTRACE"
        )
        assert script.ask("1 + 1") == 2


def test_reads_that_the_kernel_refuses(leaking):
    done = unpin("leaks", "--pid", leaking.pid, env=faulty_reads("refuse"))
    assert_error(done, "No permission", "CAP_SYS_PTRACE")


@pytest.mark.parametrize(
    ("kept", "words"), [(5, "cut short"), (30, "cut short"), (-1, "cut short")]
)
def test_a_cut_snapshot(kept, words, tmp_path):
    (tmp_path / "x.unpin").write_bytes(SAMPLE.read_bytes()[:kept])
    assert_error(unpin("leaks", tmp_path / "x.unpin"), words)


def test_a_damaged_snapshot(tmp_path):
    data = bytearray(SAMPLE.read_bytes())
    data[len(data) // 2] ^= 1
    (tmp_path / "x.unpin").write_bytes(data)
    assert_error(unpin("leaks", tmp_path / "x.unpin"), "damaged", "checksum")


def test_a_report_never_replaces_its_snapshot(tmp_path):
    copy = shutil.copy(SAMPLE, tmp_path / "x.unpin")
    assert_error(unpin("leaks", copy, "-o", tmp_path / "." / "x.unpin"), "would replace")
    assert copy.read_bytes() == SAMPLE.read_bytes()


def test_no_graphviz(tmp_path):
    no_dot = {"PATH": str(tmp_path)}
    assert_error(unpin("export", SAMPLE, "-o", tmp_path / "x.svg", env=no_dot), "`dot`", "graphviz")
    assert unpin("export", SAMPLE, "-o", tmp_path / "x.dot", env=no_dot).returncode == 0


def test_a_graphviz_that_fails(tmp_path):
    (tmp_path / "dot").write_text("#!/bin/sh\necho 'Format: not recognized' >&2; exit 1\n")
    (tmp_path / "dot").chmod(0o755)
    done = unpin("export", SAMPLE, "-o", tmp_path / "x.svg", env={"PATH": str(tmp_path)})
    assert_error(done, "not recognized")
    assert not (tmp_path / "x.svg").exists()
