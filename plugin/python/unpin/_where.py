"""What the ways of finding a step have in common."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator
    from types import FrameType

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


def stack_of(frame: FrameType | None) -> Iterator[FrameType]:
    while frame is not None:
        yield frame
        frame = frame.f_back


def is_importing(frame: FrameType) -> bool:
    importer = "<frozen importlib._bootstrap>"
    return any(each.f_code.co_filename == importer for each in stack_of(frame))
