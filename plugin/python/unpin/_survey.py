"""Follows the entries that some statements add, to see where the program last has them in hand.

That is where `unpin fix` tries to take them out. This is a run of its own, since it keeps every
entry alive and slows the program. core/patch/survey.h describes the order and the result.
"""

from __future__ import annotations

import json
import os
import sys
import threading
import time
from collections import Counter, defaultdict
from types import CodeType, FrameType
from typing import Any

from ._sight import Sight, Step

MOST_ENTRIES = 60  # of one statement
MOST_FRUITLESS_CALLS = 60  # of one function

Place = tuple[CodeType, str, tuple[str, ...]]  # a function, the container there, and a removal


class Container:
    def __init__(self, value: Any, code: CodeType, line: int) -> None:
        self.value = value
        self.store = code, line
        self.ways: list[tuple[Any, list[Step]]] = [(value, [])]
        self.entries: list[Entry] = []


class Entry:
    def __init__(self, value: Any) -> None:
        self.value = value
        # When the place last came to see it, and the lines that it has run since.
        self.places: dict[Place, tuple[int, dict[int, None]]] = {}


def _walk(frame: FrameType, way: list[list[str]]) -> tuple[Any, list[tuple[Any, Step]]]:
    """The object at the end of the way, and each step to it with the object that it starts from."""
    variables, name = frame.f_locals, way[0][1]
    steps: list[tuple[Any, Step]] = (
        [] if name in variables else [(frame.f_globals, ("global", name))]
    )
    value = variables[name] if name in variables else frame.f_globals[name]
    for kind, text in way[1:]:
        step = text if kind == "attribute" else eval(text, frame.f_globals, dict(variables))
        steps.append((value, (kind, step)))
        if kind == "item" and hasattr(value, "keys") and step not in value:
            raise KeyError(step)  # and not a defaultdict's new entry
        value = getattr(value, step) if kind == "attribute" else value[step]
    return value, steps


class Call:
    """The trace function of one frame."""

    def __init__(self, survey: Survey, stores: list[dict[str, Any]]) -> None:
        self._survey = survey
        self._stores = stores
        self._storing: list[dict[str, Any]] = []
        self._before: Counter[int] = Counter()
        self._state: tuple[int, ...] = ()
        self._lines: list[dict[int, None]] = []

    def __call__(self, frame: FrameType, event: str, _: object) -> Call | None:
        if self._survey.is_over():
            return None
        try:
            self._follow_store(frame, event)
            if event == "line":
                self._look(frame)
        except Exception:
            self._storing = []  # the program's objects may refuse any question
        return self

    def _follow_store(self, frame: FrameType, event: str) -> None:
        line = frame.f_lineno if event == "line" else 0
        here = [each for each in self._stores if each["first_line"] <= line <= each["last_line"]]
        if here == self._storing:
            return
        done, self._storing = self._storing, here
        if done:
            self._survey.note(frame, done, self._before)
        self._before = Counter()
        if here:
            try:  # noqa: SIM105
                self._before.update(map(id, _walk(frame, here[-1]["way"])[0]))
            except LookupError:
                pass  # the statement makes the container too

    def _look(self, frame: FrameType) -> None:
        variables = dict(frame.f_locals)
        state = self._survey.entries, *map(id, variables.values())
        if state != self._state and self._survey.entries:
            self._state = state
            self._lines = self._survey.sight(frame, Sight(frame, variables), self._lines)
        for lines in self._lines:
            lines.pop(frame.f_lineno, None)
            lines[frame.f_lineno] = None


class Survey:
    def __init__(self, folder: str) -> None:
        with open(os.path.join(folder, "survey"), "rb") as file:
            order = json.load(file)
        with open(os.path.join(folder, "survey-seconds")) as limit:
            seconds = float(limit.read())
        self._result = os.path.join(folder, "surveyed")
        self._stores: dict[str, list[dict[str, Any]]] = defaultdict(list)
        for store in order["stores"]:
            self._stores[store["file"]].append(store)
        self._roots = tuple(order["roots"])
        self._deadline = time.monotonic() + seconds
        self._pid = os.getpid()
        self._containers: dict[int, Container] = {}
        self._stored: Counter[tuple[str, int]] = Counter()
        self._calls: Counter[CodeType] = Counter()
        self._fruitful: set[CodeType] = set()
        self._tick = 0
        self._is_written = False
        self.entries = 0

    def start(self) -> None:
        getattr(threading, "settrace_all_threads", threading.settrace)(self._on_call)
        sys.settrace(self._on_call)

    def is_over(self) -> bool:
        if time.monotonic() > self._deadline:
            self.end()
        return self._is_written

    def _on_call(self, frame: FrameType, event: str, _: object) -> Call | None:
        code = frame.f_code
        file = code.co_filename
        is_users = "" in self._roots and "-packages/" not in file
        is_users = is_users and not file.startswith(("<", os.path.dirname(os.__file__)))
        if self.is_over() or not (is_users or file.startswith(tuple(filter(None, self._roots)))):
            return None
        self._calls[code] += bool(self.entries)
        is_wanted = self.entries and self._calls[code] <= MOST_FRUITLESS_CALLS
        if file in self._stores or is_wanted or code in self._fruitful:
            return Call(self, self._stores.get(file, []))
        return None

    def note(self, frame: FrameType, stores: list[dict[str, Any]], before: Counter[int]) -> None:
        """A statement has run. Its last way is the one that it spells itself."""
        store = stores[-1]
        site = store["file"], store["first_line"]
        if self._stored[site] >= MOST_ENTRIES:
            return
        value = _walk(frame, store["way"])[0]
        fresh = Container(value, frame.f_code, store["first_line"])
        container = self._containers.setdefault(id(value), fresh)
        for each in stores if container is fresh else ():
            try:
                end, steps = _walk(frame, each["way"])
            except Exception:
                continue  # an earlier assignment, from a branch that was not taken
            for index in reversed(range(len(steps) if end is value else 0)):
                container.ways.append((steps[index][0], [step for _, step in steps[index:]]))
        for element in list(value):
            before[id(element)] -= 1
            if before[id(element)] < 0 and self._stored[site] < MOST_ENTRIES:
                container.entries.append(Entry(element))
                self._stored[site] += 1
                self.entries += 1

    def sight(
        self, frame: FrameType, sight: Sight, earlier: list[dict[int, None]]
    ) -> list[dict[int, None]]:
        """Notes what the frame has in hand, and returns where to add the lines that it runs."""
        self._tick += 1
        found = []
        for container in list(self._containers.values()):
            code = next(filter(None, (sight.reach(*way) for way in container.ways)), None)
            if not code or not container.entries:
                continue
            self._fruitful.add(frame.f_code)
            seen = [(e, sight.removal(code, container.value, e.value)) for e in container.entries]
            seen = [each for each in seen if each[1]]
            function, line = container.store
            if frame.f_code is not function or frame.f_lineno > line:
                seen += [(container.entries[-1], each) for each in _blind_removals(code, container)]
            for entry, removal in seen:
                place = frame.f_code, code, removal
                lines = entry.places.get(place, (0, {}))[1]
                if not any(lines is each for each in earlier):
                    lines = {}
                    entry.places[place] = self._tick, lines
                found.append(lines)
        return found

    def end(self) -> None:
        if self._is_written or os.getpid() != self._pid:
            return
        self._is_written = True
        sys.settrace(None)
        stayed = []
        for container in list(self._containers.values()):
            present = set(map(id, container.value))
            entries = [entry for entry in container.entries if id(entry.value) in present]
            stayed.append((container, entries))
        with open(self._result + ".part", "w") as file:
            json.dump(_sum_up(stayed), file)
        os.replace(self._result + ".part", self._result)


def _blind_removals(code: str, container: Container) -> list[tuple[str, ...]]:
    """Those that need no key. The empty one stands for a read that could take the entry."""
    is_stack = isinstance(container.value, list) or hasattr(container.value, "appendleft")
    return [(), (f"{code}.clear()",), *[(f"{code}.pop()",)] * is_stack]


def _sum_up(found: list[tuple[Container, list[Entry]]]) -> list[dict[str, Any]]:
    # The statement may also fill containers that are no leak, and that have one entry at most.
    found = [each for each in found if len(each[1]) > 1] or found
    total = sum(len(entries) for _, entries in found)
    visits: dict[tuple[Place, bool], list[tuple[float, dict[int, None]]]] = defaultdict(list)
    for container, entries in found:
        for entry in entries:
            ticks = sorted({tick for tick, _ in entry.places.values()})
            for place, (tick, lines) in entry.places.items():
                lateness = (ticks.index(tick) + 1) / len(ticks)
                visits[place, hasattr(container.value, "keys")].append((lateness, lines))
    sightings = []
    for ((code, container_code, removal), is_mapping), each in visits.items():
        counts = Counter(line for _, lines in each for line in lines)
        sightings.append(
            {
                "source": code.co_filename,
                "lines": [line for line in each[0][1] if 2 * counts[line] >= len(each)],
                "container": container_code,
                "removal": removal,
                "share": len(each) / total,
                "lateness": sum(lateness for lateness, _ in each) / len(each),
                "is_mapping": is_mapping,
            }
        )
    return sightings
