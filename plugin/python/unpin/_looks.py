"""The snapshots of one check, which end as soon as a repeat has left nothing behind."""

from __future__ import annotations

import os

from ._engine import UnpinError, may_read_us, save_snapshot, spawn, wait_for

# Over so few repeats, only a rise in every one of them is a leak. Over more, one may be skipped.
_MOST_REPEATS_THAT_ALL_COUNT = 3
# Native memory is seldom quite still: a training step of torch moves it by up to a kilobyte.
_LEAST_NATIVE_CHANGE = 4096


class LateError(Exception):
    """unpin needed more of this process than it had copied, and the test had gone on."""


class _Screening:
    """A look that goes on beside the test. `screened_snapshot.h` has its other half.

    It keeps descriptors and not files, whose native parts would count as new in the next look.
    """

    def __init__(self) -> None:
        self._summary: list[bytes] = []
        self._is_saving = False
        # Both ends stay open here, so that an answer after its end raises no SIGPIPE.
        self._their_input, self._answers = os.pipe()
        self._lines, self._their_output = os.pipe()

    def start(self, file: str, only: str) -> None:
        """Apart from `__init__`, since C code holds its arguments, and a look would count them."""
        arguments = ("snapshot", "--screen", "--pid", str(os.getpid()), "--only", only, "-o", file)
        try:
            with may_read_us():
                wait_for(
                    spawn(arguments, self._their_output, self._their_output, self._their_input)
                )
        finally:
            os.close(self._their_output)

    def is_like(self, other: _Screening) -> bool:
        (fingerprint, native), (others, other_native) = self._summarise(), other._summarise()
        return fingerprint == others and abs(native - other_native) < _LEAST_NATIVE_CHANGE

    def _summarise(self) -> tuple[bytes, int]:
        self._summary = self._summary or self._await(b"fingerprint")
        fingerprint, native_bytes = self._summary
        return fingerprint, int(native_bytes)

    def start_saving(self) -> None:
        self._is_saving = True
        os.write(self._answers, b"y")

    def wait_until_saved(self) -> None:
        self._summarise()
        self._is_saving = False
        self._await(b"saved")

    def close(self) -> None:
        os.write(self._answers, b"n")
        # Its folder is about to be removed.
        while self._is_saving and os.read(self._lines, 4096):
            pass
        for descriptor in (self._their_input, self._answers, self._lines):
            os.close(descriptor)

    def _await(self, word: bytes) -> list[bytes]:
        """What follows `word` on its line. Other lines are errors, or the loader's warnings."""
        others = b""
        with open(self._lines, "rb", buffering=0, closefd=False) as lines:
            for line in lines:
                first, *rest = line.split() or [b""]
                if first == word:
                    return rest
                if line == b"late\n":
                    raise LateError
                others += line.removeprefix(b"unpin: ")
        raise UnpinError(
            others.decode(errors="replace").rstrip() or "unpin ended without an answer."
        )


class Looks:
    """Each is saved before the test goes on."""

    def __init__(self) -> None:
        self.have_passed = False

    def take(self, file: str) -> None:
        """Call it before the first repeat, and after each."""
        save_snapshot(file)

    def finish(self) -> None:
        """Returns when the files are there: all of them, unless the looks have passed."""

    def close(self) -> None:
        pass


class QuickLooks(Looks):
    """The test waits only for each copy, and a look is finished only if the next one differs."""

    def __init__(self, only: str, repeats: int, needs_first_file: bool) -> None:
        super().__init__()
        self._only = only
        self._may_end_early = repeats <= _MOST_REPEATS_THAT_ALL_COUNT
        self._needs_first_file = needs_first_file
        self._open: list[_Screening] = []
        self._saving: list[_Screening] = []

    def take(self, file: str) -> None:
        # Each has a copy of this process, so few may be under way.
        self._wait_until_saved(all_but=1)
        earlier, last = self._open[-1] if self._open else None, _Screening()
        self._open.append(last)
        last.start(file, self._only)
        if earlier is None:
            return
        self.have_passed = self._may_end_early and earlier.is_like(last)
        if not self.have_passed or self._needs_first_file:
            self._save(earlier)
        self._needs_first_file = False

    def finish(self) -> None:
        if self._open and not self.have_passed:
            self._save(self._open[-1])
        self._wait_until_saved(all_but=0)

    def close(self) -> None:
        while self._open:
            self._open.pop().close()

    def _save(self, look: _Screening) -> None:
        look.start_saving()
        self._saving.append(look)

    def _wait_until_saved(self, all_but: int) -> None:
        while len(self._saving) > all_but:
            look = self._saving.pop(0)
            look.wait_until_saved()
            self._open.remove(look)
            look.close()
