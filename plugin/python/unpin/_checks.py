"""Decorators that repeat a test, and fail it if something stays after every repeat."""

from __future__ import annotations

import functools
import gc
import inspect
import json
import logging
import os
import tempfile
import warnings
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar, overload

from . import _suppressions
from ._engine import run, save_snapshot

Test = TypeVar("Test", bound=Callable[..., Any])


class LeakError(AssertionError):
    """A check failed. The message has the path, the edge and the fix."""


@dataclass(frozen=True)
class _Run:
    only: str  # as `unpin diff --only` takes it
    complaint: str
    warmup: int
    repeats: int
    suppressions: str | None

    def __call__(self, call: Callable[[], object]) -> None:
        __tracebackhide__ = True
        accepted = _suppressions.options(self.suppressions)
        for _ in range(self.warmup):
            call()
        was_enabled = gc.isenabled()
        with tempfile.TemporaryDirectory(prefix="unpin-") as folder:
            files = [os.path.join(folder, f"step-{n}.unpin") for n in range(self.repeats + 1)]
            try:
                gc.collect()
                if self.only == "cycles":
                    gc.disable()
                for file in files:
                    self._repeat(call if file != files[0] else None, file)
            finally:
                if was_enabled:
                    gc.enable()
            command = ("diff", *files, "--only", self.only, "--min-bytes", "0", *accepted)
            leaks, text = run(*command, "--check")
            if accepted:
                _suppressions.note(json.loads(run(*command, "--json")[1]))
        if leaks:
            raise LeakError(f"{self.complaint}\n\n{text}")

    def _repeat(self, call: Callable[[], object] | None, file: str) -> None:
        __tracebackhide__ = True
        # pytest keeps each warning and log record until the test ends, with their arguments.
        record = getattr(vars(warnings).get("_showwarnmsg_impl"), "__self__", None)
        earlier = len(record) if isinstance(record, list) else 0
        if call is not None:
            call()
        if isinstance(record, list):
            del record[earlier:]
        for handler in logging.root.handlers:
            if type(handler).__module__ == "_pytest.logging":
                vars(handler).get("records", []).clear()
        if self.only != "cycles":
            gc.collect()
        save_snapshot(file)


# Stacked checks run one after another, not each inside the repeats of the next.
_stacks: weakref.WeakKeyDictionary[Any, tuple[Callable[..., Any], list[_Run]]]
_stacks = weakref.WeakKeyDictionary()


def _wrap(test: Callable[..., Any], check: _Run) -> Callable[..., Any]:
    if inspect.iscoroutinefunction(test) or inspect.isgeneratorfunction(test):
        raise TypeError(
            f"unpin cannot repeat {test.__name__}, which is not a plain function. "
            "Check a function that runs it, as with asyncio.run."
        )
    inner, earlier = _stacks.get(test, (test, [])) if inspect.isfunction(test) else (test, [])
    checks = [*earlier, check]

    @functools.wraps(test)
    def checked(*arguments: object, **keywords: object) -> None:
        __tracebackhide__ = True
        for each in checks:
            each(functools.partial(inner, *arguments, **keywords))

    _stacks[checked] = inner, checks
    return checked


class Check:
    """Use it bare, or with `warmup`, `repeats` and a file of `suppressions`."""

    def __init__(self, only: str, complaint: str, repeats: int) -> None:
        self.only, self.complaint, self.repeats = only, complaint, repeats

    @overload
    def __call__(self, test: Test, /) -> Test: ...

    @overload
    def __call__(
        self,
        /,
        *,
        warmup: int = ...,
        repeats: int = ...,
        suppressions: str | os.PathLike[str] | None = ...,
    ) -> Callable[[Test], Test]: ...

    def __call__(
        self,
        test: Any = None,
        /,
        *,
        warmup: int = 1,
        repeats: int | None = None,
        suppressions: str | os.PathLike[str] | None = None,
    ) -> Any:
        repeats = self.repeats if repeats is None else repeats
        if warmup < 0 or repeats < 1 or not (test is None or callable(test)):
            raise ValueError("Give warmup=0 or more and repeats=1 or more, by their names.")
        # The test may change the folder.
        file = None if suppressions is None else os.path.abspath(suppressions)
        check = _Run(self.only, self.complaint, warmup, repeats, file)
        return functools.partial(_wrap, check=check) if test is None else _wrap(test, check)


no_new_objects = Check("objects", "Every repeat leaves objects or references behind.", 3)
no_new_tensors = Check("tensors", "Every repeat leaves tensors behind.", 3)
no_garbage_cycles = Check("cycles", "It leaves cycles that reference counting cannot free.", 1)
