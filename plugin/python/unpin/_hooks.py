"""Feeds a Follower or a Scout from sys.monitoring or, before Python 3.12, from sys.settrace."""

from __future__ import annotations

import sys
from _thread import get_ident

from ._at_function import IS_FUNCTION
from ._follower import CAN_SUSPEND, Follower, is_wrapper
from ._where import CALL

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import CodeType, FrameType
    from typing import Any

    from ._scout import Scout


def take_tool_id() -> int:
    api: Any = vars(sys)["monitoring"]
    # Debuggers, coverage and profilers take the lowest ids.
    tool = next(tool for tool in (4, 3, 5, 2, 1, 0) if not api.get_tool(tool))
    api.use_tool_id(tool, "unpin")
    return tool


class _Monitor:
    """Code that does not matter reports only its first call, and then runs at full speed."""

    def __init__(self, callbacks: dict[str, Callable[..., object]], everywhere: list[str]) -> None:
        self._api: Any = vars(sys)["monitoring"]
        self._tool = take_tool_id()
        self._events = [getattr(self._api.events, name) for name in callbacks]
        for name, callback in callbacks.items():
            self._api.register_callback(self._tool, getattr(self._api.events, name), callback)
        self._api.set_events(self._tool, sum(getattr(self._api.events, e) for e in everywhere))

    def remove(self) -> None:
        self._api.set_events(self._tool, 0)
        for event in self._events:
            self._api.register_callback(self._tool, event, None)

    def is_displaced(self) -> bool:
        return False

    def _listen(self, code: CodeType, events: int) -> None:
        known = self._api.get_local_events(self._tool, code)
        if known | events != known:
            self._api.set_local_events(self._tool, code, known | events)


class _ScoutingMonitor(_Monitor):
    def __init__(self, scout: Scout) -> None:
        self._scout = scout
        callbacks: dict[str, Callable[..., object]]
        callbacks = {"PY_START": self._start, "LINE": self._line, "JUMP": self._jump}
        super().__init__(callbacks, ["PY_START"])

    def _start(self, code: CodeType, _offset: int) -> object:
        frame = sys._getframe(1)
        matters = self._scout.start(frame)
        if self._scout.has_loops(frame):
            self._listen(code, self._api.events.LINE | self._api.events.JUMP)
        return None if matters else self._api.DISABLE

    def _line(self, _code: CodeType, _line: int) -> object:
        return None if self._scout.line(sys._getframe(1)) else self._api.DISABLE

    def _jump(self, _code: CodeType, start: int, end: int) -> object:
        matters = end < start and self._scout.line(sys._getframe(1), jumps_to=end)
        return None if matters else self._api.DISABLE


class _FollowingMonitor(_Monitor):
    def __init__(self, follower: Follower) -> None:
        self._follower = follower
        events = vars(sys)["monitoring"].events
        self._exits = events.PY_RETURN | events.PY_YIELD
        self._every_line = self._exits | events.LINE | events.JUMP
        callbacks: dict[str, Callable[..., object]] = {
            "PY_START": self._start,
            "LINE": self._line,
            "JUMP": self._jump,
            "PY_RETURN": self._return,
            "PY_YIELD": self._yield,
            "PY_UNWIND": self._unwind,
        }
        super().__init__(callbacks, ["PY_START", "PY_UNWIND"])

    def _start(self, code: CodeType, _offset: int) -> object:
        frame = sys._getframe(1)
        role = self._follower.role_of(frame)
        self._listen(code, 0 if role is None else self._api.events.PY_RETURN)
        if role is CALL:
            self._follower.enter(frame)
            return None
        if role is not None:
            self._listen(code, self._every_line)
        return self._api.DISABLE

    def _line(self, _code: CodeType, _line: int) -> None:
        self._follower.line(sys._getframe(1))

    def _jump(self, _code: CodeType, start: int, end: int) -> None:
        if end < start:
            self._follower.line(sys._getframe(1), jumps_back=True)

    def _return(self, _code: CodeType, _offset: int, _value: object) -> None:
        self._wait_for(self._follower.leave(sys._getframe(1), suspends=False, fails=False))

    def _yield(self, _code: CodeType, _offset: int, _value: object) -> None:
        self._wait_for(self._follower.leave(sys._getframe(1), suspends=True, fails=False))

    def _unwind(self, _code: CodeType, _offset: int, _error: object) -> None:
        self._wait_for(self._follower.leave(sys._getframe(1), suspends=False, fails=True))

    def _wait_for(self, caller: FrameType | None) -> None:
        if caller is not None:
            code = caller.f_code
            self._listen(code, self._exits if is_wrapper(code) else self._every_line)


def _hook_of_new_threads() -> object:
    return vars(sys.modules["threading"]).get("_trace_hook")


def _has_timer_handler() -> bool:
    signal = vars(sys.modules.get("_signal") or __import__("_signal"))
    timers = signal["SIGALRM"], signal["SIGVTALRM"], signal["SIGPROF"]
    return any(callable(signal["getsignal"](number)) for number in timers)


def _keeping_cells(trace: Callable[[FrameType, str, Any], Any]) -> Callable[..., Any]:
    """Before 3.11, Python copies a frame's variables out before it calls a trace function, and back
    after it. That would undo what another thread has stored in a closure's cell meanwhile."""
    if sys.version_info >= (3, 11):
        return trace

    def keeping_cells(frame: FrameType, event: str, argument: object) -> Any:
        result = trace(frame, event, argument)
        if frame.f_code.co_cellvars or frame.f_code.co_freevars:
            # This copies them out again. No thread gets a turn after `in`, as it may after a call.
            _ = None in map(getattr, [frame], ["f_locals"])
        return result

    return keeping_cells


class _Tracer:
    def __init__(self, follower: Follower | Scout | None) -> None:
        import opcode
        import threading

        self._follower = follower
        self._dull_files: set[str] = getattr(follower, "dull_files", set())
        self._yield = opcode.opmap["YIELD_VALUE"]
        self._yield_from = bytes([opcode.opmap.get("YIELD_FROM", self._yield)])
        self._return = opcode.opmap["RETURN_VALUE"]
        # A bound method made for each frame would be one more object that a traceback keeps.
        self._on_event = _keeping_cells(self._event)
        self._on_call = _keeping_cells(self._call)
        self._on_instruction = self._instruction
        self._note: Callable[[FrameType, int], bool] | None = None
        self._leave: Callable[[FrameType, int], None] | None = None
        self._error = 0  # the id of the latest exception
        self._thread = 0  # that makes the steps
        self._is_on = True
        if follower is not None or _hook_of_new_threads() is None:
            threading.settrace(self._on_call)
        sys.settrace(self._on_call)

    def remove(self) -> None:
        import threading

        self._is_on = False
        self._note = self._leave = None
        if not self.is_displaced():
            sys.settrace(None)
        if _hook_of_new_threads() is self._on_call:
            threading.settrace(None)

    def is_displaced(self) -> bool:
        return sys.gettrace() is not self._on_call

    def report_instructions(
        self,
        note: Callable[[FrameType, int], bool] | None,
        leave: Callable[[FrameType, int], None] | None = None,
    ) -> None:
        self._note, self._leave, self._thread = note, leave, get_ident()
        frame: FrameType | None = sys._getframe(1)
        while frame is not None:
            is_watched = self._may_watch(frame, has_begun=True)
            frame.f_trace_opcodes = is_watched
            if is_watched and frame.f_trace is None:
                frame.f_trace, frame.f_trace_lines = self._on_instruction, False
            frame = frame.f_back

    def _may_watch(self, frame: FrameType, has_begun: bool = False) -> bool:
        code = frame.f_code
        if self._note is None or sys.version_info >= (3, 11) or not code.co_flags & IS_FUNCTION:
            return self._note is not None
        # Before 3.11, tracing copies a frame's variables into f_locals and back. That would undo
        # another thread's store to a cell, and keep old values in a frame that outlives the step.
        outlives = has_begun or code.co_flags & CAN_SUSPEND or get_ident() != self._thread
        reads_locals = "locals" in code.co_names or "vars" in code.co_names
        return not (outlives or reads_locals or code.co_cellvars or code.co_freevars)

    def _instruction(self, frame: FrameType, event: str, argument: Any) -> None:
        if self._note is None:
            frame.f_trace_opcodes = False
        elif event == "opcode":
            self._note(frame, frame.f_lasti)
        elif event == "exception":
            self._error = id(argument[1])
        elif event == "return" and self._leave is not None:
            self._leave(frame, self._error)

    def _call(self, frame: FrameType, _event: str, _argument: object) -> Any:
        if self._note is None and frame.f_code.co_filename in self._dull_files:
            return None
        role = self._follower.role_of(frame) if self._follower and self._is_on else None
        if role is None or self._follower is None or not self._is_on:
            if self._note is None or not self._may_watch(frame):
                return None
            frame.f_trace_opcodes, frame.f_trace_lines = True, False
            return self._on_instruction
        frame.f_trace_opcodes = self._may_watch(frame)
        if role is CALL:
            self._follower.enter(frame)
        frame.f_trace_lines = role is not CALL
        return self._on_event

    def _event(self, frame: FrameType, event: str, argument: object) -> None:
        if event == "opcode" or self._note is not None or self._follower is None:
            self._instruction(frame, event, argument)
        if self._follower is None or not self._is_on:
            return
        if event == "line":
            self._follower.line(frame)
        elif event == "return":
            code, at = frame.f_code.co_code, frame.f_lasti
            # Before 3.11 a frame that awaits is wound back by one instruction.
            awaits = sys.version_info < (3, 11) and code[at + 2 : at + 3] == self._yield_from
            suspends = awaits or code[at] == self._yield
            caller = self._follower.leave(frame, suspends, fails=code[at] != self._return)
            if caller is not None:
                caller.f_trace = self._on_event
                caller.f_trace_lines = True


_installed: list[_Monitor | _Tracer] = []


def install(listener: Follower | Scout) -> None:
    if not hasattr(sys, "monitoring"):
        _installed.append(_Tracer(listener))
    elif isinstance(listener, Follower):
        _installed.append(_FollowingMonitor(listener))
    else:
        _installed.append(_ScoutingMonitor(listener))


def trace_instructions(
    note: Callable[[FrameType, int], bool], leave: Callable[[FrameType, int], None] | None
) -> Callable[[], None]:
    """Before Python 3.12, reports every instruction until the result is called. `leave` is told of
    each frame that ends, with the id of the latest exception."""
    own = next((hook for hook in _installed if isinstance(hook, _Tracer)), None)
    if sys.gettrace() is not None and (own is None or own.is_displaced()):
        raise OSError("a debugger or coverage is tracing the program")
    # Python drops a trace function in which a handler raises, and the steps would end with it.
    if _has_timer_handler():
        raise OSError("a timer may interrupt the program")
    tracer = own or _Tracer(None)
    tracer.report_instructions(note, leave)
    return tracer.remove if own is None else lambda: tracer.report_instructions(None)


def remove() -> None:
    while _installed:
        _installed.pop().remove()


def obstacle() -> str:
    if any(hook.is_displaced() for hook in _installed):
        return (
            "Something else called sys.settrace, which unpin needs before Python 3.12. "
            "Turn the debugger or coverage off, or call unpin.step() in the loop."
        )
    return ""
