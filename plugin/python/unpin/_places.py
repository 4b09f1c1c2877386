"""The places that could end a step, and the choice among them as the program runs."""

from __future__ import annotations

import sys
from _thread import get_ident
from time import monotonic

from ._follower import CAN_SUSPEND
from ._known_steps import INNER_LOOP, LOOP, RANKS, REQUEST
from ._marker import MARKER
from ._where import stack_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from types import FrameType
    from typing import Any

# An inner loop or a callback is a step only after this many rounds, in this many seconds or more.
_HOT_ROUNDS, _HOT_SECONDS = 8, 1.0
# An outer loop takes the place of one inside it once it has shown that it has rounds enough.
_OUTER_ROUNDS = 3
# A place in another thread or task is over after this long, and three times its longest step.
_SILENT_SECONDS = 2.0
# A loop of this many rounds, each shorter than this, is too fine to be worth its slowing.
_MANY_ROUNDS, _FINEST_SECONDS = 100_000, 10e-6


def callers_of(frame: FrameType) -> Iterator[FrameType]:
    """The stack from this frame outwards, and then those of the asyncio tasks that await it."""
    yield from stack_of(frame)
    asyncio: Any = sys.modules.get("asyncio")
    try:
        task, others = asyncio.current_task(), asyncio.all_tasks()
        while task := next((other for other in others if _awaits(other, task)), None):
            others.remove(task)
            frames, coroutine = [], task.get_coro()
            while getattr(coroutine, "cr_frame", None) is not None:
                frames.append(coroutine.cr_frame)
                coroutine = coroutine.cr_await
            yield from reversed(frames)
    except (AttributeError, RuntimeError):
        return  # no event loop is running


def _awaits(waiter: Any, task: object) -> bool:
    future = waiter._fut_waiter
    return future is not None and (future is task or task in getattr(future, "_children", ()))


class Lines:
    """Some lines of one function."""

    def __init__(self, frame: FrameType, first: int, last: int) -> None:
        code = frame.f_code
        self._code = code.co_firstlineno, code.co_name, code.co_filename
        self._first, self._last = first, last
        self.can_suspend = bool(code.co_flags & CAN_SUSPEND)

    def has(self, frame: FrameType) -> bool:
        code = frame.f_code
        is_same = self._code == (code.co_firstlineno, code.co_name, code.co_filename)
        return is_same and self._first <= (frame.f_lineno or 0) <= self._last


class Place:
    def __init__(self, kind: str, at: str, description: str, lines: Lines | None = None) -> None:
        self.kind, self.at, self.description = kind, at, description
        self.lines = lines  # of a loop or a callback; a library's function has none
        self.is_callback = False
        self.passes = 0
        self.rounds = 0
        self.is_ignored = False
        self.must_be_hot: bool | None = None  # not known before its first round
        self.first_round_at = 0.0
        self.waits_until = 0.0
        self.last_rival: Place | None = None
        self.rival_steps = -1  # those of the chosen place, at this one's last round


class Context:
    """What is on the stack above a place."""

    def __init__(self) -> None:
        self.outermost_loop: Place | None = None  # that is running, the place itself included
        self.call: Lines | None = None  # the program's innermost line
        self.is_in_constructor = self.is_in_import = self.is_in_callback = False


class Chooser:
    """A better kind of place takes over at once. Any other does only once the chosen place is over,
    and never if it runs inside that. unpin keeps a series for each, and reports on the best."""

    def __init__(self, context_of: Callable[[FrameType], Context]) -> None:
        self._context_of = context_of
        self._main_thread = get_ident()
        self._is_worker = False
        self.chosen: Place | None = None
        self._driver: Lines | None = None  # the statement that makes the chosen place's steps
        self._outermost_loop: Place | None = None
        self._thread = 0
        self._last_step_at = self._longest_step = self._seconds = 0.0

    def become_worker(self) -> None:
        """A worker's short loops are more likely to be parts of its parent's steps."""
        self._is_worker, self._main_thread = True, get_ident()
        self.chosen = self._driver = self._outermost_loop = None

    def round(self, place: Place, frame: FrameType) -> None:
        place.rounds += 1
        if place is self.chosen or self._takes_over(place, frame):
            self._step(place)

    def _step(self, place: Place) -> None:
        seconds = monotonic() - self._last_step_at
        self._seconds += seconds
        self._longest_step = max(self._longest_step, seconds)
        MARKER.mark()
        self._last_step_at = monotonic()
        if MARKER.count == _MANY_ROUNDS and self._seconds < _MANY_ROUNDS * _FINEST_SECONDS:
            place.is_ignored = True
        # A server would take SystemExit for a failed request. It is ended by a signal instead.
        if place.kind != REQUEST:
            MARKER.begin_step()

    def _takes_over(self, place: Place, frame: FrameType) -> bool:
        now = monotonic()
        if now < place.waits_until:
            return False
        if not self._is_ready(place, frame, now):
            # It need not wait until it is hot to be found to be a part of the step.
            if place.last_rival is not self.chosen and place is not self._outermost_loop:
                place.last_rival = self.chosen
                place.is_ignored = place.is_ignored or self._is_inside_step(frame)
            return False
        if self.chosen is not None and not self._gives_way(self.chosen, place, frame, now):
            return False
        context = self._context_of(frame)
        self.chosen, self._thread = place, get_ident()
        self._outermost_loop = loop = context.outermost_loop
        self._driver = loop.lines if loop else place.lines or context.call
        self._last_step_at, self._longest_step, self._seconds = now, 0.0, 0.0
        MARKER.move_to(place.kind, place.at, place.description)
        return True

    def _is_ready(self, place: Place, frame: FrameType, now: float) -> bool:
        if place.lines is None:
            return True
        if place.must_be_hot is None:
            context = self._context_of(frame)
            is_inner = context.outermost_loop not in (None, place)
            place.first_round_at = now
            place.must_be_hot = (
                is_inner or place.is_callback or context.is_in_import or self._is_worker
            )
            if is_inner:
                place.kind = INNER_LOOP
            is_part = is_inner or context.is_in_import or context.is_in_callback
            place.is_ignored = context.is_in_constructor or (place.is_callback and is_part)
        # A function that a worker calls again and again is its task.
        seconds = 0 if place.is_callback and self._is_worker else _HOT_SECONDS
        is_hot = place.rounds >= _HOT_ROUNDS and now >= place.first_round_at + seconds
        return not place.is_ignored and (is_hot or not place.must_be_hot)

    def _is_inside_step(self, frame: FrameType) -> bool:
        return self._driver is not None and any(map(self._driver.has, callers_of(frame)))

    def _gives_way(self, chosen: Place, place: Place, frame: FrameType, now: float) -> bool:
        if RANKS[place.kind] < RANKS[chosen.kind]:
            return True
        if chosen.kind == INNER_LOOP and place is self._outermost_loop:
            return place.rounds >= _OUTER_ROUNDS
        if place.kind == chosen.kind and place.lines is None:
            return False
        if chosen.kind == REQUEST or self._is_inside_step(frame):
            place.is_ignored = place.lines is not None
            return False
        if chosen.kind == LOOP and get_ident() == self._main_thread != self._thread:
            return True
        driver = self._driver
        runs_aside = driver is None or driver.can_suspend or get_ident() != self._thread
        if runs_aside and now < self._last_step_at + _SILENT_SECONDS + 3 * self._longest_step:
            place.waits_until = now + _SILENT_SECONDS
            return False
        # A second training loop has the optimizer's steps between its rounds.
        steps, place.rival_steps = place.rival_steps, MARKER.count
        return chosen.lines is not None or steps == MARKER.count
