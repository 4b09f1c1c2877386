"""Imports a library once, and forks to try each precaution that a workload executes.

`python -m mutants.screen WORKLOAD OUTPUT PACKAGE` reads the probe's report from OUTPUT, and
replaces it with the executed lines and the mutants that are worth a run of their own.
"""

from __future__ import annotations

import gc
import importlib
import json
import os
import signal
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

from .answers import Executed
from .operators import Module, Site
from .probe import LEAK_BYTES, growth

SCREENING_STEPS = 3
# A loop that no longer drains its list can fill memory before it times out.
RUNAWAY_PAGES = (4 << 30) // os.sysconf("SC_PAGESIZE")
# The libraries run on Python 3.12, but mypy may check for 3.11.
MONITORING: Any = vars(sys)["monitoring"]
Lines = dict[str, list[int]]


class Coverage:
    def __init__(self, package: Path) -> None:
        self.package = f"{package}/"
        self.lines: Lines = defaultdict(list)
        MONITORING.use_tool_id(MONITORING.COVERAGE_ID, "mutants")
        MONITORING.register_callback(MONITORING.COVERAGE_ID, MONITORING.events.LINE, self._note)

    def switch(self, on: bool) -> None:
        MONITORING.set_events(MONITORING.COVERAGE_ID, MONITORING.events.LINE * on)

    def take(self) -> Lines:
        """The lines since the last call."""
        lines, self.lines = self.lines, defaultdict(list)
        MONITORING.restart_events()
        return lines

    def _note(self, code: CodeType, line: int) -> object:
        if code.co_filename.startswith(self.package):
            self.lines[code.co_filename].append(line)
        return MONITORING.DISABLE


def forked(work: Callable[[], object], result: Path, timeout: float) -> Any:
    """What `work` returns in a child, or None if it fails."""
    result.unlink(missing_ok=True)
    child = os.fork()
    if not child:
        try:
            result.write_text(json.dumps(work()))
        finally:
            os._exit(0)
    deadline = time.monotonic() + timeout
    while not os.waitpid(child, os.WNOHANG)[0]:
        pages = int(Path(f"/proc/{child}/statm").read_text().split()[1])
        if time.monotonic() > deadline or pages > RUNAWAY_PAGES:
            os.kill(child, signal.SIGKILL)
        time.sleep(0.005)
    with suppress(OSError, ValueError):
        return json.loads(result.read_text())


def nested(code: CodeType) -> Iterator[CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield constant
            yield from nested(constant)


def swap_code(functions: list[FunctionType], file: str, source: str) -> None:
    """Gives the file's functions their mutated code, as if it had been imported so."""
    compiled = compile(source, file, "exec", dont_inherit=True)
    codes = {(code.co_qualname, code.co_firstlineno): code for code in nested(compiled)}
    for function in functions:
        old = function.__code__
        new = codes.get((old.co_qualname, old.co_firstlineno))
        if new and new.co_freevars == old.co_freevars:
            function.__code__ = new


class Screen:
    def __init__(self, workload: Path, package: Path, modules: list[str], scratch: Path) -> None:
        self.workload, self.scratch = workload, scratch
        self.coverage = Coverage(package)
        self.coverage.switch(True)
        for name in (package.name, *modules):
            with suppress(Exception):
                importlib.import_module(name)
        self.coverage.switch(False)
        self.at_import = self.coverage.take()
        self.functions: dict[str, list[FunctionType]] = defaultdict(list)
        for function in gc.get_objects():
            if type(function) is FunctionType:
                self.functions[function.__code__.co_filename].append(function)
        gc.freeze()  # Otherwise each child's collections would copy the whole heap.
        start = time.monotonic()
        traced = forked(self._trace, scratch, 300)
        if not traced:
            sys.exit("the workload does not run after a fork")
        self.timeout = 0.5 + 2.5 * (time.monotonic() - start)
        self.at_start: Lines = traced[0]
        self.in_steps: Lines = traced[1]

    def executed(self) -> Lines:
        """All the lines that ran, in the files that did more than get imported."""
        phases = self.at_import, self.at_start, self.in_steps
        files = sorted({*self.at_start, *self.in_steps})
        return {file: [line for phase in phases for line in phase.get(file, [])] for file in files}

    def variant(self, file: str, module: Module, site: Site) -> int | None:
        """Which replacement may leak, if any."""

        def ran(phase: Lines) -> bool:
            return Executed(module, frozenset(phase.get(file, []))).ran(site.node)

        # A container is made once, but any other precaution must be taken at each step to matter.
        is_container = site.precaution == "weak-container"
        if is_container and ran(self.at_import):
            return 0  # It exists already, so only a new process can tell.
        if not (ran(self.in_steps) or (is_container and ran(self.at_start))):
            return None
        for variant in range(len(site.replacements)):
            trial = partial(self._try, file, module.mutated(site, variant))
            grown = forked(trial, self.scratch, self.timeout)
            print(f"{file}:{site.node.lineno} {site.precaution}: {grown}", flush=True)
            if grown is not None:
                return variant if grown >= LEAK_BYTES else None
        return None

    def _trace(self) -> list[Lines]:
        phases: list[Lines] = []
        self.coverage.switch(True)
        growth(self.workload, SCREENING_STEPS, lambda: phases.append(self.coverage.take()))
        return [*phases, self.coverage.take()]

    def _try(self, file: str, source: str) -> int:
        for stream in (1, 2):
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
        swap_code(self.functions[file], file, source)
        return growth(self.workload, SCREENING_STEPS)


def main() -> None:
    workload, output, package = map(Path, sys.argv[1:])
    screen = Screen(workload, package, json.loads(output.read_text())["modules"], output)
    executed, candidates = {}, []
    for file, lines in screen.executed().items():
        if Path(file).is_file():
            name = str(Path(file).relative_to(package.parent))
            executed[name] = lines
            module = Module(Path(file).read_text())
            for index, site in enumerate(module.sites()):
                if (variant := screen.variant(file, module, site)) is not None:
                    candidates.append((name, index, variant))
    output.write_text(json.dumps({"executed": executed, "candidates": candidates}))
    os._exit(0)


if __name__ == "__main__":
    main()
