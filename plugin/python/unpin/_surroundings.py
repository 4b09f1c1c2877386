"""The objects around a call's operands, and the pointers to them that the call adds or removes."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ._objects import Objects

_DEEPEST = 4


class Surroundings:
    """It is made before the call, and `compare` is called after it."""

    def __init__(self, objects: Objects, operands: list[int], width: int) -> None:
        self.before: dict[int, tuple[int, int]] = {}  # the count and type, nearest objects first
        self.new: dict[int, tuple[int, int]] = {}  # those that were first seen after the call
        self.gained: dict[int, int] = {}  # pointers to an object
        self.holders: dict[int, int] = {}  # an opaque object that gained a pointer to it
        self.long: set[int] = set()  # containers that were read only in part
        self._objects, self._width = objects, width
        self._fields: dict[int, tuple[list[int], bool]] = {}
        self._roots = set(operands)
        level = operands
        for _ in range(_DEEPEST):
            level = self._visit(level, self.before)

    def compare(self, results: list[int]) -> None:
        level = list(results)
        for holder, (old, was_whole) in self._fields.items():
            count, kind = self._objects.header(holder)
            lives = count != 0 and kind == self.before[holder][1]
            now, is_whole = self._fields_of(holder, kind) if lives else ([], True)
            if not lives:
                del self.before[holder]
            if now == old:
                continue
            changes: dict[int, int] = {}
            for word in now:
                changes[word] = changes.get(word, 0) + 1
            for word in old:
                changes[word] = changes.get(word, 0) - 1
            for word, change in changes.items():
                # A pointer may only have moved out of the part that is read.
                if change > 0 or (change < 0 and (not lives or (was_whole and is_whole))):
                    self._gain(holder, kind, word, change)
                    level.append(word)
        self._fields, self._roots = {}, set(results)
        for _ in range(_DEEPEST):
            level = self._visit(level, self.new)
        for holder, (fields, _) in self._fields.items():
            for word in fields:
                self._gain(holder, self.new[holder][1], word, 1)

    def _gain(self, holder: int, kind: int, word: int, change: int) -> None:
        self.gained[word] = self.gained.get(word, 0) + change
        if change > 0 and self._objects.is_opaque(kind):
            self.holders[word] = holder

    def _visit(self, level: list[int], seen: dict[int, tuple[int, int]]) -> list[int]:
        further: list[int] = []
        for address in level:
            if address in seen or address in self.before or len(seen) >= 4 * self._width:
                continue
            count, kind = self._objects.header(address, address in self._roots)
            if not count:
                continue
            seen[address] = count, kind
            # What else has an owner is older than the call, and so are its pointers.
            if seen is self.before or count == 1 or address in self._roots:
                self._fields[address] = self._fields_of(address, kind)
                further += self._fields[address][0]
        return further

    def _fields_of(self, address: int, kind: int) -> tuple[list[int], bool]:
        fields, is_whole = self._objects.fields(address, kind, self._width)
        if not is_whole:
            self.long.add(address)
        if address not in self._roots or not self._objects.is_opaque(kind):
            return fields, is_whole
        items: list[int] = []
        for word in fields:
            items += self._objects.array_at(word, self._width)
        # A vector keeps stale pointers past its end.
        return fields + list(dict.fromkeys(items)), is_whole and not items
