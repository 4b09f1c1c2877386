"""Turns a thread's calls, lines and returns into steps. It keeps ids of frames, never a frame."""

from __future__ import annotations

from _thread import get_ident

from ._dynamo import hide_from_dynamo
from ._marker import MARKER
from ._where import CALL, Refusal, Span

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import CodeType, FrameType

    from ._at_function import Function
    from ._at_line import Line

CAN_SUSPEND = 0x20 | 0x80 | 0x200  # generator, coroutine, async generator
_TAKES_ANYTHING = 0x04 | 0x08  # *args and **kwargs


def is_wrapper(code: CodeType) -> bool:
    """A decorator's closure, or a method such as Module.__call__. It is part of the call."""
    passes_on = code.co_flags & _TAKES_ANYTHING == _TAKES_ANYTHING
    return passes_on and (bool(code.co_freevars) or code.co_argcount == 1)


class Follower:
    """A step is marked when the statement that made the call is over. By then the callee's frame,
    its arguments and a result that nobody wanted are gone."""

    def __init__(self, place: Function | Line, refuse: Callable[[Refusal], None]) -> None:
        self._place = place
        self._refuse = refuse
        self._is_hidden = False
        self._outermost: dict[int, int] = {}  # thread: its frame of the function
        self._waiting: dict[int, int] = {}  # thread: the frame whose statement made the call
        self._inside: set[int] = set()  # frames that are in the statement

    def role_of(self, frame: FrameType) -> Span | None:
        self._is_hidden = self._is_hidden or hide_from_dynamo()
        try:
            return self._place.role_of(frame)
        except Refusal as refusal:
            self._refuse(refusal)
            raise SystemExit(2) from None

    def enter(self, frame: FrameType) -> None:
        """The function has been called."""
        # As in `list(map(step, batches))`, the last call's statement may not be over.
        if self._waiting.pop(get_ident(), None) is not None:
            MARKER.mark()
        MARKER.begin_step()
        if not frame.f_code.co_flags & CAN_SUSPEND:
            self._outermost.setdefault(get_ident(), id(frame))

    def line(self, frame: FrameType, jumps_back: bool = False) -> None:
        if self._waiting.get(get_ident()) == id(frame) and not is_wrapper(frame.f_code):
            del self._waiting[get_ident()]
            MARKER.mark()
        span = self.role_of(frame)
        if span is None or span is CALL or (jumps_back and not span.loops):
            return
        is_here = span.first <= (frame.f_lineno or 0) <= span.last
        if id(frame) in self._inside and (span.loops or not is_here):
            self._inside.remove(id(frame))
            if is_here or not span.ends_idle:
                MARKER.mark()
        if is_here and id(frame) not in self._inside:
            MARKER.begin_step()
            self._inside.add(id(frame))

    def leave(self, frame: FrameType, suspends: bool, fails: bool) -> FrameType | None:
        """Returns the caller, if its next line now ends a step."""
        thread = get_ident()
        has_passed = self._waiting.get(thread) == id(frame)
        if not suspends and id(frame) in self._inside:
            self._inside.remove(id(frame))
            has_passed = has_passed or not (self.role_of(frame) or CALL).ends_idle
        elif self._outermost.get(thread) == id(frame):
            del self._outermost[thread]
            has_passed = True
        elif not suspends and frame.f_code.co_flags & CAN_SUSPEND:
            has_passed = has_passed or self.role_of(frame) is CALL
        if not has_passed:
            return None
        self._waiting.pop(thread, None)
        if frame.f_back is not None:
            self._waiting[thread] = id(frame.f_back)
        elif not fails:
            MARKER.mark()
        return frame.f_back
