"""The trials of `unpin fix`, and how it hands over what passed."""

import os
import shlex
import signal
import subprocess

import pytest
from patches import (
    STREAMS,
    assert_no_leak,
    changed_lines,
    fix,
    git_apply,
    program,
    results,
    write_program,
)
from support import PYTHONS, UNPIN, assert_error, lldb, run, unpin, wait_until

# The first candidate is a proxy, under which the step does what is given.
PARTS = """
    class Part:
        def __init__(self, owner):
            self.owner = owner

    class Whole:
        def __init__(self):
            self.data = big()
            self.part = Part(self)

    def step():
        whole = Whole()
        if whole.part.owner is not whole:
            {}
"""

LIBRARY = """\
class Reader:
    def __init__(self, size):
        self.data = bytearray(size)
        self._on_read = self.count

    def count(self):
        return len(self.data)

    def read(self):
        return self._on_read()
"""


def fix_in_text(folder, *options, command=("repro.py",), **keywords):
    return unpin(
        "fix", "--at", "step", *options, "--", PYTHONS[0], *command, cwd=folder, **keywords
    )


def test_the_report_and_its_diff(tmp_path):
    path = write_program(tmp_path, STREAMS)
    done = fix_in_text(tmp_path)
    assert done.returncode == 0
    assert done.stderr.startswith("unpin: The program will run several times")
    assert "#1, trial 1: Let go of chunk after its last use." in done.stderr
    assert "#1 LEAK  +2.0 MiB a step · sizes() local chunk" in done.stdout
    assert "Tried: +2.0 MiB a step before, " in done.stdout
    assert "the program ended with status 0, as before." in done.stdout
    assert "this one run stopped growing and still ended well" in done.stdout
    assert (os.listdir(tmp_path), path.read_text()) == (["repro.py"], program(STREAMS))
    git_apply(tmp_path, done.stdout)
    assert path.read_text() == program(STREAMS).replace("needed\n", "needed\n        del chunk\n")


@pytest.mark.parametrize("how", ["script", "module", "import", "runpy"])
def test_the_edit_is_laid_over_however_the_file_is_run(tmp_path, how):
    write_program(tmp_path, STREAMS)
    command = {
        "script": ["repro.py"],
        "module": ["-m", "repro"],
        "import": ["-c", "import repro"],
        "runpy": ["-c", f"import runpy; kept = runpy.run_path({str(tmp_path / 'repro.py')!r})"],
    }[how]
    env = {"PYTHONPYCACHEPREFIX": str(tmp_path / "bytecode")}
    assert results(fix(tmp_path, command=command, env=env)) == ["passed"]
    again = unpin(
        "run", "--at", "step", "--check", "--", PYTHONS[0], *command, cwd=tmp_path, env=env
    )
    assert again.returncode == 1, "the edit got into the cached bytecode"


def test_an_edited_script_sees_itself_as_usual(tmp_path, every_python):
    checks = """
    import inspect, os, sys
    assert (__name__, sys.argv, sys.path[0]) == ("__main__", ["repro.py", "x"], os.getcwd())
    assert __file__ == os.path.abspath("repro.py") and sys.modules["__main__"].step is step
    assert inspect.getsource(step).startswith("def step")
    """
    write_program(tmp_path, STREAMS + checks)
    assert results(fix(tmp_path, python=every_python, command=["repro.py", "x"])) == ["passed"]


def test_the_line_of_at_moves_with_the_edit(tmp_path):
    lines = write_program(tmp_path, STREAMS).read_text().splitlines()
    assert results(fix(tmp_path, at=f"repro.py:{len(lines)}")) == ["passed"]


@pytest.mark.parametrize(
    ("reaction", "options", "words"),
    [
        ("raise KeyError('lost')", [], "ended with status 1: KeyError: 'lost'"),
        ("raise SystemExit(0)", [], "The program"),
        ("globals().setdefault('KEPT', []).append(big())", ["--trials", 2], "KEPT"),
        ("__import__('signal').pause()", ["--trial-time", 20], "time limit"),
    ],
)
def test_an_edit_that_fails_is_reported_and_never_offered(tmp_path, reaction, options, words):
    write_program(tmp_path, PARTS.format(reaction))
    answer = fix(tmp_path, *options)
    first = answer["repairs"][0]["trials"][0]
    assert "weakref.proxy" in first["summary"]
    assert first["result"] != "passed" and words in first["outcome"]
    assert results(answer)[-1] == "passed"
    assert "weakref.proxy(" not in str(answer["findings"]) + answer["patch"]["diff"]


def test_trials_are_bounded(tmp_path):
    write_program(tmp_path, PARTS.format("raise KeyError"))
    answer = fix(tmp_path, "--trials", 1, "--write")
    assert results(answer) == ["failed"]
    assert "--trials allows more" in answer["repairs"][0]["obstacle"]
    assert not any(each["edits"] for each in answer["findings"][0]["fixes"])
    assert not answer["patch"]["written"]


def test_the_test_command_runs_with_the_edit(tmp_path):
    write_program(tmp_path, PARTS.format("pass"))
    check = "import repro; whole = repro.Whole(); assert whole.part.owner is whole, 'a copy'"
    answer = fix(tmp_path, "--test", shlex.join([PYTHONS[0], "-c", check]))
    first, second = answer["repairs"][0]["trials"]
    assert first["outcome"] == "The test command failed: AssertionError: a copy"
    assert second["outcome"].endswith("The test command passed.")


def test_a_test_command_that_never_loads_the_edit_says_so(tmp_path):
    write_program(tmp_path, STREAMS)
    (trial,) = fix(tmp_path, "--test", "true")["repairs"][0]["trials"]
    assert trial["result"] == "passed"
    assert "without importing repro.py" in trial["outcome"]


def test_a_leak_that_does_not_repeat_gets_no_patch(tmp_path):
    once = """
    import os
    if os.path.exists("warm"):
        def step(): pass
    open("warm", "w").close()
    """
    write_program(tmp_path, STREAMS + once)
    answer = fix(tmp_path)
    assert results(answer) == []
    assert "does not leak as it did" in answer["repairs"][0]["obstacle"]


def test_a_leak_with_two_holders_gets_both_edits(tmp_path):
    source = """
        FIRST, SECOND = [], []

        def step():
            data = big()
            FIRST.append(data)
            SECOND.append(data)
    """
    write_program(tmp_path, source)
    answer = fix(tmp_path)
    assert results(answer) == ["partial", "passed"]
    best = answer["findings"][0]["fixes"][0]
    assert sorted(edit["text"].strip() for edit in best["edits"]) == [
        "del FIRST[:-1]",
        "del SECOND[:-1]",
    ]
    assert "Older entries are lost" in best["change"]["caveat"]


def test_an_endless_program_is_tried_for_its_steps(tmp_path):
    path = write_program(tmp_path, STREAMS)
    path.write_text(path.read_text().replace("for _ in range(5)", "while True"))
    assert results(fix(tmp_path, "--steps", 4)) == ["passed"]


SPELLINGS = {
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "a byte-order mark": lambda text: text.encode("utf-8-sig"),
    "Latin-1": lambda text: ("# coding: latin-1\n" + text).encode("latin-1"),
    "tabs": lambda text: text.replace("    ", "\t").encode(),
    "two spaces and a form feed": lambda text: ("\f\n" + text.replace("    ", "  ")).encode(),
    "no last line end": lambda text: text.rstrip("\n").encode(),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("delivery", ["--write", "--output"])
def test_the_file_keeps_its_spelling(tmp_path, spelling, delivery):
    source = (
        "class Café:  # crème\n"
        "    def __init__(self):\n"
        "        self.naïve, self.action = bytearray(2 << 20), self.size  # brûlée\n"
        "    def size(self):\n"
        "        return len(self.naïve)\n"
        "def step():\n"
        "    __import__('gc').disable(); café = Café(); assert café.action()\n"
        "for _ in range(5): step()\n"
    )
    wanted = "import weakref\n\n" + source.replace("action()", "action()()")
    wanted = wanted.replace("self.size  #", "weakref.WeakMethod(self.size)  #")
    path = tmp_path / "my repro.py"
    path.write_bytes(SPELLINGS[spelling](source))
    path.chmod(0o750)
    options = [delivery, "out.diff"][: 1 + (delivery == "--output")]
    done = fix_in_text(tmp_path, *options, command=[path.name])
    assert done.returncode == 0, done.stderr
    if delivery == "--output":
        git_apply(tmp_path, (tmp_path / "out.diff").read_bytes())
    else:
        assert path.stat().st_mode & 0o777 == 0o750
    assert path.read_bytes() == SPELLINGS[spelling](wanted)


def test_write_spares_a_file_that_has_changed_since(tmp_path):
    path = write_program(tmp_path, STREAMS)
    done = fix_in_text(tmp_path, "--write", "--test", "echo '# mine' >> repro.py")
    assert done.returncode == 2
    assert "repro.py has changed since unpin read it" in done.stderr
    assert path.read_text() == program(STREAMS) + "# mine\n"
    assert "+        del chunk" in done.stdout


def test_source_cannot_steer_the_terminal(tmp_path):
    write_program(tmp_path, STREAMS.replace("all that is needed", "\x1b[2J"))
    done = fix_in_text(tmp_path)
    assert "\x1b" not in done.stdout + done.stderr
    assert "--output gives the exact diff" in done.stdout


def test_a_library_gets_a_report_and_its_user_a_workaround(tmp_path):
    packages = tmp_path / "site-packages"
    (packages / "reading").mkdir(parents=True)
    library = packages / "reading/__init__.py"
    library.write_text('__version__ = "1.4"\n\n' + LIBRARY)
    original = library.read_text()
    source = (
        "import reading\n\ndef step():\n    reader = reading.Reader(2 << 20)\n    reader.read()"
    )
    path = write_program(tmp_path, source)
    env = {"PYTHONPATH": str(packages)}
    done = fix_in_text(tmp_path, "--output", "leak.diff", env=env)
    assert "Workaround in your code" in done.stdout, done.stderr
    assert changed_lines((tmp_path / "leak.diff").read_text()) == ["gc.collect()"]
    report = (tmp_path / "leak.reading.md").read_text()
    for words in ("Memory leak in reading 1.4", "✂ ._on_read", "2.0 MiB a step before"):
        assert words in report

    answer = fix(tmp_path, "--write", env=env)
    assert "gc.collect" not in str(answer["findings"][0]["fixes"][0]["edits"])
    assert (library.read_text(), "gc.collect()" in path.read_text()) == (original, True)
    write_program(tmp_path, source)
    git_apply(packages, report)
    assert_no_leak(tmp_path, env=env)


def test_a_leak_in_native_code_gets_advice_and_the_reason(tmp_path):
    source = "import ctypes\ndef step(): ctypes.pythonapi.Py_IncRef(ctypes.py_object(big()))"
    write_program(tmp_path, source)
    done = fix_in_text(tmp_path, "--check")
    assert done.returncode == 1
    assert "Py_DECREF" in done.stdout and "unpin edits only Python" in done.stdout


def test_a_clean_program_runs_once(tmp_path):
    write_program(tmp_path, "print('ran')\ndef step(): big()")
    done = fix_in_text(tmp_path, "--check")
    assert (done.returncode, "again" in done.stderr) == (0, False)
    assert done.stdout.endswith("There is nothing to patch.\n")


def test_bad_requests(tmp_path):
    path = write_program(tmp_path, STREAMS)
    assert_error(unpin("fix", "--at", "step"), "`fix` needs a command")
    assert_error(fix_in_text(tmp_path, "--trials", 0), "--trials takes a number from 1")
    assert_error(fix_in_text(tmp_path, "--output", "repro.py"), "would replace repro.py")
    assert path.read_text() == program(STREAMS)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_the_trials_and_writes_nothing(tmp_path, stop):
    path = write_program(
        tmp_path, PARTS.format("open('trying', 'w'); __import__('signal').pause()")
    )
    before, scratch = path.read_text(), tmp_path / "scratch"
    scratch.mkdir()
    command = [UNPIN, "fix", "--at", "step", "--write", "--", PYTHONS[0], "repro.py"]
    env = {**os.environ, "TMPDIR": str(scratch)}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=tmp_path, env=env, **pipes) as process:
        wait_until((tmp_path / "trying").exists)
        process.send_signal(stop)
        printed, errors = process.communicate()
    assert process.returncode != 0
    assert "The trials were interrupted." in printed and "trial 2" not in errors
    assert (path.read_text(), os.listdir(scratch)) == (before, [])


def test_in_lldb(tmp_path):
    path = write_program(tmp_path, STREAMS)
    target = f"target create '{PYTHONS[0]}'", f"settings set target.run-args '{path}'"
    printed = lldb(*target, "unpin fix --at step --write", folder=tmp_path)
    assert "The program will run several times" in printed
    assert f"Changed {path}." in printed
    assert run(PYTHONS[0], path).returncode == 0 and "del chunk" in path.read_text()
