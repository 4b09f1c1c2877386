"""Runs the `unpin` program on this process."""

from __future__ import annotations

import contextlib
import ctypes
import errno
import functools
import os
import shutil
import signal
import tempfile
from collections.abc import Iterator
from pathlib import Path

from ._cell_names import running_shell

_PR_SET_PTRACER = 0x59616D61
_ANY_PROCESS = -1

_admitted: list[int] = []


class UnpinError(RuntimeError):
    """unpin could not do its work. The message has the cause and the remedy."""


def allow_attach(pid: int | None = None) -> None:
    """Let `unpin --pid` or a debugger read this process without CAP_SYS_PTRACE.

    It admits any process of the same user, or only `pid` and its descendants. It lasts until the
    process ends, and a child process needs its own call.
    """
    _admit(_ANY_PROCESS if pid is None else pid)
    _admitted[:] = [_ANY_PROCESS if pid is None else pid]


@functools.cache
def _libc() -> ctypes.CDLL:
    """Each CDLL makes a class, and so would leave a dead cycle at every look of a check."""
    return ctypes.CDLL(None, use_errno=True)


def _admit(pid: int) -> None:
    if _libc().prctl(_PR_SET_PTRACER, *map(ctypes.c_long, (pid, 0, 0, 0))) == 0:
        return
    # A kernel without Yama knows no such call, and needs none.
    if ctypes.get_errno() != errno.EINVAL or (pid > 0 and not os.path.exists(f"/proc/{pid}")):
        raise UnpinError(f"Cannot admit process {pid}. Give the id of a running process, or none.")


def _program() -> str:
    here = Path(__file__).resolve().parent
    chosen = os.environ.get("UNPIN_PROGRAM")
    # Under `unpin run`, after `pip --target`, in a checkout, in PREFIX/lib/python3*/*-packages.
    places = ["program", "../bin/unpin", "../../../build/bin/unpin", "../../../../bin/unpin"]
    beside = [here / place for place in places]
    for candidate in [chosen] if chosen else [*map(str, beside), "unpin"]:
        if found := shutil.which(candidate):
            return found
    raise UnpinError(
        f"Cannot find the program {chosen or 'unpin'}.\n"
        "Run `pip install .` in unpin's checkout, or set UNPIN_PROGRAM to a built bin/unpin."
    )


def spawn(arguments: tuple[str, ...], output: int, errors: int, source: int | None = None) -> int:
    """While unpin looks, this process must make no objects, as `subprocess` would."""
    program = _program()
    # The files are this process's own, and keep their names even if it is a rank.
    environment = {**os.environ, "UNPIN_RANK": "none"}
    streams = [
        (os.POSIX_SPAWN_DUP2, ours, theirs)
        for theirs, ours in enumerate((source, output, errors))
        if ours is not None
    ]
    return os.posix_spawn(program, [program, *arguments], environment, file_actions=streams)


def wait_for(child: int) -> int:
    try:
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    except KeyboardInterrupt:
        os.kill(child, signal.SIGINT)
        os.waitpid(child, 0)
        raise


def run(*arguments: str) -> tuple[bool, str]:
    """Whether --check found a leak, and the output."""
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        status = wait_for(spawn(arguments, output.fileno(), errors.fileno()))
        stream = output if status in (0, 1) else errors
        stream.seek(0)
        text = stream.read().decode(errors="replace").rstrip()
    if status not in (0, 1):
        raise UnpinError(text.removeprefix("unpin: ") or f"unpin ended with status {status}.")
    return status == 1, text


def suppression_options(file: str | os.PathLike[str] | None) -> list[str]:
    return [] if file is None else ["--suppressions", os.fspath(file)]


@contextlib.contextmanager
def may_read_us() -> Iterator[None]:
    """Readies this process for a snapshot by one of its children."""
    if running_shell() is not None:
        from ._cells import keep_code

        keep_code()
    # Under Yama a child may not read its parent, unless the parent admits its own descendants.
    _admit(os.getpid())
    try:
        yield
    finally:
        # The kernel keeps one grant, and the program may have made one of its own.
        if _admitted and (_admitted[0] < 0 or os.path.exists(f"/proc/{_admitted[0]}")):
            _admit(_admitted[0])


def save_snapshot(file: str) -> None:
    with may_read_us():
        run("snapshot", "--pid", str(os.getpid()), "--output", file)
