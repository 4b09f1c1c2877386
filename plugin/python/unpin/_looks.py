"""The snapshots of one check, which end as soon as a repeat has left nothing behind."""

from __future__ import annotations

import gc

from ._engine import save_snapshot

# Over so few repeats, only a rise in every one of them is a leak. Over more, one may be skipped.
_MOST_REPEATS_THAT_ALL_COUNT = 3


class Looks:
    def __init__(self, only: str, repeats: int) -> None:
        self._only = only
        self._may_end_early = repeats <= _MOST_REPEATS_THAT_ALL_COUNT
        self._fingerprint = "none"
        self.have_passed = False

    def take(self, file: str) -> None:
        """Call it before the first repeat, and after each."""
        if self.have_passed:
            return
        if self._only != "cycles":
            gc.collect()
        earlier = self._fingerprint if self._may_end_early else "none"
        self._fingerprint = save_snapshot(file, "--only", self._only, "--unless", earlier)
        self.have_passed = self._fingerprint == earlier != "none"
