"""Watches one step, so that unpin learns which statement makes each reference."""

from __future__ import annotations

import os
import sys

from . import _hooks
from ._dynamo import hide_from_dynamo
from ._store_log import StoreLog

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType
    from typing import Any


class _Instructions:
    """An instruction that stores nothing reports once, and then runs at full speed."""

    def __init__(self, log: StoreLog) -> None:
        self._log = log
        self._api: Any = vars(sys)["monitoring"]
        self._tool = _hooks.take_tool_id()
        self._api.register_callback(self._tool, self._api.events.INSTRUCTION, self._instruction)
        self._api.set_events(self._tool, self._api.events.INSTRUCTION)

    def remove(self) -> None:
        self._api.set_events(self._tool, 0)
        self._api.register_callback(self._tool, self._api.events.INSTRUCTION, None)
        self._api.free_tool_id(self._tool)

    def _instruction(self, _code: CodeType, offset: int) -> object:
        return None if self._log.note(sys._getframe(1), offset) else self._api.DISABLE


class Watch:
    """Raises OSError or StopIteration if the program cannot be watched."""

    def __init__(self) -> None:
        self._log = StoreLog()
        hide_from_dynamo()
        try:
            self._stop = (
                _Instructions(self._log).remove
                if hasattr(sys, "monitoring")
                else _hooks.trace_instructions(self._log.note)
            )
        except BaseException:
            self._log.close()
            raise

    def end(self, folder: str | None) -> None:
        """Leaves the log in `folder`, if there is one."""
        self._stop()
        log = self._log.close()
        if folder is not None:
            with open(os.path.join(folder, "stores"), "wb") as file:
                file.write(bytes(log))
