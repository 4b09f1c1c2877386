"""Runs `unpin fix` on small programs, and applies what it gives as a user would."""

import json
import textwrap

from schemas import assert_described
from support import PYTHONS, run, unpin

HEAD = '"""A repro."""\n\nimport gc\n\ngc.disable()\nbig = lambda: bytearray(2 << 20)\n\n'
LOOP = "\n\nfor _ in range(5):\n    step()\n"

# Nothing but the missing `del` keeps each chunk.
STREAMS = """
    OPEN = []

    def sizes():
        while True:
            chunk = big()
            size = len(chunk)  # all that is needed
            yield size

    def step():
        OPEN.append(sizes())
        assert next(OPEN[-1]) == 2 << 20
"""


def program(source):
    return HEAD + textwrap.dedent(source).strip("\n") + "\n" + LOOP


def write_program(folder, source, name="repro.py"):
    path = folder / name
    path.write_text(program(source))
    return path


def fix(folder, *options, python=PYTHONS[0], command=("repro.py",), at="step", env=None, status=0):
    output = folder / "report.json"
    options = "--at", at, *options, "--json", "-o", output
    done = unpin("fix", *options, "--", python, *command, cwd=folder, env=env)
    assert done.returncode == status, done.stderr
    return {**assert_described("fix", json.loads(output.read_text())), "progress": done.stderr}


def git_apply(folder, diff):
    patch = folder / "change.diff"
    patch.write_bytes(diff if isinstance(diff, bytes) else diff.encode())
    done = run("git", "apply", patch, cwd=folder)
    assert done.returncode == 0, done.stderr


def changed_lines(diff, sign="+"):
    lines = [line for line in diff.splitlines() if not line.startswith(("+++ ", "--- "))]
    return [line[1:].strip() for line in lines if line.startswith(sign) and line[1:].strip()]


def results(answer, leak=0):
    return [trial["result"] for trial in answer["repairs"][leak]["trials"]]


def assert_no_leak(folder, python=PYTHONS[0], env=None):
    done = unpin("run", "--at", "step", "--check", "--", python, "repro.py", cwd=folder, env=env)
    assert done.returncode == 0, done.stdout + done.stderr
