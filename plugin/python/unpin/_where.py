"""What the two kinds of `--at`, a function and a line, have in common."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

MOST_LISTED = 8


class Refusal(Exception):
    """Its arguments are a cause and a remedy."""


class Span:
    """The lines of a statement."""

    def __init__(self, first: int, last: int) -> None:
        self.first, self.last = first, last
        self.loops = False  # a loop and its body are all on one line
        self.ends_idle = False  # its last round only finds that there are no more items


CALL = Span(0, 0)


def listed(names: Iterable[str]) -> str:
    names = list(names)
    return ", ".join(names[:MOST_LISTED]) + (", ..." if len(names) > MOST_LISTED else "")
