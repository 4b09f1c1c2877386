"""The part of `unpin run` that is inside the program. core/launch/agent.h describes its folder."""

from __future__ import annotations

import atexit
import os
import sys

from . import _hooks
from ._at_function import Function
from ._follower import Follower
from ._marker import MARKER, Channel
from ._where import Refusal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ._at_line import Line


def _parse(where: str) -> Function | Line:
    file, _, line = where.rpartition(":")
    if not (file and line.isdecimal()):
        return Function(where)
    from ._at_line import Line

    return Line(os.path.expanduser(file), int(line))


def _start_survey(folder: str) -> None:
    from ._survey import Survey

    _hooks.remove()
    survey = Survey(folder)
    atexit.register(survey.end)
    survey.start()


def start(folder: str, packages: str) -> None:
    def write(name: str, text: str) -> None:
        try:
            with open(os.path.join(folder, name), "wb") as file:
                file.write(text.encode(errors="surrogateescape"))
        except OSError:
            pass  # unpin has gone, and its folder with it

    def refuse(refusal: Refusal) -> None:
        write("error", "\n".join(refusal.args))
        MARKER.is_finished = True
        MARKER.tell("error")

    def end() -> None:
        if os.getpid() != pid:
            return
        MARKER.end_watch(None)
        obstacle = _hooks.obstacle()
        _hooks.remove()
        if place is not None and MARKER.count == 0 and not MARKER.is_finished:
            write("unreached", obstacle or place.hint())
        elif obstacle and not MARKER.is_finished:
            write("lost", "")
        MARKER.tell("end")

    pid = os.getpid()
    write("started", "")
    MARKER.folder = folder
    if os.path.exists(os.path.join(folder, "socket")):
        MARKER.channel = Channel(folder)
    if os.path.exists(os.path.join(folder, "on-oom")):
        from . import _oom

        _oom.install()
    if os.path.exists(os.path.join(folder, "survey")):
        MARKER.after_first_step = lambda: _start_survey(folder)
    with open(os.path.join(folder, "where"), "rb") as file:
        where = os.fsdecode(file.read())
    place = None
    if where:
        try:
            place = _parse(where)
        except Refusal as refusal:
            refuse(refusal)
            os._exit(2)
        MARKER.is_explicit = False
        _hooks.install(Follower(place, refuse))
        os.register_at_fork(after_in_child=_hooks.remove)
    else:
        # A program that calls unpin.step() imports the package in the workers that it spawns.
        sys.path.append(packages)
    atexit.register(end)
