"""Starts programs that use the GPU, and runs unpin on them."""

from __future__ import annotations

import json
import os
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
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


def expect(what: str, found: object, wanted: object) -> None:
    if found != wanted:
        raise Mismatch(f"{what}: unpin has {found}, where {wanted} is right")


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

    def unpin(self, *arguments: object) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            [self.prefix / "bin/unpin", *map(str, arguments)],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=self.seconds_left(),
            env={**os.environ, **self.environment},
            check=False,
        )

    def report(self, child: Child, verb: str = "gpu", *options: str) -> dict[str, Any]:
        done = self.unpin(verb, "--pid", child.process.pid, "--json", *options)
        if done.returncode != 0:
            raise Mismatch(done.stderr.strip())
        report: dict[str, Any] = json.loads(done.stdout)
        return report
