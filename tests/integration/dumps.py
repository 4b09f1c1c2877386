"""Takes each kind of dump of a running program."""

import resource
import signal
from pathlib import Path

import pytest
from support import LLDB, run


def gcore(program, folder):
    done = run("gcore", "-o", folder / "gcore", program.pid)
    assert done.returncode == 0, done.stderr
    return folder / f"gcore.{program.pid}"


def minidump(program, folder, style="full", lldb=LLDB):
    save = f"process save-core --style={style} '{folder}/minidump'"
    done = run(lldb, "--batch", "--no-lldbinit", "-p", program.pid, "-o", save)
    assert done.returncode == 0, done.stderr
    return folder / "minidump"


def kernel_core(script, folder):
    """Ends the program, as a crash would."""
    pattern = Path("/proc/sys/kernel/core_pattern").read_text()
    _, allowed = resource.prlimit(script.pid, resource.RLIMIT_CORE)
    if pattern.startswith(("|", "@")) or "/" in pattern or allowed != resource.RLIM_INFINITY:
        pytest.skip("this machine does not write cores into a process's own folder")
    own = folder / "kernel"
    own.mkdir()
    script.ask(f"os.chdir({str(own)!r})")
    resource.prlimit(script.pid, resource.RLIMIT_CORE, (allowed, allowed))
    script.process.send_signal(signal.SIGABRT)
    script.process.wait()
    (core,) = own.iterdir()
    return core
