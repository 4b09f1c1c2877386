"""Finds the step of a program that names none: turns its calls and lines into rounds of places."""

from __future__ import annotations

import os
import sys

from . import _hooks
from ._at_function import IS_FUNCTION
from ._dynamo import hide_from_dynamo
from ._follower import CAN_SUSPEND
from ._known_steps import DATA_LOADER, INNER_LOOP, KNOWN_STEPS, LOOP, KnownStep
from ._marker import MARKER
from ._outline import MODULE, Loop, loops_in, marks_steps
from ._places import Chooser, Context, Lines, Place, callers_of
from ._where import Span, is_importing

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType, FrameType

_STANDARD = os.path.dirname(os.__file__) + os.sep
_OWN = os.path.dirname(__file__) + os.sep
_LIBRARIES = {"site-packages", "dist-packages"}
_EVERY_LINE = Span(0, sys.maxsize)


def _opcodes() -> dict[str, int]:
    was_imported = "opcode" in sys.modules
    import opcode

    if not was_imported:
        del sys.modules["opcode"]  # the program may have a module of that name
    return dict(opcode.opmap)


_OPCODES = _opcodes()
_NEXT_ITEM = _OPCODES["FOR_ITER"], _OPCODES["GET_ANEXT"]
# Before Python 3.11, any jump may go back.
_JUMP = "BACKWARD" if "JUMP_BACKWARD" in _OPCODES else "JUMP"
_JUMPS_BACK = {number for name, number in _OPCODES.items() if _JUMP in name}


def _is_resumed(frame: FrameType) -> bool:
    if not frame.f_code.co_flags & CAN_SUSPEND or hasattr(sys, "monitoring"):
        return False
    if sys.version_info < (3, 11):
        return frame.f_lasti >= 0
    return frame.f_code.co_code[frame.f_lasti : frame.f_lasti + 2] != bytes([_OPCODES["RESUME"], 0])


def _asks_for_next_item(code: CodeType, offset: int) -> bool:
    """For the statement itself, and not for a comprehension, which swaps the stack just before."""
    instructions = code.co_code
    before = instructions[max(offset - 6, 0) : offset : 2]
    extended = offset + 2 * (instructions[offset] == _OPCODES["EXTENDED_ARG"])
    return instructions[extended] in _NEXT_ITEM and _OPCODES.get("SWAP", -1) not in list(before)


class _Function:
    """One of the program's functions, or a module's or a class's body."""

    def __init__(self, frame: FrameType, loops: list[Loop]) -> None:
        code = frame.f_code
        path = os.path.abspath(code.co_filename)
        self.loops: dict[int, tuple[Loop, Place]] = {}  # by their first lines
        for loop in loops:
            description = f"each round of the loop at {os.path.basename(path)}:{loop.first}"
            lines = Lines(frame, loop.first, loop.last)
            self.loops[loop.first] = loop, Place(LOOP, f"{path}:{loop.first}", description, lines)
        name = getattr(code, "co_qualname", code.co_name).replace("<locals>.", "")
        at = f"{path}:{code.co_firstlineno}"
        self.calls = Place(INNER_LOOP, at, f"each call of {name}", Lines(frame, 0, sys.maxsize))
        self.calls.is_callback = True
        self.calls.is_ignored = not (code.co_flags & IS_FUNCTION and code.co_name.isidentifier())


class _Source:
    def __init__(self, path: str) -> None:
        self._path = path
        self._loops: dict[int, list[Loop]] | None = None  # most files need never be parsed
        self._functions: dict[tuple[int, str], _Function] = {}

    def function_of(self, frame: FrameType) -> _Function:
        code = frame.f_code
        key = code.co_firstlineno, code.co_name
        if key not in self._functions:
            scope = MODULE if code.co_name == "<module>" else code.co_firstlineno
            is_expression = scope != MODULE and not code.co_name.isidentifier()
            loops: list[Loop] = []
            if not is_expression and _JUMPS_BACK.intersection(code.co_code[::2]):
                self._loops = loops_in(self._path) if self._loops is None else self._loops
                loops = self._loops.get(scope, [])
            self._functions[key] = _Function(frame, loops)
        return self._functions[key]


class _Library:
    def __init__(self, module: str) -> None:
        self.module = module
        self.known: dict[str, KnownStep] = KNOWN_STEPS[module]
        self.places: dict[str, tuple[int, Place]] = {}  # by name, with the function's first line


class Scout:
    """It keeps no frame. `_hooks` feeds it as it would a Follower."""

    def __init__(self) -> None:
        self.dull_files: set[str] = set()
        self._files: dict[str, _Source | _Library] = {}
        self._chooser = Chooser(self._context_of)
        self._is_hidden = False

    def become_worker(self) -> None:
        self._chooser.become_worker()
        self._files.clear()

    def start(self, frame: FrameType) -> bool:
        """A function has been called. Returns whether its later calls matter."""
        file = self._file_of(frame)
        if isinstance(file, _Library):
            return self._start_in_library(file, frame)
        if file is None:
            return False
        place = file.function_of(frame).calls
        if not place.is_ignored and not _is_resumed(frame):
            self._pass(place, frame, is_round=place.passes != 0)
        return not place.is_ignored

    def has_loops(self, frame: FrameType) -> bool:
        file = self._files.get(frame.f_code.co_filename)
        if not isinstance(file, _Source):
            return False
        return any(not place.is_ignored for _, place in file.function_of(frame).loops.values())

    def line(self, frame: FrameType, jumps_to: int | None = None) -> bool:
        """Returns whether later passes of this line, or this backward jump, matter."""
        file = self._file_of(frame)
        loops = file.function_of(frame).loops if isinstance(file, _Source) else {}
        if frame.f_lineno not in loops:
            return False
        loop, place = loops[frame.f_lineno]
        # A jump within one line is the only kind that no line event follows.
        if place.is_ignored or (jumps_to is not None and loop.first != loop.last):
            return False
        if not loop.is_for:
            self._pass(place, frame, is_round=place.passes != 0)
        elif _asks_for_next_item(frame.f_code, frame.f_lasti if jumps_to is None else jumps_to):
            self._pass(place, frame, is_round=True)
        else:
            return False
        return not place.is_ignored

    def role_of(self, frame: FrameType) -> Span | None:
        self.start(frame)
        return _EVERY_LINE if self.has_loops(frame) else None

    def enter(self, frame: FrameType) -> None:
        """`role_of` has seen the call."""

    def leave(self, frame: FrameType, suspends: bool, fails: bool) -> FrameType | None:
        return None

    def _pass(self, place: Place, frame: FrameType, is_round: bool) -> None:
        place.passes += 1
        if is_round:
            self._chooser.round(place, frame)

    def _start_in_library(self, library: _Library, frame: FrameType) -> bool:
        code = frame.f_code
        if (library.module, code.co_name) == DATA_LOADER:
            MARKER.stop()
        known = library.known.get(code.co_name)
        if known is None:
            return False
        if code.co_name not in library.places:
            at = f"{code.co_filename}:{code.co_firstlineno}"
            place = Place(known.kind, at, known.description)
            library.places[code.co_name] = code.co_firstlineno, place
        line, place = library.places[code.co_name]
        # Namesakes are the several kinds of a response, or else callbacks within the same step.
        if not known.ends_it and line != code.co_firstlineno:
            return False
        if not _is_resumed(frame):
            self._pass(place, frame, is_round=known.ends_it or place.passes != 0)
        return True

    def _file_of(self, frame: FrameType) -> _Source | _Library | None:
        path = frame.f_code.co_filename
        if path in self._files or path in self.dull_files:
            return self._files.get(path)
        self._is_hidden = self._is_hidden or hide_from_dynamo()
        module = frame.f_globals.get("__name__")
        is_installed = path.startswith((_STANDARD, _OWN)) or _LIBRARIES & set(path.split(os.sep))
        if isinstance(module, str) and module in KNOWN_STEPS and not path.startswith("<"):
            self._files[path] = _Library(module)
        elif is_installed or not os.path.isfile(path):
            self.dull_files.add(path)
        elif marks_steps(path):
            self.dull_files.add(path)
            _hooks.remove()
        else:
            self._files[path] = _Source(path)
        return self._files.get(path)

    def _context_of(self, innermost: FrameType) -> Context:
        context = Context()
        context.is_in_import = is_importing(innermost)
        for frame in callers_of(innermost):
            code, line = frame.f_code, frame.f_lineno or 0
            file = self._files.get(code.co_filename)
            if not isinstance(file, _Source):
                continue
            function = file.function_of(frame)
            context.is_in_constructor |= code.co_name == "__init__"
            context.call = context.call or Lines(frame, line, line)
            context.is_in_callback |= frame is not innermost and function.calls.passes > 1
            for loop, place in function.loops.values():
                if loop.first <= line <= loop.last:
                    context.outermost_loop = place
                    break
        return context
