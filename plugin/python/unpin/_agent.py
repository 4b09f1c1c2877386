"""The part of `unpin run` that is inside the program. core/launch/agent.h describes its folder."""

from __future__ import annotations

import atexit
import os
import sys

from . import _hooks
from ._at_function import Function
from ._follower import Follower
from ._marker import FIRST, MARKER, WORKER, write_file
from ._where import Refusal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ._at_line import Line


def _parse(where: str, folder: str) -> Function | Line:
    file, _, line = where.rpartition(":")
    if not (file and line.isdecimal()):
        return Function(where, folder)
    from ._at_line import Line

    return Line(os.path.expanduser(file), int(line))


def _start_survey(folder: str) -> None:
    from ._survey import Survey

    _hooks.remove()
    survey = Survey(folder)
    atexit.register(survey.end)
    survey.start()


def _start_scout(folder: str, started_as: str) -> None:
    from ._outline import marks_steps, may_come_to_mark_steps
    from ._scout import Scout

    if sys.gettrace() is not None and not hasattr(sys, "monitoring"):
        return
    # With --steps the program is ended early, so a marker must be known of before it is called.
    ends_early = os.path.exists(os.path.join(folder, "ends-early"))
    if sys.argv and (may_come_to_mark_steps if ends_early else marks_steps)(sys.argv[0]):
        write_file(folder, "marked", "")
        return
    scout = Scout()
    if started_as == WORKER:
        scout.become_worker()
    os.register_at_fork(after_in_child=scout.become_worker)
    MARKER.is_scouting = True
    _hooks.install(scout)


def start(folder: str, packages: str, sampler: str, started_as: str) -> None:
    def has(name: str) -> bool:
        return os.path.exists(os.path.join(folder, name))

    def refuse(refusal: Refusal) -> None:
        write_file(folder, "error", "\n".join(refusal.args))
        MARKER.is_finished = True
        MARKER.tell("error")

    def end() -> None:
        if os.getpid() != pid:
            return
        MARKER.end_watch(None)
        obstacle = _hooks.obstacle()
        _hooks.remove()
        if MARKER.count == 0 and not MARKER.is_finished:
            hint = obstacle or (place.hint() if place else "")
            # A launcher ends after its ranks, which know more.
            if hint and not has("unreached"):
                write_file(folder, "unreached", hint)
        elif obstacle and not MARKER.is_finished:
            write_file(folder, "lost", "")
        MARKER.tell(f"end {MARKER.take_untold()}")

    pid = os.getpid()
    write_file(folder, "started", "")
    MARKER.folder = folder
    MARKER.remove_hooks = _hooks.remove
    with open(os.path.join(folder, "where"), "rb") as file:
        where = os.fsdecode(file.read())
    MARKER.is_explicit = not where
    if not where:
        # A program that calls unpin.step() imports the package in the workers that it spawns.
        sys.path.append(packages)
    if has("socket"):
        MARKER.connect(folder, started_as)
        if not MARKER.is_heard():
            return
    if has("family"):
        from ._children import hand_agent_on

        hand_agent_on(folder, sampler)
    if has("on-oom") and started_as == FIRST:
        from . import _oom

        _oom.install()
    if has("survey"):
        MARKER.after_first_step = lambda: _start_survey(folder)
    place = None
    if where:
        try:
            place = _parse(where, folder)
        except Refusal as refusal:
            refuse(refusal)
            os._exit(2)
        _hooks.install(Follower(place, refuse))
    elif has("scout") and (started_as == FIRST or not has("marked")):
        _start_scout(folder, started_as)
    atexit.register(end)
