"""Really cuts edges, for `unpin run --prove`. The plan is in core/analysis/growth/cut_plan.h."""

from __future__ import annotations

import ctypes
import gc
import json
import sys
from collections.abc import Iterator
from types import FrameType
from typing import Any

Edge = dict[str, Any]


def carry_out(plan: str) -> str:
    """Returns what went wrong, or nothing."""
    orders = json.loads(plan)
    sys.excepthook = _own_up
    if "threading" in sys.modules:
        vars(sys.modules["threading"])["excepthook"] = lambda failure: _own_up(*failure[:3])
    problem = _cut_all(orders["edges"])
    if orders["collect"]:
        gc.collect()
    return problem.replace("\n", " ")


def _own_up(kind: type[BaseException], error: BaseException | None, _traceback: object) -> None:
    """A traceback after a cut would read as a bug in the program."""
    if not issubclass(kind, (SystemExit, KeyboardInterrupt)):
        print(
            f"unpin: The program failed because --prove cut its references ({kind.__name__}: "
            f"{error}). That is no fault of the program.",
            file=sys.stderr,
        )


def _cut_all(edges: list[Edge]) -> str:
    holders = _objects_at({edge["holder"] for edge in edges})
    problem = ""
    for edge in edges:
        try:
            _CUTS[edge["how"]](holders.get(edge["holder"]), edge)
        except Exception as error:
            problem = f"{type(error).__name__}: {error}"
    return problem


def _objects_at(addresses: set[int]) -> dict[int, Any]:
    """An address is looked for and never cast: another thread may have freed its object."""
    found = {}
    seen: set[int] = set()
    gc.unfreeze()  # the collector does not list what is frozen
    layer = gc.get_objects()
    while layer:
        found.update({id(each): each for each in layer if id(each) in addresses})
        if len(found) == len(addresses):
            break
        # The collector does not list a dict or tuple that holds nothing of interest to it.
        layer = [
            each
            for each in gc.get_referents(*layer)
            if type(each) in (dict, tuple) and not gc.is_tracked(each) and id(each) not in seen
        ]
        seen.update(map(id, layer))
    return found


def _need(holder: Any) -> Any:
    if holder is None:
        raise LookupError("its holder is gone, or is no Python object")
    return holder


def _attribute(holder: Any, edge: Edge) -> None:
    try:
        # A class's own __setattr__ may refuse, or keep the value elsewhere.
        object.__setattr__(_need(holder), edge["name"], None)
    except (AttributeError, TypeError):
        setattr(holder, edge["name"], None)


def _name(holder: Any, edge: Edge) -> None:
    _need(holder)[edge["name"]] = None


def _class_attribute(holder: Any, edge: Edge) -> None:
    type.__setattr__(_need(holder), edge["name"], None)


def _cell(holder: Any, _edge: Edge) -> None:
    _need(holder).cell_contents = None


def _default(holder: Any, edge: Edge) -> None:
    values = _need(holder).__defaults__
    holder.__defaults__ = tuple(None if id(each) in edge["targets"] else each for each in values)


def _running_frames() -> Iterator[FrameType]:
    for top in sys._current_frames().values():
        frame: FrameType | None = top
        while frame is not None:
            yield frame
            frame = frame.f_back


def _local(holder: Any, edge: Edge) -> None:
    if holder is None:
        frames = [each for each in _running_frames() if each.f_code.co_name == edge["function"]]
    else:
        names = ("gi_frame", "cr_frame", "ag_frame")
        frames = [next((getattr(holder, name) for name in names if hasattr(holder, name)), holder)]
    for frame in frames:
        # Before 3.13 this is a copy, which holds the values too, and has to be written back.
        variables = frame.f_locals
        if edge["name"] in variables:
            variables[edge["name"]] = None
        if sys.version_info < (3, 13):
            ctypes.pythonapi.PyFrame_LocalsToFast(ctypes.py_object(frame), ctypes.c_int(0))


def _cache(holder: Any, _edge: Edge) -> None:
    _need(holder).cache_clear()


def _entries(holder: Any, _edge: Edge) -> None:
    _need(holder).clear()


def _keys(holder: Any, edge: Edge) -> None:
    wanted = set(edge["targets"])
    for key in [key for key in _need(holder) if id(key) in wanted]:
        del holder[key]


_CUTS = {
    "attribute": _attribute,
    "name": _name,
    "class attribute": _class_attribute,
    "cell": _cell,
    "default": _default,
    "local": _local,
    "cache": _cache,
    "entries": _entries,
    "keys": _keys,
}
