"""Starts tests/bench/heap.py, and takes measurements of it."""

from __future__ import annotations

import json
import os
import re
import resource
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any

UNPIN = os.environ.get("UNPIN_PROGRAM", "build/bin/unpin")
PLANTED_BYTES = 64 << 20
PLANTED_NAMES = ("retry", "CACHE")


@dataclass
class Diagnosis:
    seconds: float
    pause: float
    peak_bytes: float
    objects: float
    buffer_bytes: float


def timed(*command: str) -> tuple[float, int, str]:
    """The seconds from start to exit, the peak memory, and the output."""
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as child:
        assert child.stdout is not None
        output = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode != 0:
        raise subprocess.CalledProcessError(child.returncode, command)
    return time.perf_counter() - start, usage.ru_maxrss * 1024, output


@dataclass
class Cost:
    seconds: float
    cpu_seconds: float
    peak_bytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s"


def cost_of(*command: str) -> Cost:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    seconds, peak, _ = timed(*command)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return Cost(seconds, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, peak)


def median_cost(runs: list[Cost]) -> Cost:
    return Cost(*map(statistics.median, zip(*map(astuple, runs), strict=True)))


def show(name: str, value: object, ratio: str = "") -> None:
    print(f"{name:<44}{value!s:>12}  {ratio}".rstrip(), flush=True)


def checked(output: str) -> dict[str, Any]:
    """A report, which must name both planted leaks."""
    report: dict[str, Any] = json.loads(output)
    labels = [
        finding["fixes"][0]["edges"][0]["label"]
        for finding in report["findings"]
        if finding["bytes"] == PLANTED_BYTES and finding["fixes"]
    ]
    for name in PLANTED_NAMES:
        if not any(name in label for label in labels):
            sys.exit(f"the leak through {name} was not found; the fixes were {labels}")
    return report


def median_of(runs: list[Diagnosis]) -> Diagnosis:
    return Diagnosis(*map(statistics.median, zip(*map(astuple, runs), strict=True)))


class Heap:
    def __init__(self, process: subprocess.Popen[str]) -> None:
        self.process = process
        self.pid = str(process.pid)

    def ask(self, question: str) -> float:
        assert self.process.stdin is not None and self.process.stdout is not None
        print(question, file=self.process.stdin, flush=True)
        return float(self.process.stdout.readline())

    def memory(self, *fields: str) -> int:
        status = Path(f"/proc/{self.pid}/status").read_text()
        return 1024 * sum(int(re.findall(rf"{field}:\s*(\d+)", status)[0]) for field in fields)

    def collect(self) -> Cost:
        """One gc.collect(), which frees the planted cycle."""
        before = self._cpu_seconds()
        return Cost(self.ask("gc"), self._cpu_seconds() - before, 0)

    def _cpu_seconds(self) -> float:
        """Of the main thread, which leaves out the heartbeat."""
        fields = (
            Path(f"/proc/{self.pid}/task/{self.pid}/stat").read_text().rpartition(")")[2].split()
        )
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def diagnose(self) -> Diagnosis:
        self.ask("pause")
        seconds, peak, output = timed(UNPIN, "leaks", "--json", "--pid", self.pid)
        report = checked(output)
        buffers = sum(device["bytes"] for device in report["devices"])
        return Diagnosis(seconds, self.ask("pause"), peak, report["process"]["objects"], buffers)

    def seconds_in_lldb(self, lldb: str, runs: int) -> float:
        clock = "platform shell date +clock=%s.%N"
        commands = ["plugin load build/lib/libunpin_lldb.so", clock, *["unpin leaks", clock] * runs]
        options = [word for command in commands for word in ("-o", command)]
        output = timed(lldb, "--batch", "--no-lldbinit", "-p", self.pid, *options)[2]
        if output.count("retry captures retry") != runs:
            sys.exit(f"LLDB did not find the planted cycle:\n{output}")
        times = [float(text) for text in re.findall(r"clock=([\d.]+)", output)]
        return statistics.median(times[run + 1] - times[run] for run in range(runs))


def heap_of(objects: float, *options: str) -> AbstractContextManager[Heap]:
    return started("tests/bench/heap.py", str(objects), *options)


@contextmanager
def started(*arguments: str, environment: dict[str, str] | None = None) -> Iterator[Heap]:
    command = [sys.executable, "-W", "ignore", *arguments]
    with subprocess.Popen(
        command,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        env={**os.environ, **(environment or {})},
    ) as process:
        assert process.stdout is not None
        if not process.stdout.readline():
            sys.exit(f"{' '.join(command)} did not start; is there enough memory?")
        yield Heap(process)
