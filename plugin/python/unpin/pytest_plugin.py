"""The checks as pytest markers: `@pytest.mark.no_new_tensors`."""

from __future__ import annotations

import contextlib
import inspect
import os
from collections.abc import Generator
from typing import Any

import pytest

from . import _checks, _fixtures, _suppressions

_MARKERS = {
    "no_new_objects": "fail if every repeat of the test leaves objects or references behind",
    "no_new_tensors": "fail if every repeat of the test leaves tensors behind",
    "no_garbage_cycles": "fail if the test leaves a dead cycle",
}


class _Summary:
    """Gathers what the checks suppressed. Reports carry it from pytest-xdist's workers."""

    def __init__(self) -> None:
        self._lines: list[str] = []
        self._matched: dict[str, bool] = {}

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        for outcome in getattr(report, "unpin_suppressions", []):
            self._lines += [f"{report.nodeid}: {line}" for line in outcome["suppressed"]]
            for entry, matched in outcome["matched"].items():
                self._matched[entry] = self._matched.get(entry, False) or matched

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        unmatched = [entry for entry, matched in self._matched.items() if not matched]
        lines = self._lines + [f"{entry} matched nothing in these tests." for entry in unmatched]
        if lines:
            terminalreporter.section("unpin suppressions")
        for line in lines:
            terminalreporter.line(line)


def pytest_addoption(parser: pytest.Parser) -> None:
    meaning = "TOML file of the leaks that unpin's checks accept"
    parser.addoption("--unpin-suppressions", action="append", metavar="FILE", help=meaning)
    parser.addini("unpin_suppressions", meaning, type="args")


def _configured_files(config: Any) -> list[str]:
    """pytest 6 has no setting of the type "paths", and before 6.1 no `inipath`."""
    settings = config.inipath if hasattr(config, "inipath") else config.inifile
    folder = os.path.dirname(settings or "")
    return [os.path.join(folder, file) for file in config.getini("unpin_suppressions")]


def pytest_configure(config: pytest.Config) -> None:
    given = config.getoption("unpin_suppressions") or _configured_files(config)
    files = [
        os.path.normpath(config.invocation_params.dir / os.path.expanduser(file))
        for file in given or _suppressions.from_environment()
    ]
    for file in files:
        if not os.path.isfile(file):
            raise pytest.UsageError(f"There is no suppressions file {file}. Correct its path.")
    earlier = _suppressions.session
    _suppressions.session = _suppressions.Session(files)
    config.add_cleanup(lambda: setattr(_suppressions, "session", earlier))
    config.pluginmanager.register(_Summary())
    for name, meaning in _MARKERS.items():
        config.addinivalue_line("markers", f"{name}(warmup, repeats): {meaning}")


def _check(item: pytest.Function, markers: list[Any], stack: contextlib.ExitStack) -> None:
    test = checked = item.obj
    for marker in markers:
        checked = getattr(_checks, marker.name)(*marker.args, **marker.kwargs)(checked)
    item.obj = checked
    stack.callback(setattr, item, "obj", test)
    # unittest looks an async test up on its case, whatever pytest's item says.
    case = getattr(test, "__self__", None)
    if hasattr(case, "asyncSetUp") and inspect.iscoroutinefunction(test):
        setattr(case, item.name, checked)
        stack.callback(delattr, case, item.name)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, object, None]:
    if not isinstance(item, pytest.Function):
        yield
        return
    with contextlib.ExitStack() as stack:
        running = _fixtures.RunningTest(_fixtures.of_pytest(item.funcargs.values()))
        vars(item)["unpin_test"] = running
        stack.callback(running.fixtures.clear)
        stack.callback(setattr, _fixtures, "current", _fixtures.current)
        _fixtures.current = running
        if markers := [marker for name in _MARKERS if (marker := item.get_closest_marker(name))]:
            _check(item, markers, stack)
        yield


def _say_how_it_ran(item: pytest.Item, report: Any) -> None:
    runs = getattr(vars(item).get("unpin_test"), "runs", 0)
    if report.when == "call" and report.passed and not runs:
        if any(item.get_closest_marker(name) for name in _MARKERS):
            report.outcome = "failed"
            report.longrepr = (
                "unpin could not repeat this test, so nothing was checked. "
                "Use the check as a decorator, directly on the function."
            )
    elif report.when == "teardown" and runs > 1 and hasattr(report.longrepr, "addsection"):
        report.longrepr.addsection(
            "unpin",
            f"unpin's leak check repeated this test: it ran {runs} times with these fixtures.",
        )


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, Any, None]:
    report = (yield).get_result()
    if isinstance(item, pytest.Function):
        _say_how_it_ran(item, report)
    if _suppressions.session is not None and _suppressions.session.outcomes:
        report.unpin_suppressions = _suppressions.session.outcomes
        _suppressions.session.outcomes = []
