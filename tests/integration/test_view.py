"""The viewer as a program: `unpin view` from a shell and from LLDB, and `--screenshot`."""

import json
import os
import re
import shlex
import shutil
import signal
import struct
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest
from support import (
    BUILD,
    LLDB,
    PLUGIN,
    PYTHONS,
    ROOT,
    UNPIN,
    assert_error,
    report,
    run,
    unpin,
    wait_until,
)

VIEWER = BUILD / "bin/unpin-viewer"
SAMPLE = ROOT / "tests/data/version-1-tensors.unpin"
NO_DISPLAY = {"DISPLAY": "", "WAYLAND_DISPLAY": "", "QT_QPA_PLATFORM": ""}
LOOP = """\
KEPT, SLOTS = [], []
def step():
    KEPT.append(bytearray(1 << 20))
    SLOTS.extend([None] * 100)
for _ in range(4):
    step()
"""


@pytest.fixture
def desktop(tmp_path):
    """The environment of an X server of our own."""
    command = ["Xvfb", "-displayfd", "1", "-noreset", "-screen", "0", "1600x1000x24"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        display = ":" + server.stdout.readline().decode().strip()
        yield {**NO_DISPLAY, "DISPLAY": display, "XDG_CONFIG_HOME": str(tmp_path)}
        server.terminate()


@pytest.fixture
def loop(tmp_path):
    """The arguments of `unpin run` for four steps that leak."""
    (tmp_path / "loop.py").write_text(LOOP)
    return ["--at", "step", "--", PYTHONS[0], str(tmp_path / "loop.py")]


def window_called(pid, title, desktop):
    assert Path(f"/proc/{pid}").exists(), "the viewer has gone"
    return run("xdotool", "search", "--all", "--pid", pid, "--name", title, env=desktop).stdout


@contextmanager
def window_of(pid, title, desktop):
    """Waits until the viewer shows a snapshot, and ends it afterwards."""
    try:
        wait_until(lambda: window_called(pid, title, desktop))
        yield
    finally:
        os.kill(pid, signal.SIGKILL)


def go_back_to_the_first_step(pid, desktop):
    window = window_called(pid, "step-", desktop).split()[0]

    def step_back():
        run("xdotool", "windowfocus", window, "key", "shift+F7", env=desktop)
        return window_called(pid, "step-0001.unpin", desktop)

    wait_until(step_back)


def size_of(png):
    contents = png.read_bytes()
    assert contents.startswith(b"\x89PNG")
    return struct.unpack(">II", contents[16:24])


def test_view_returns_while_the_window_stays_open(desktop):
    done = unpin("view", SAMPLE, "--json", env=desktop)
    assert (done.returncode, done.stderr) == (0, "")
    pid = json.loads(done.stdout)["viewer_pid"]
    with window_of(pid, SAMPLE.name, desktop):
        assert os.getsid(pid) == pid, "Ctrl-C at the prompt would reach it"


def test_the_viewer_is_given_the_suppressions(desktop, tmp_path):
    file = tmp_path / "unpin.toml"
    file.write_text("[[suppress]]\nedge = '*'\n")
    picture = ("--screenshot", tmp_path / "x.png")
    done = run(VIEWER, SAMPLE, *picture, env={"UNPIN_SUPPRESSIONS": str(file)})
    assert (done.returncode, "has no reason" in done.stderr) == (2, True)
    file.write_text(file.read_text() + "reason = 'Accepted.'\n")
    done = unpin("view", SAMPLE, "--suppressions", file, "--json", env=desktop)
    pid = json.loads(done.stdout)["viewer_pid"]
    with window_of(pid, SAMPLE.name, desktop):
        assert f"--suppressions={file}" in Path(f"/proc/{pid}/cmdline").read_text().split("\0")


def test_view_of_a_process_leaves_no_file_unless_asked(leaking, desktop, tmp_path):
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    done = unpin("view", "--pid", leaking.pid, env={**desktop, "TMPDIR": str(scratch)})
    with window_of(int(re.findall(r"\d+", done.stdout)[0]), f"process {leaking.pid}", desktop):
        assert not list(scratch.rglob("*unpin*"))
        assert leaking.ask("len(OPEN)") == 3

    kept = tmp_path / "kept.unpin"
    done = unpin("view", "--pid", leaking.pid, "-o", kept, "--json", env=desktop)
    with window_of(json.loads(done.stdout)["viewer_pid"], kept.name, desktop):
        assert report("leaks", kept)["findings"][0]["verdict"] == "leak"


def test_view_from_lldb_outlives_the_debugger(leaking, desktop):
    commands = ["-o", f"plugin load '{PLUGIN}'", "-o", "unpin view", "-o", "unpin leaks"]
    done = run(LLDB, "--batch", "--no-lldbinit", "-p", leaking.pid, *commands, env=desktop)
    pid = int(re.search(r"The viewer is open, as process (\d+)", done.stdout)[1])
    with window_of(pid, f"process {leaking.pid}", desktop):
        assert "#1 LEAK" in done.stdout
        assert leaking.ask("len(OPEN)") == 3


def test_view_of_a_folder_opens_its_last_step_and_keeps_the_others(loop, desktop, tmp_path):
    steps = tmp_path / "steps"
    assert unpin("run", "--save", steps, *loop).returncode == 0
    done = unpin("view", steps, "--json", env=desktop)
    shutil.rmtree(steps)
    pid = json.loads(done.stdout)["viewer_pid"]
    with window_of(pid, "step-0004.unpin", desktop):
        go_back_to_the_first_step(pid, desktop)


def test_the_steps_taken_in_lldb_outlive_it(loop, desktop, tmp_path):
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    commands = [f"plugin load '{PLUGIN}'", f"unpin run {shlex.join(loop)}", "unpin step 2"]
    options = [word for command in [*commands, "unpin view"] for word in ("-o", command)]
    done = run(LLDB, "--batch", "--no-lldbinit", *options, env={**desktop, "TMPDIR": str(scratch)})
    pid = int(re.search(r"The viewer is open, as process (\d+)", done.stdout)[1])
    with window_of(pid, "step-0003.unpin", desktop):
        assert not list(scratch.rglob("*.unpin"))
        go_back_to_the_first_step(pid, desktop)


def test_a_series_may_have_more_steps_than_the_limit_on_open_files(tmp_path):
    for step in range(1, 41):
        (tmp_path / f"step-{step}.unpin").symlink_to(SAMPLE)
    limited = ["sh", "-c", 'ulimit -Sn 32 && exec "$@"', "sh"]
    done = run(*limited, VIEWER, tmp_path, "--screenshot", tmp_path / "shot.png")
    assert (done.returncode, done.stderr) == (0, "")
    assert size_of(tmp_path / "shot.png") == (1400, 860)


def test_a_bad_series_is_explained(tmp_path):
    shot = ["--screenshot", tmp_path / "x.png"]
    assert_error(run(VIEWER, "--steps", *shot), "--steps needs")
    assert_error(run(VIEWER, tmp_path, *shot), "has no file named like", "--save")
    assert_error(run(VIEWER, "--steps", SAMPLE, tmp_path / "none", *shot), "Cannot read", "none")
    (tmp_path / "step-1.unpin").write_bytes(SAMPLE.read_bytes()[:-9] + b"123456789")
    assert_error(run(VIEWER, tmp_path, *shot), "step-1.unpin is damaged")


def test_no_display_is_explained():
    assert_error(run(VIEWER, SAMPLE, env=NO_DISPLAY), "no display", "--screenshot")
    assert_error(unpin("view", SAMPLE, env=NO_DISPLAY), "no display", "ssh -X")
    unreachable = {**NO_DISPLAY, "DISPLAY": "not a display", "QT_QPA_PLATFORM": "xcb"}
    assert_error(unpin("view", SAMPLE, env=unreachable), "Cannot open a window", "--screenshot")


def test_view_says_what_is_missing_or_damaged(tmp_path):
    damaged = tmp_path / "damaged.unpin"
    damaged.write_bytes(SAMPLE.read_bytes()[:-9] + b"123456789")
    assert_error(unpin("view", damaged, env=NO_DISPLAY), "damaged")
    assert_error(unpin("view", tmp_path / "none.unpin", env=NO_DISPLAY), "Cannot read")
    assert_error(run(VIEWER, damaged, "--screenshot", tmp_path / "x.png"), "damaged")
    assert not (tmp_path / "x.png").exists()
    alone = shutil.copy(UNPIN, tmp_path)
    assert_error(run(alone, "view", SAMPLE, env={"PATH": str(tmp_path)}), "scripts/build")


def test_screenshots_need_no_display_and_follow_the_options(leaking, tmp_path):
    snapshot = tmp_path / "leaks.unpin"
    report("snapshot", "--pid", leaking.pid, "-o", snapshot)
    env = {**NO_DISPLAY, "XDG_CONFIG_HOME": str(tmp_path / "settings")}
    shot = tmp_path / "shot.png"
    pictures = set()
    for options in [[], ["--theme", "dark"], ["--finding", 2], ["--tab", "tensors"]]:
        done = run(VIEWER, snapshot, "--screenshot", shot, *options, env=env)
        assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
        assert size_of(shot) == (1400, 860)
        pictures.add(shot.read_bytes())
    assert len(pictures) == 4
    hidpi = {**env, "QT_SCALE_FACTOR": "2"}
    run(VIEWER, snapshot, SAMPLE, "--screenshot", shot, "--size", "1000x700", env=hidpi)
    assert size_of(shot) == (2000, 1400)
    assert not list(tmp_path.glob("settings/unpin/*"))


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        (["--colour"], "Unknown option"),
        (["--theme", "sepia"], "light or dark"),
        (["--size", "9x9"], "640x480"),
        (["--finding", "0"], "a number from 1"),
        (["--finding", "99"], "no finding 99"),
        (["--tab", "plots"], "no tab"),
        (["--detach"], "--detach"),
        (["--screenshot", "x.jpg"], ".png"),
        (["--screenshot", "no/such/folder.png"], "Cannot write"),
    ],
)
def test_bad_options(options, complaint, tmp_path):
    assert_error(run(VIEWER, SAMPLE, "--screenshot", "x.png", *options, cwd=tmp_path), complaint)


def test_an_installed_copy_has_its_icon_and_finds_its_viewer(tmp_path):
    assert run("cmake", "--install", BUILD, "--prefix", tmp_path).returncode == 0
    entry = (tmp_path / "share/applications/unpin-viewer.desktop").read_text()
    assert (tmp_path / "bin" / re.search(r"^Exec=(\S+)", entry, re.M)[1]).exists()
    icon = re.search(r"^Icon=(\S+)", entry, re.M)[1]
    assert (tmp_path / f"share/icons/hicolor/scalable/apps/{icon}.svg").exists()
    assert_error(run(tmp_path / "bin/unpin", "view", SAMPLE, env=NO_DISPLAY), "no display")
