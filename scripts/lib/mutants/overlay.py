"""Hard-linked copies of an environment's packages, in which files are replaced."""

from __future__ import annotations

import fcntl
import importlib.metadata
import importlib.util
import itertools
import os
import shutil
import signal
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from .catalogue import Library, Mutant
from .operators import Module

HERE = Path(__file__).resolve().parent
QUIET_AND_SINGLE_THREADED = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "TF_NUM_INTRAOP_THREADS": "1",
    "TF_NUM_INTEROP_THREADS": "1",
    "TF_CPP_MIN_LOG_LEVEL": "3",
    "CUDA_VISIBLE_DEVICES": "",
    "MPLBACKEND": "agg",
    "PYTHONHASHSEED": "0",
}


class Broken(Exception):
    """A workload or a mutant does not run as the catalogue says."""


class Overlay:
    """A copy outlives its mutants, because a new path would have every module compiled again."""

    def __init__(self, library: Library, slot: str) -> None:
        environment = Path(os.environ[f"MUTANTS_{library.environment.upper()}"])
        self.library = library
        self.python = environment / "bin/python"
        self.installed = next(environment.glob("lib/python*/site-packages"))
        self.folder = Path(os.environ["MUTANTS_COPIES"], f"{environment.name}-{slot}")
        self.packages = self.folder / "site-packages"
        self.folder.mkdir(parents=True, exist_ok=True)

    def variables(self) -> dict[str, str]:
        return {
            "PYTHONPATH": str(self.packages),
            "PYTHONPYCACHEPREFIX": os.environ["PYTHONPYCACHEPREFIX"],
            **QUIET_AND_SINGLE_THREADED,
        }

    def version(self) -> str:
        name, path = self.library.distribution, [str(self.installed)]
        return next(iter(importlib.metadata.distributions(name=name, path=path))).version

    def restore(self) -> None:
        """Makes the copy equal to what is installed, even after a run that was killed."""
        complete, record = self.folder / "complete", self.folder / "mutated"
        if not complete.exists():
            shutil.rmtree(self.packages, ignore_errors=True)
            shutil.copytree(self.installed, self.packages, copy_function=os.link)
            complete.touch()
        shutil.copy2(HERE / "strongref.py", self.packages)
        if record.exists():
            for file in set(record.read_text().split()) - {"strongref.py"}:
                os.link(self.installed / file, self._vacate(file))
            record.unlink()

    def replace(self, file: str, source: str) -> None:
        self.restore()
        self.change(file, source)

    def change(self, file: str, source: str) -> None:
        """Like `replace`, but the files that are changed already stay so."""
        with (self.folder / "mutated").open("a") as record:
            print(file, file=record)
        self._vacate(file).write_text(source)

    def plant(self, mutant: Mutant) -> None:
        if self.version() != mutant.version:
            raise Broken(f"{mutant.library} is {self.version()}, not {mutant.version}")
        module = Module((self.installed / mutant.file).read_text())
        for site in module.sites():
            place = site.node.lineno, site.node.col_offset, site.precaution
            if place == (mutant.line, mutant.column, mutant.precaution):
                return self.replace(mutant.file, module.mutated(site, mutant.variant))
        raise Broken(f"{mutant.file}:{mutant.line} has no {mutant.precaution}")

    def call(self, command: list[str | Path], timeout: float, **variables: str) -> None:
        """Runs a command on the copy, and leaves none of its processes behind."""
        log = self.folder / "log"
        with log.open("w") as output:
            process = subprocess.Popen(
                command,
                env={**os.environ, **self.variables(), **variables},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        try:
            status = process.wait(timeout)
        except subprocess.TimeoutExpired:
            raise Broken(f"no end after {timeout:.0f} s") from None
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        if status:
            raise Broken(f"status {status}: {log.read_text(errors='replace')[-1500:].strip()}")

    def _vacate(self, file: str) -> Path:
        """Writing through the hard link would change the installed library."""
        path = self.packages / file
        path.unlink(missing_ok=True)
        # Two mutants of one size in one second would otherwise share their bytecode.
        Path(importlib.util.cache_from_source(str(path))).unlink(missing_ok=True)
        return path


@contextmanager
def borrowed(library: Library) -> Iterator[Overlay]:
    """The first copy that no other run is using."""
    for slot in itertools.count():
        overlay = Overlay(library, str(slot))
        with open(overlay.folder / "lock", "w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                continue
            overlay.restore()
            yield overlay
            return
