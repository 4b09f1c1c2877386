"""Starts real programs and runs unpin on them. Every wait is a handshake or a polled condition."""

import json
import os
import shlex
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / os.environ.get("UNPIN_BUILD", "build")
UNPIN = BUILD / "bin/unpin"
PLUGIN = BUILD / "lib/libunpin_lldb.so"
LEAKS = ROOT / "tests/leaks"
MIB = 1 << 20
TIMEOUT = 300


def setting(name):
    if not os.environ.get(name):
        sys.exit(f"{name} is not set: run the tests through scripts/test")
    return os.environ[name]


def interpreters(versions):
    """A parameter for each version. One that this run leaves out is marked, and is deselected."""
    paths = dict(line.split(" ", 1) for line in setting("UNPIN_PYTHON_MATRIX").splitlines())
    return {
        version: pytest.param(
            paths.get(version), id=version, marks=[] if version in paths else [pytest.mark.left_out]
        )
        for version in setting(versions).split()
    }


PYTHONS = setting("UNPIN_PYTHONS").splitlines()
MATRIX = interpreters("UNPIN_SUPPORTED_VERSIONS")
UNSUPPORTED_PYTHONS = interpreters("UNPIN_UNSUPPORTED_VERSIONS")
TORCHES = {"new": setting("UNPIN_TORCH_NEW"), "old": setting("UNPIN_TORCH_OLD")}
# For a test that is run on the newest torch, and again on the oldest.
ON_OLD_TORCH_TOO = [] if os.environ.get("UNPIN_BOTH_TORCHES") else [pytest.mark.left_out]
EACH_TORCH = ["new", pytest.param("old", marks=ON_OLD_TORCH_TOO)]
TENSORFLOW, JAX = setting("UNPIN_TENSORFLOW"), setting("UNPIN_JAX")
PACKAGES, JOBS = setting("UNPIN_PACKAGES"), setting("UNPIN_JOBS")
LLDB = setting("UNPIN_LLDB")
MALLOCS = ["libjemalloc.so.2", "libtcmalloc_minimal.so.4", "libmimalloc.so.2"]


def faulty_reads(mode):
    # LD_PRELOAD cannot hold a path with a space in it.
    return {
        "LD_LIBRARY_PATH": str(BUILD / "tests"),
        "LD_PRELOAD": "libfaulty_reads.so",
        "FAULTY_READS": mode,
    }


def run(*command, env=None, **options):
    return subprocess.run(
        [str(word) for word in command],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=TIMEOUT,
        env={**os.environ, **(env or {})},
        check=False,
        **options,
    )


def unpin(*arguments, **options):
    return run(UNPIN, *arguments, **options)


def started_with(folder, *command):
    """A program that runs `command`, with its own arguments added."""
    path = folder / "launcher"
    path.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, command))} "$@"\n')
    path.chmod(0o755)
    return path


def unshare(*namespaces):
    """The start of a command that runs in namespaces of its own."""
    command = ["unshare", *([] if os.geteuid() == 0 else ["--map-root-user"]), *namespaces]
    if run(*command, "true").returncode != 0:
        pytest.skip("this machine does not allow new namespaces")
    return command


def report(*arguments):
    done = unpin(*arguments, "--json")
    assert (done.returncode, without_news(done.stderr)) == (0, "")
    return json.loads(done.stdout)


def without_news(errors):
    """`run` says which step it has chosen, and after some seconds that it has seen none."""
    news = ("unpin: A step is ", "unpin: No step yet")
    return "".join(line for line in errors.splitlines(True) if not line.startswith(news))


def assert_error(done, *words):
    """Status 2, nothing on standard output, and one message: a cause and a remedy."""
    assert (done.returncode, done.stdout) == (2, ""), done.stderr
    assert len(without_news(done.stderr).splitlines()) == 2, done.stderr
    for word in words:
        assert word in done.stderr


def lldb(*commands, pid=None, folder, env=None, program=LLDB):
    """Runs every command, even after an error, and returns all that was printed."""
    script = folder / "commands.lldb"
    script.write_text("\n".join([f"plugin load '{PLUGIN}'", *commands, "version"]) + "\n")
    attach = ["-p", pid] if pid else []
    source = f"command source --stop-on-error false '{script}'"
    done = run(program, "--batch", "--no-lldbinit", *attach, "-o", source, env=env)
    assert done.returncode >= 0
    assert "cannot be preloaded" not in done.stderr
    assert "lldb version" in done.stdout, "LLDB did not survive"
    return done.stdout + done.stderr


def build_extension(name, folder, python):
    """Compiles tests/extensions/NAME.c into a module in `folder`."""
    where = run(python, "-c", "import sysconfig; print(sysconfig.get_path('include'))").stdout
    source, compiled = ROOT / f"tests/extensions/{name}.c", folder / f"{name}.o"
    done = run("ccache", "gcc", "-c", "-g", "-fPIC", "-I" + where.strip(), source, "-o", compiled)
    assert done.returncode == 0, done.stderr
    assert run("gcc", "-shared", compiled, "-o", folder / f"{name}.so").returncode == 0


def labels(finding, fix=0):
    return [edge["label"] for edge in finding["fixes"][fix]["edges"]]


def without_edits(findings):
    """Only a local process says when it started, and so whether its source is what it runs."""
    left_out = dict.fromkeys(("edits", "change", "why_no_edits"))
    return [{**each, "fixes": [{**fix, **left_out} for fix in each["fixes"]]} for each in findings]


def leaks_in(answer):
    return [finding for finding in answer["findings"] if finding["verdict"] == "leak"]


def owners_in(script):
    """Each buffer by the expression that leads to it, without the `__main__.`."""
    rows = script.report("tensors", "--all")["buffers"]
    return {row["owner"].removeprefix("__main__."): row for row in rows}


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def status_and_peak_memory(*arguments):
    """A child starts with its parent's peak, so a small process stands between unpin and pytest."""
    source = (
        "import resource, subprocess, sys\n"
        "status = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL)\n"
        "print(status, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024)"
    )
    return tuple(map(int, run(PYTHONS[0], "-c", source, UNPIN, *arguments).stdout.split()))


class Program:
    """A child that has printed READY, and lives until the `with` block ends."""

    def __init__(self, *command, env=None):
        self.process = subprocess.Popen(
            [str(word) for word in command],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env={**os.environ, "PYTHONHASHSEED": "0", "TF_CPP_MIN_LOG_LEVEL": "3", **(env or {})},
        )
        self.pid = self.process.pid
        # Some libraries print as they start.
        lines = iter(self.process.stdout.readline, "")
        self.first_line = next((line for line in lines if line.startswith("READY")), "")
        assert self.first_line.startswith("READY"), "the program did not start"

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.communicate()

    def report(self, verb="leaks", *arguments):
        return report(verb, "--pid", self.pid, *arguments)

    def status(self, field):
        lines = Path(f"/proc/{self.pid}/status").read_text().splitlines()
        return next(line.split()[1] for line in lines if line.startswith(field + ":"))


PRELUDE = """\
import ctypes, gc, json, os, sys
ctypes.CDLL(None).prctl(0x59616D61, os.getppid(), 0, 0, 0)  # lets our siblings attach under Yama
gc.disable()
def big(mib=1): return bytearray(mib << 20)
"""

SERVE = """
print("READY", flush=True)
for _question in sys.stdin:
    print(json.dumps(eval(_question)), flush=True)
"""


class Script(Program):
    """Runs `source` with the collector off, then answers questions. `big()` makes a buffer."""

    def __init__(self, folder, source, python=PYTHONS[0], env=None):
        self.path = folder / "target.py"
        self.path.write_text(PRELUDE + textwrap.dedent(source) + SERVE)
        super().__init__(python, "-W", "ignore", self.path, env=env)

    def ask(self, expression):
        print(expression, file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())

    @property
    def version(self):
        return tuple(self.ask("sys.version_info[:2]"))

    @property
    def is_free_threaded(self):
        return "t" in self.ask("sys.abiflags")

    def line_of(self, marker):
        lines = self.path.read_text().splitlines()
        return next(number for number, text in enumerate(lines, 1) if marker in text)


# One dead cycle of 4 MiB, and three 1 MiB sessions that two containers hold.
TWO_LEAKS = """
    import weakref
    OPEN, BY_ID = [], {}

    class Session:
        def __init__(self, number):
            self.payload = big()
            OPEN.append(self)
            BY_ID[number] = self

    def retrying(batch):
        def retry(attempts):
            return batch if attempts == 0 else retry(attempts - 1)

    retrying(big(4))
    for number in range(3):
        Session(number)
    WATCHED = weakref.ref(OPEN[0])
"""

# A thread stays inside gc.collect() until `go_on.set()`.
IN_A_COLLECTION = """
    import threading
    inside, go_on = threading.Event(), threading.Event()
    class Slow:
        def __del__(self):
            inside.set()
            go_on.wait()
    slow = Slow(); slow.me, slow.data = slow, big(); del slow
    threading.Thread(target=gc.collect).start()
    inside.wait()
"""


def write_repro(folder, source, name="repro.py"):
    path = folder / name
    path.parent.mkdir(exist_ok=True)
    path.write_text(textwrap.dedent(source).lstrip("\n"))
    return path


def run_repro(folder, source, *options, python=PYTHONS[0]):
    """`unpin run` on a program that must succeed. `big()` makes a buffer."""
    path = write_repro(folder, source)
    path.write_text("big = lambda mib=1: bytearray(int(mib * (1 << 20)))\n" + path.read_text())
    output = folder / "report.json"
    done = unpin("run", *options, "--json", "-o", output, "--", python, path.name, cwd=folder)
    assert (done.returncode, without_news(done.stderr)) == (0, "")
    return {**json.loads(output.read_text()), "printed": done.stdout}


# It keeps 2 MiB at each of four steps.
LEAKING_REPRO = """
    KEPT = []

    def step():
        KEPT.append(bytearray(2 << 20))

    for _ in range(4):
        step()
"""

# Starts a real IPython kernel. `cell()` runs code in it, and `shown` has what it displayed.
KERNEL = """
    from jupyter_client.manager import KernelManager
    os.environ["IPYTHONDIR"] = os.environ["JUPYTER_RUNTIME_DIR"] = os.path.dirname(__file__)
    os.chdir(os.path.dirname(__file__))
    manager = KernelManager(transport="ipc", ip="kernel", kernel_name="python3")
    manager.start_kernel()
    client = manager.client()
    client.start_channels()
    client.wait_for_ready(timeout=300)
    shown = {}
    def cell(code):
        keep = lambda message: shown.update(message["content"].get("data", {}))
        reply = client.execute_interactive(code, output_hook=keep, stop_on_error=False)
        return reply["content"]["status"]
    cell(f"import ctypes; ctypes.CDLL(None).prctl(0x59616D61, {os.getppid()}, 0, 0, 0);")
"""
