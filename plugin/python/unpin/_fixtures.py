"""Resets pytest's own fixtures between the runs of a test, so that each starts as the first did."""

from __future__ import annotations

import contextlib
import inspect
import os
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

_MISSING = object()


@dataclass
class RunningTest:
    fixtures: list[object] = field(default_factory=list)  # pytest's own, even if used indirectly
    runs: int = 0


current: RunningTest | None = None  # the pytest plugin sets it


def of_pytest(values: Iterable[object]) -> list[object]:
    """A hold on any other fixture would show in the path to a leak."""
    return [each for each in values if str(type(each).__module__).startswith("_pytest.")]


def _of_class(values: Iterable[object], module: str, name: str) -> list[Any]:
    kind = getattr(sys.modules.get(module), name, ())
    return list({id(each): each for each in values if issubclass(type(each), kind)}.values())


class _Patches:
    """What a test does through `monkeypatch`. What its fixtures did before it stays."""

    def __init__(self, monkeypatch: Any) -> None:
        self._monkeypatch = monkeypatch
        self._earlier = {name: list(vars(monkeypatch)[name]) for name in ("_setattr", "_setitem")}
        self._folder, self._path = os.getcwd(), list(sys.path)
        self._computed: list[tuple[object, str, object]] = []

    def setattr(self, target: object, name: object, *more: object, **keywords: object) -> None:
        # pytest 9 undoes a patch of what __getattr__ gives, as a torch module gives its
        # parameters, by deleting it. The next run would find nothing to patch.
        __tracebackhide__ = True
        if isinstance(name, str) and not isinstance(target, (str, type)):
            is_computed = inspect.getattr_static(target, name, _MISSING) is _MISSING
            if is_computed and (value := getattr(target, name, _MISSING)) is not _MISSING:
                self._computed.append((target, name, value))
        type(self._monkeypatch).setattr(self._monkeypatch, target, name, *more, **keywords)

    def undo(self) -> None:
        own = type(self._monkeypatch)()
        for name, earlier in self._earlier.items():
            entries, known = vars(self._monkeypatch)[name], set(map(id, earlier))
            vars(own)[name] = [entry for entry in entries if id(entry) not in known]
            entries[:] = [entry for entry in entries if id(entry) in known]
        own.undo()
        for target, name, value in self._computed:
            if not hasattr(target, name):
                setattr(target, name, value)
        self._computed.clear()
        if self._monkeypatch._savesyspath is not None:
            sys.path[:] = self._path
        if self._monkeypatch._cwd is not None:
            os.chdir(self._folder)


class Fixtures:
    def __init__(self, arguments: Iterable[object]) -> None:
        self._values = [*of_pytest(arguments), *(current.fixtures if current else [])]
        self._patches: list[_Patches] = []

    @contextlib.contextmanager
    def watched(self) -> Iterator[None]:
        __tracebackhide__ = True
        monkeypatches = _of_class(self._values, "_pytest.monkeypatch", "MonkeyPatch")
        self._patches = [_Patches(each) for each in monkeypatches]
        for monkeypatch, patches in zip(monkeypatches, self._patches):
            monkeypatch.setattr = patches.setattr
        try:
            yield
        finally:
            for monkeypatch in monkeypatches:
                vars(monkeypatch).pop("setattr", None)

    def reset(self) -> None:
        """Undoes the last run. What the very last one did is left for the fixtures' teardown."""
        for patches in self._patches:
            patches.undo()
        for capture in _of_class(self._values, "_pytest.capture", "CaptureFixture"):
            capture.readouterr()
        for log in _of_class(self._values, "_pytest.logging", "LogCaptureFixture"):
            log.clear()
