"""Reads objects by their addresses, through the kernel: their counts, and what they point at.
An address that it is given may be disguised, and those of `fields` and `array_at` are."""

from __future__ import annotations

import sys
import types
from _weakref import ref

from ._operands import DISGUISE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ._operands import Frames

WORD = 8
HEADER = object.__basicsize__
_IS_FREE_THREADED = HEADER > 2 * WORD
# Where the 32 bits are that taking a reference changes.
COUNT_AT = 12 if _IS_FREE_THREADED else 0

_IMMORTAL = 1 << 29
_LOWEST_ADDRESS, _HIGHEST_ADDRESS = 1 << 16, 1 << 56
_INLINE_VALUES, _MANAGED_DICT = 1 << 2, 1 << 4
_TP_TRAVERSE = HEADER + 21 * WORD
_MOST_FIELDS = 64
_MOST_SEARCHES_FOR_TYPES = 16

# These hold nothing that a call could be about, or else lead to all of the program.
_LEAVES = (
    *(int, float, complex, str, bytes, bytearray, range, type(None), type, ref),
    *(types.ModuleType, types.FunctionType, types.CodeType, types.FrameType, types.TracebackType),
    *(types.MethodDescriptorType, types.WrapperDescriptorType),
)
# Every reference that one of these has is where `Objects.fields` looks.
_TRANSPARENT = (list, tuple, dict, slice, types.MethodType, types.BuiltinFunctionType)


def described(kind: type, name: str) -> Any:
    """An attribute such as `__mro__`, without running a metaclass's code."""
    return vars(type)[name].__get__(kind)


def _derives(kind: type, bases: tuple[type, ...]) -> bool:
    return any(each is base for each in described(kind, "__mro__") for base in bases)


class _Layout:
    __slots__ = ("flags", "is_dict", "is_leaf", "is_list", "is_opaque", "is_tuple", "size")

    def __init__(self, kind: type, is_opaque: bool) -> None:
        self.size: int = described(kind, "__basicsize__")
        self.flags: int = described(kind, "__flags__")
        self.is_leaf = _derives(kind, _LEAVES)
        self.is_list = _derives(kind, (list,))
        self.is_tuple = _derives(kind, (tuple,))
        self.is_dict = _derives(kind, (dict,))
        self.is_opaque = is_opaque and not self.is_leaf


class Objects:
    def __init__(self, frames: Frames) -> None:
        self.reads = 0
        self._frames = frames
        self._types: dict[int, ref[type]] = {}
        self._layouts: dict[int, _Layout] = {}
        self._searches = 0
        self._python_traverse = self.word(id(Objects) + _TP_TRAVERSE)
        self._find_types()

    def words(self, address: int, count: int) -> tuple[int, ...]:
        """Empty if they cannot all be read."""
        address &= ~DISGUISE
        if count <= 0 or address % WORD or not _LOWEST_ADDRESS <= address < _HIGHEST_ADDRESS:
            return ()
        self.reads += 1
        try:
            return self._frames.words(address, count)
        except OSError:
            return ()

    def word(self, address: int) -> int:
        return sum(self.words(address, 1))

    def text(self, address: int) -> str:
        try:
            return self._frames.read(address, 96).partition(b"\0")[0].decode(errors="replace")
        except (OSError, OverflowError):
            return ""

    def header(self, address: int, is_object: bool = False) -> tuple[int, int]:
        """The count and the type's id; both are 0 where no object is. The count alone is 0 for an
        object that is dead or immortal. `is_object` says that an unknown type must be a new one."""
        words = self.words(address, HEADER // WORD)
        if not words:
            return 0, 0
        if is_object and words[-1] not in self._types:
            self._find_types()
        if words[-1] not in self._types:
            return 0, 0
        count = words[0]
        if _IS_FREE_THREADED:
            shared = words[2] - (words[2] >> 63 << 64)
            count = (words[1] >> 32) + (shared >> 2)
        return count if 0 < count < _IMMORTAL else 0, words[-1]

    def type_at(self, address: int) -> type | None:
        known = self._types.get(address)
        return None if known is None else known()

    def is_opaque(self, kind: int) -> bool:
        """Whether an instance may keep references where `fields` does not find them."""
        layout = self._layout(kind)
        return layout is not None and layout.is_opaque

    def fields(self, address: int, kind: int, most: int) -> tuple[list[int], bool]:
        """The words that may be the object's references, and whether none was left out. Of a long
        container, they are its first `most` entries and its last few."""
        words, is_whole = self._fields(address, kind, most)
        return [word | DISGUISE for word in words], is_whole

    def _fields(self, address: int, kind: int, most: int) -> tuple[list[int], bool]:
        layout = self._layout(kind)
        if layout is None or layout.is_leaf:
            return [], True
        if layout.is_list or layout.is_tuple:
            length, items = self.words(address + HEADER, 2) or (0, 0)
            start = items if layout.is_list else address + tuple.__basicsize__
            return self._entries(start, length, 1, most)
        if layout.is_dict:
            return self._dict_entries(address, most)
        own = self.words(address + HEADER, min((layout.size - HEADER) // WORD, _MOST_FIELDS))
        # A struct that points at one object twice seldom counts it twice.
        found = list(dict.fromkeys(word | DISGUISE for word in own))
        if layout.flags & _MANAGED_DICT and sys.version_info >= (3, 11):
            found += self._attributes(address, layout)
        return found, True

    def array_at(self, address: int, most: int) -> list[int]:
        """The objects at the start of a native block, such as a vector's."""
        found = []
        if self.header(self.word(address))[1]:
            for word in self.words(address, most):
                if not self.header(word)[1]:
                    break
                found.append(word | DISGUISE)
        return found

    def _entries(self, start: int, length: int, stride: int, most: int) -> tuple[list[int], bool]:
        head = min(length, most)
        tail = min(length - head, 4)
        found = self.words(start, head * stride)
        found += self.words(start + (length - tail) * stride * WORD, tail * stride)
        return list(found), head + tail == length

    def _dict_entries(self, address: int, most: int) -> tuple[list[int], bool]:
        keys, values = self.words(address + HEADER + 2 * WORD, 2) or (0, 0)
        table = self.words(keys, 5)
        if not table:
            return [], True
        if sys.version_info >= (3, 11):
            length, start = table[3], keys + 4 * WORD + (1 << (table[1] >> 8 & 63))
            stride = 2 if table[1] >> 16 & 0xFF else 3
        else:
            index_size = 1 if table[1] <= 0xFF else 2 if table[1] <= 0xFFFF else 4
            length, start, stride = table[4], keys + 5 * WORD + table[1] * index_size, 3
        if values:
            return self._values(values, length), True
        words, is_whole = self._entries(start, length, stride, most)
        return words[stride - 1 :: stride] + words[stride - 2 :: stride], is_whole

    def _values(self, address: int, length: int) -> list[int]:
        """Those of a dict whose keys are its class's."""
        if sys.version_info >= (3, 13):
            return list(self.words(address + WORD, min(length, self.word(address) & 0xFF)))
        found = []
        for word in self.words(address, min(length, _MOST_FIELDS)):
            if word and not self.header(word)[1]:
                break
            found.append(word)
        return found

    def _attributes(self, address: int, layout: _Layout) -> list[int]:
        managed = self.word(address - (WORD if _IS_FREE_THREADED else 3 * WORD))
        if managed and not managed & 1:
            return [managed]
        if sys.version_info < (3, 13):
            values = managed + 1 if managed else self.word(address - 4 * WORD)
            return self._values(values, 30) if managed or sys.version_info < (3, 12) else []
        return self._values(address + layout.size, 30) if layout.flags & _INLINE_VALUES else []

    def _layout(self, address: int) -> _Layout | None:
        layout = self._layouts.get(address)
        kind = self.type_at(address) if layout is None else None
        if kind is not None:
            is_opaque = any(map(self._has_native_fields, described(kind, "__mro__")))
            layout = self._layouts[address] = _Layout(kind, is_opaque)
        return layout

    def _has_native_fields(self, kind: type) -> bool:
        return (
            described(kind, "__basicsize__") > HEADER
            and self.word(id(kind) + _TP_TRAVERSE) != self._python_traverse
            and not any(kind is each for each in _TRANSPARENT)
            and not _derives(kind, (BaseException,))
        )

    def _find_types(self) -> None:
        self._searches += 1
        if self._searches > _MOST_SEARCHES_FOR_TYPES:
            return
        self._types, self._layouts = {}, {}
        pending: list[type] = [object]
        while pending:
            kind = pending.pop()
            if id(kind) not in self._types:
                self._types[id(kind)] = ref(kind)
                pending += type.__subclasses__(kind)
