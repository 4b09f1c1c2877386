"""Hands the agent on to the children that may make the steps: ranks, and scripts or workers that
run on this interpreter. Every other child gets just the environment that the program gives it."""

from __future__ import annotations

import _posixsubprocess
import os
import sys

from ._marker import CHILD, MARKER, WORKER

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence
    from typing import Any

# It adds to whatever environment the child would have had, which os.environ does not always show.
_ENV = b"/usr/bin/env"
_RANK = b"LOCAL_RANK"
_STARTS_OF_WORKERS = b"from multiprocessing.spawn import", b"from multiprocessing.forkserver import"


def _ignores_agent(arguments: list[bytes]) -> bool:
    """Such a Python would also leave the agent's variables in its environment."""
    for word in arguments:
        if not word.startswith(b"-") or word[1:2] in (b"c", b"m"):
            break
        if word[1:2] not in b"-WX" and set(word) & set(b"IES"):
            return True
    return False


class _Handover:
    def __init__(self, folder: str, sampler: str) -> None:
        self._folder, self._sampler = os.fsencode(folder), os.fsencode(sampler)
        self._own_rank = os.environb.get(_RANK)

    def command(
        self, paths: Sequence[Any], words: Sequence[Any], environment: Mapping[bytes, bytes]
    ) -> list[bytes] | None:
        """The arguments of `env` that start the child with the agent; None to leave it alone."""
        try:
            program = next(os.fsencode(path) for path in paths if os.access(path, os.X_OK))
            arguments = [os.fsencode(word) for word in words[1:]]
            kind = self._kind_of(program, arguments, environment)
        except (OSError, StopIteration, TypeError, ValueError):
            return None  # the call itself will say what is wrong
        if not kind or b"=" in program or not os.access(_ENV, os.X_OK):
            return None
        # _sitecustomize.py undoes these, as it does those of core/launch/agent.cpp.
        added = {b"UNPIN_STARTED_AS": kind.encode(), b"PYTHONPATH": self._folder}
        if b"PYTHONPATH" in environment:
            added[b"UNPIN_PYTHONPATH"] = environment[b"PYTHONPATH"]
        if self._sampler:
            added[b"UNPIN_PRELOAD"] = added[b"LD_PRELOAD"] = self._sampler
        for name in added.keys() & {b"PYTHONPATH", b"LD_PRELOAD"}:
            if environment.get(name):
                added[name] += b":" + environment[name]
        return [b"env", *(b"=".join(pair) for pair in added.items()), program, *arguments]

    def _kind_of(
        self, program: bytes, arguments: list[bytes], environment: Mapping[bytes, bytes]
    ) -> str:
        is_python = os.path.samefile(program, sys.executable)
        if not MARKER.is_heard() or (is_python and _ignores_agent(arguments)):
            return ""
        if environment.get(_RANK, self._own_rank) != self._own_rank:
            return CHILD
        if MARKER.leads_children() or not is_python:
            return ""
        for option, source in zip(arguments, arguments[1:]):  # noqa: B905
            if option == b"-c":
                return WORKER if source.startswith(_STARTS_OF_WORKERS) else ""
        return CHILD


def hand_agent_on(folder: str, sampler: str) -> None:
    handover = _Handover(folder, sampler)
    fork_exec: Any = _posixsubprocess.fork_exec
    posix_spawn = os.posix_spawn

    def fork_exec_with_agent(words: Any, paths: Any, *rest: Any) -> Any:
        _close_files, _kept_files, _folder, entries = rest[:4]
        environment = os.environb if entries is None else dict(e.split(b"=", 1) for e in entries)
        command = handover.command(paths, words, environment)
        return fork_exec(command, [_ENV], *rest) if command else fork_exec(words, paths, *rest)

    def posix_spawn_with_agent(path: Any, words: Any, given: Any, /, **options: Any) -> int:
        entries = os.environb if given is None else given
        environment = {os.fsencode(name): os.fsencode(entries[name]) for name in entries}
        command = handover.command([path], words, environment)
        return posix_spawn(_ENV if command else path, command or words, given, **options)

    vars(_posixsubprocess)["fork_exec"] = fork_exec_with_agent
    vars(os)["posix_spawn"] = posix_spawn_with_agent
    # A .pth file may have imported it already.
    subprocess = vars(sys.modules["subprocess"]) if "subprocess" in sys.modules else {}
    if "_fork_exec" in subprocess:
        subprocess["_fork_exec"] = fork_exec_with_agent
