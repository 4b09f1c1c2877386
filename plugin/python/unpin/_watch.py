"""Watches one step, so that unpin learns which statement makes each reference, and which call
loses a count."""

from __future__ import annotations

import os
import sys

from . import _hooks
from ._dynamo import hide_from_dynamo
from ._store_log import StoreLog

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import CodeType, FrameType
    from typing import Any


class _Instructions:
    """An instruction that stores nothing reports once, and then runs at full speed."""

    def __init__(
        self,
        note: Callable[[FrameType, int], bool],
        leave: Callable[[FrameType, int], None] | None,
    ) -> None:
        self._note, self._leave = note, leave
        self._api: Any = vars(sys)["monitoring"]
        self._tool = _hooks.take_tool_id()
        events = self._api.events
        self._api.register_callback(self._tool, events.INSTRUCTION, self._instruction)
        self._api.register_callback(self._tool, events.PY_UNWIND, self._unwind)
        self._api.set_events(self._tool, events.INSTRUCTION | (events.PY_UNWIND if leave else 0))

    def remove(self) -> None:
        self._api.set_events(self._tool, 0)
        for event in self._api.events.INSTRUCTION, self._api.events.PY_UNWIND:
            self._api.register_callback(self._tool, event, None)
        self._api.free_tool_id(self._tool)

    def _instruction(self, _code: CodeType, offset: int) -> object:
        return None if self._note(sys._getframe(1), offset) else self._api.DISABLE

    def _unwind(self, _code: CodeType, _offset: int, error: object) -> None:
        if self._leave is not None:
            self._leave(sys._getframe(1), id(error))


def _sample_objects(is_on: bool) -> None:
    """Has the preloaded sampler, if there is one, record where Python's objects are made."""
    with open("/proc/self/maps", "rb") as maps:
        if b"/libunpin_sampler.so" not in maps.read():
            return
    try:
        # Importing all of ctypes would leave objects and leaked counts of its own behind.
        native: Any = __import__("_ctypes")
        switch = native.dlsym(native.dlopen(None, os.RTLD_LAZY), "unpin_sample_objects")
        native.call_function(switch, (int(is_on),))
    except (AttributeError, ImportError, OSError):
        pass  # objects that Python never sees then have no stack


class Watch:
    """Raises OSError or StopIteration if the program cannot be watched. core/launch/agent.h
    describes the orders."""

    def __init__(self, folder: str, orders: str) -> None:
        self._log = StoreLog()
        self._is_trap = self._is_sampling = False
        note: Callable[[FrameType, int], bool] = self._log.note
        leave = None
        try:
            if orders:
                from ._count_log import CountLog

                counts = CountLog(self._log, folder, orders)
                note, leave, self._is_trap = counts.note, counts.leave, counts.has_trap
                self._is_sampling = not self._is_trap
            if self._is_sampling:
                _sample_objects(True)
            hide_from_dynamo()
            self._stop = (
                _Instructions(note, leave).remove
                if hasattr(sys, "monitoring")
                else _hooks.trace_instructions(note, leave)
            )
        except BaseException:
            self._close()
            raise

    def end(self, folder: str | None) -> None:
        """Leaves the log in `folder`, if there is one."""
        self._stop()
        log = self._close()
        if folder is not None and not self._is_trap:
            with open(os.path.join(folder, "stores"), "wb") as file:
                file.write(bytes(log))

    def _close(self) -> bytearray:
        log = self._log.close()
        if self._is_sampling:
            _sample_objects(False)
        return log
