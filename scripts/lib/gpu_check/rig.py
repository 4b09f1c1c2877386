"""Starts programs that use the GPU, and runs unpin on them."""

from __future__ import annotations

import functools
import itertools
import json
import os
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
MIB = 1 << 20

SERVER = """
import ctypes, gc, json, os, runpy, sys
ctypes.CDLL(None).prctl(0x59616D61, os.getppid(), 0, 0, 0)  # lets our siblings attach under Yama
gc.disable()
answers, sys.stdout = sys.stdout, sys.stderr
sys.path.insert(0, sys.argv[1])
program = __import__(sys.argv[2])
for question in sys.stdin:
    print(json.dumps(eval(question, vars(program))), file=answers, flush=True)
"""


class Mismatch(Exception):
    pass


class Absent(Exception):
    """The library that a check needs is not installed."""


def require(what: str, found: object, wanted: object) -> None:
    if found != wanted:
        raise Mismatch(f"{what}: unpin has {found}, where {wanted} is right")


def check(function: Callable[[Rig], str]) -> Callable[[Rig], str]:
    """Lets a check go on past what `Rig.expect` finds wrong, and fails it with all of that."""

    @functools.wraps(function)
    def whole(rig: Rig) -> str:
        rig.mismatches.clear()
        try:
            result = function(rig)
        except Exception as error:
            if not rig.mismatches:
                raise
            raise Mismatch("; ".join([*rig.mismatches, f"then {error!r}"])) from error
        if rig.mismatches:
            raise Mismatch("; ".join(rig.mismatches))
        return result

    return whole


def lines_of(report: dict[str, Any], device: str = "cuda:0") -> dict[str, int | None]:
    accounts = [each for each in report["devices"] if each["device"] == device]
    return {line["id"]: line["bytes"] for each in accounts for line in each["lines"]}


@dataclass
class Child:
    process: subprocess.Popen[str]

    def read_line(self) -> str:
        assert self.process.stdout is not None
        line = self.process.stdout.readline()
        if not line:
            raise Mismatch(f"the program ended, with status {self.process.wait()}")
        return line

    def ask(self, expression: str) -> Any:
        print(expression, file=self.process.stdin, flush=True)
        return json.loads(self.read_line())


@dataclass
class Rig:
    prefix: Path  # has bin/unpin and lib/libunpin_cupti.so
    python: str
    environment: dict[str, str] = field(default_factory=dict)
    children: list[subprocess.Popen[str]] = field(default_factory=list)
    deadline: float = field(default_factory=lambda: time.monotonic() + 300)
    results: Path | None = None  # the folder for the reports and snapshots of the running check
    mismatches: list[str] = field(default_factory=list)
    _numbers: Iterator[int] = field(default_factory=itertools.count)

    def expect(self, what: str, found: object, wanted: object) -> None:
        try:
            require(what, found, wanted)
        except Mismatch as mismatch:
            self.mismatches.append(str(mismatch))

    def expect_all_known(self, report: dict[str, Any], but: str = "NVML") -> None:
        """In a container NVML may not know the process, which `nvml` alone holds against it."""
        self.expect("unknown", [gap for gap in report["unknown"] if gap["source"] != but], [])

    def need(self, module: str) -> None:
        source = f"import importlib.util as u; exit(u.find_spec({module!r}) is None)"
        if subprocess.run([self.python, "-c", source], check=False).returncode != 0:
            raise Absent(f"{module} is not installed")

    def record(self, name: str, text: str) -> None:
        if self.results is not None:
            self.results.mkdir(parents=True, exist_ok=True)
            (self.results / f"{next(self._numbers):03}-{name}").write_text(text)

    def keep_snapshot(self, child: Child, name: str) -> None:
        if self.results is not None:
            self.results.mkdir(parents=True, exist_ok=True)
            self.unpin("snapshot", "--pid", child.process.pid, "-o", self.results / f"{name}.unpin")

    def seconds_left(self) -> float:
        left = self.deadline - time.monotonic()
        if left <= 0:
            raise Mismatch("out of time")
        return left

    def end_children(self) -> None:
        for process in self.children:
            process.kill()

    @contextmanager
    def start(self, *arguments: object, ledger: bool = True, **variables: str) -> Iterator[Child]:
        self.seconds_left()
        if ledger:
            variables["CUDA_INJECTION64_PATH"] = str(self.prefix / "lib/libunpin_cupti.so")
        with subprocess.Popen(
            [self.python, "-W", "ignore", *map(str, arguments)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env={**os.environ, **self.environment, **variables},
        ) as process:
            self.children.append(process)
            try:
                yield Child(process)
            finally:
                process.kill()

    @contextmanager
    def serve(self, module: str, ledger: bool = True, **variables: str) -> Iterator[Child]:
        """Imports a module of this folder, and then evaluates questions in it."""
        with self.start("-c", SERVER, HERE, module, ledger=ledger, **variables) as child:
            child.ask("None")  # the import has ended
            yield child

    def unpin(self, *arguments: object, **variables: str) -> subprocess.CompletedProcess[str]:
        command = [str(self.prefix / "bin/unpin"), *map(str, arguments)]
        seconds = self.seconds_left()
        with subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            env={**os.environ, **self.environment, **variables},
            start_new_session=True,
        ) as process:
            try:
                output, errors = process.communicate(timeout=seconds)
            except BaseException:
                # A program that it has launched would keep the GPU from the next check.
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                raise
        if errors:
            self.record(f"{arguments[0]}.stderr", errors)
        return subprocess.CompletedProcess(command, process.returncode, output, errors)

    def json(self, *arguments: object) -> dict[str, Any]:
        done = self.unpin(*arguments, "--json")
        if done.returncode != 0:
            raise Mismatch(done.stderr.strip())
        self.record(f"{arguments[0]}.json", done.stdout)
        report: dict[str, Any] = json.loads(done.stdout)
        return report

    def report(self, child: Child, verb: str = "gpu", *options: str) -> dict[str, Any]:
        return self.json(verb, "--pid", child.process.pid, *options)

    def launch(self, verb: str, options: str, *program: str, **variables: str) -> dict[str, Any]:
        """The report on a program of this folder, with what that printed as `printed`."""
        with tempfile.TemporaryDirectory() as folder:
            output = Path(folder, "report.json")
            own = (*options.split(), "--json", "--output", output, "--save", folder)
            command = (self.python, "-W", "ignore", HERE / program[0], *program[1:])
            done = self.unpin(verb, *own, "--", *command, **variables)
            if not output.exists():
                raise Mismatch(done.stderr.strip())
            self.record(f"{verb}.json", output.read_text())
            for file in Path(folder).glob("[op]*.unpin") if self.results else ():
                shutil.copy(file, f"{self.results}/{'-'.join(program)}-{file.name}")
            return {**json.loads(output.read_text()), "printed": done.stdout}
