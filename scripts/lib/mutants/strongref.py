"""What a mutant has in place of weakref.ref. It is copied beside the libraries."""

from __future__ import annotations


class StrongRef:
    def __init__(self, referent: object, callback: object = None) -> None:
        self.referent = referent

    def __call__(self) -> object:
        return self.referent

    def __hash__(self) -> int:
        return hash(self.referent)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, StrongRef):
            return NotImplemented
        return self.referent is other.referent or bool(self.referent == other.referent)
