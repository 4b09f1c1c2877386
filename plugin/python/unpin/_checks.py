"""Decorators that repeat a test, and fail it if something stays after every repeat."""

from __future__ import annotations

import contextlib
import functools
import gc
import inspect
import json
import logging
import os
import sys
import tempfile
import warnings
import weakref
from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar, overload

from . import _fixtures, _suppressions
from ._engine import run
from ._looks import LateError, Looks, QuickLooks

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

    def turns(self, test: _Repeated) -> Iterator[None]:
        """Yields each time that the test is to run, so that it may be awaited."""
        __tracebackhide__ = True
        accepted = _suppressions.options(self.suppressions)
        for _ in range(self.warmup):
            test.prepare()
            yield
        with tempfile.TemporaryDirectory(prefix="unpin-") as folder:
            files = [os.path.join(folder, f"step-{n}.unpin") for n in range(self.repeats + 1)]
            looks: Looks = QuickLooks(self.only, self.repeats, needs_first_file=bool(accepted))
            try:
                yield from self._repeat(test, files, looks)
            except LateError:
                looks = Looks()
                yield from self._repeat(test, files, looks)
            if looks.have_passed and not accepted:
                return
            # Only a report says what came of the suppressions.
            files = files[:1] * 2 if looks.have_passed else files
            command = ("diff", *files, "--only", self.only, "--min-bytes", "0", *accepted)
            leaks, text = run(*command, "--check")
            if accepted:
                _suppressions.note(json.loads(run(*command, "--json")[1]))
        if leaks:
            raise LeakError(f"{self.complaint}\n\n{text}")

    def _repeat(self, test: _Repeated, files: list[str], looks: Looks) -> Iterator[None]:
        __tracebackhide__ = True
        was_enabled = gc.isenabled()
        try:
            # What the warm-up patched in may be a cycle, as a Mock is.
            if self.only == "cycles":
                test.prepare()
            needs_collection = gc.collect() != 0
            if self.only == "cycles":
                gc.disable()
            for file in files:
                with _forgetting_records():
                    if file != files[0]:
                        test.prepare()
                        yield
                        needs_collection = True
                if looks.have_passed:
                    continue
                if needs_collection and self.only != "cycles":
                    gc.collect()
                looks.take(file)
            looks.finish()
        finally:
            looks.close()
            if was_enabled:
                gc.enable()


@contextlib.contextmanager
def _forgetting_records() -> Iterator[None]:
    """pytest keeps each warning and log record until the test ends, with their arguments."""
    record = getattr(vars(warnings).get("_showwarnmsg_impl"), "__self__", None)
    earlier = len(record) if isinstance(record, list) else 0
    yield
    if isinstance(record, list):
        del record[earlier:]
    for handler in logging.root.handlers:
        if type(handler).__module__ == "_pytest.logging":
            vars(handler).get("records", []).clear()


class _Repeated:
    """One call of a checked test, which runs the test several times."""

    def __init__(self, checks: list[_Run], arguments: Iterable[object]) -> None:
        self._checks = checks
        self._fixtures = _fixtures.Fixtures(arguments)
        self._runs = 0
        self._is_fresh = True

    def prepare(self) -> None:
        if not self._is_fresh:
            self._fixtures.reset()
        self._is_fresh = True

    def turns(self) -> Generator[None, None, None]:
        __tracebackhide__ = True
        with self._fixtures.watched():
            for check in self._checks:
                yield from check.turns(self)

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        __tracebackhide__ = True
        self._runs += 1
        self._is_fresh = False
        if _fixtures.current is not None:
            _fixtures.current.runs = self._runs
        try:
            yield
        except BaseException as error:
            if self._runs > 1 and not isinstance(error, KeyboardInterrupt):
                _add_note(
                    error,
                    f"unpin's leak check repeats this test with the same fixtures. The test passed "
                    f"at first, and failed on run {self._runs}. Make it repeatable: have it undo "
                    "what it changes, or make that state inside the test.",
                )
            raise


def _add_note(error: BaseException, note: str) -> None:
    if sys.version_info >= (3, 11):
        error.add_note(note)
    else:
        print(note, file=sys.stderr)


async def _let_the_loop_tidy() -> None:
    """asyncio keeps cancelled timers and finished tasks until its loop has had a few turns."""
    asyncio = sys.modules.get("asyncio")
    if asyncio is not None and asyncio._get_running_loop() is not None:
        for _ in range(3):
            await asyncio.sleep(0)


# Stacked checks run one after another, not each inside the repeats of the next.
_stacks: weakref.WeakKeyDictionary[Any, tuple[Callable[..., Any], list[_Run]]]
_stacks = weakref.WeakKeyDictionary()


def _wrap(test: Callable[..., Any], check: _Run) -> Callable[..., Any]:
    if inspect.isgeneratorfunction(test) or inspect.isasyncgenfunction(test):
        raise TypeError(
            f"unpin cannot repeat {test.__name__}, which is a generator. "
            "Check a function that runs it."
        )
    inner, earlier = _stacks.get(test, (test, [])) if inspect.isfunction(test) else (test, [])
    checks = [*earlier, check]

    def checked(*arguments: object, **keywords: object) -> None:
        __tracebackhide__ = True
        repeated = _Repeated(checks, [*arguments, *keywords.values()])
        with contextlib.closing(repeated.turns()) as turns:
            for _ in turns:
                with repeated.running():
                    inner(*arguments, **keywords)

    async def awaited(*arguments: object, **keywords: object) -> None:
        __tracebackhide__ = True
        repeated = _Repeated(checks, [*arguments, *keywords.values()])
        with contextlib.closing(repeated.turns()) as turns:
            for _ in turns:
                with repeated.running():
                    await inner(*arguments, **keywords)
                await _let_the_loop_tidy()

    wrapper = functools.wraps(test)(awaited if inspect.iscoroutinefunction(test) else checked)
    _stacks[wrapper] = inner, checks
    return wrapper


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
