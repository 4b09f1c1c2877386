"""Records the stores of one step: their operands' addresses, and their stacks. It keeps no object
of the program but code. core/launch/store_log.h describes the file."""

from __future__ import annotations

import _thread
import builtins
import os
import struct
import sys
from collections import OrderedDict, deque
from types import BuiltinFunctionType, FunctionType, MethodType, MethodWrapperType

from ._cell_names import file_of
from ._operands import CALL, DISGUISE, IN_PLACE, RESULT, Frames, Store, stores_in

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType, FrameType

_TEXT, _FRAME = 16, 17
_MOST_BYTES = 32 << 20
_MOST_OPERANDS = 8
_DEEPEST_STACK = 128
_HELPERS = ("dis", "opcode")
_TYPE_AT = object.__basicsize__ - 8

_ADDING_METHODS = {
    *("append", "appendleft", "extend", "extendleft", "insert", "add", "update", "setdefault"),
    "__setitem__",
}
_BULK_METHODS = {"extend", "extendleft", "update"}
_PLAIN_TYPES = {id(int), id(float), id(str), id(bytes), id(tuple), id(bool)}
_BOUND_CALLABLES = {id(BuiltinFunctionType), id(MethodWrapperType), id(MethodType)}


def _harmless_callables() -> set[int]:
    """The builtins that keep no argument."""
    found = set(map(id, vars(builtins).values())) - {id(setattr)}
    for kind in (list, dict, set, deque, OrderedDict, tuple, str, bytes):
        for name, method in vars(kind).items():
            if name not in _ADDING_METHODS:
                found.add(id(method))
    return found


def is_the_programs(error: Exception) -> bool:
    """A signal handler can run, and raise, in the middle of any of this."""
    traceback = error.__traceback__
    while traceback is not None:
        names = traceback.tb_frame.f_globals
        if names.get("__package__") != __package__ and names.get("__name__") not in _HELPERS:
            return True
        traceback = traceback.tb_next
    return False


class StoreLog:
    def __init__(self) -> None:
        self.is_open = True
        self.frames = Frames()
        self._harmless = _harmless_callables()
        self.lock = _thread.RLock()
        self._bytes = bytearray()
        self._codes: list[CodeType] = []  # so that no other code takes one's id
        self._stores: dict[int, dict[int, Store]] = {}
        # By the id of a frame, the native call that it is in, and that call's stack.
        self._calls: dict[int, Store] = {}
        self._call_stacks: dict[int, int] = {}
        self._texts: dict[str, int] = {}
        self._frame_numbers: dict[int, int] = {}
        self._stack_numbers: dict[int, int] = {}

    def close(self) -> bytearray:
        # It takes no lock, which a thread that a fork has left behind may hold.
        self.is_open = False
        self.frames.close()
        return self._bytes

    def note(self, frame: FrameType, offset: int) -> bool:
        """The frame is about to run this instruction. Returns whether it is worth seeing again."""
        try:
            stores = self._stores.get(id(frame.f_code))
            if stores is None:
                stores = self._learn(frame.f_code)
            follows_call = self._record_result(frame, offset)
            store = stores.get(offset)
            if store is None:
                return follows_call
            with self.lock:
                if not self.is_open:
                    return True
                if self._record(frame, store):
                    return True
            stores.pop(offset, None)
            return follows_call
        except Exception as error:
            if is_the_programs(error):
                raise
            return True

    def _learn(self, code: CodeType) -> dict[int, Store]:
        self._codes.append(code)
        stores = self._stores[id(code)] = {}
        if os.path.dirname(code.co_filename) != os.path.dirname(__file__):
            stores.update(stores_in(code))
        return stores

    def _record(self, frame: FrameType, store: Store) -> bool:
        operands = self.frames.slots(frame, store.slot, min(store.count, _MOST_OPERANDS))
        if store.kind == CALL:
            if operands[0] in self._harmless:
                return False
            kind, function, bound_to = self.frames.words(operands[0] + _TYPE_AT, 3)
            if kind in _BOUND_CALLABLES:
                operands[0] = bound_to
            if kind == id(MethodType):
                kind = self._type_of(function)
            # What a Python function stores is seen inside it.
            if kind == id(FunctionType):
                return False
        elif store.kind == IN_PLACE and self._type_of(operands[0]) in _PLAIN_TYPES:
            return False
        if (store.kind == IN_PLACE or store.name in _BULK_METHODS) and self._is_empty(operands[-1]):
            return True
        operands = [address | DISGUISE for address in operands]
        stack = self.stack(frame)
        self.add(store.kind, [stack, self.text(store.name), *operands])
        if store.kind == CALL:
            self._calls[id(frame)], self._call_stacks[id(frame)] = store, stack
        if len(self._bytes) > _MOST_BYTES:
            self.is_open = False
        return True

    def _record_result(self, frame: FrameType, offset: int) -> bool:
        """An object that native code makes may point at the arguments, with no store in sight."""
        call = self._calls.get(id(frame))
        if call is None or call.after != offset:
            return False
        del self._calls[id(frame)]
        with self.lock:
            for result in self.frames.slots(frame, call.slot, 1) if self.is_open else ():
                if self._type_of(result) not in _PLAIN_TYPES:
                    stack = self._call_stacks[id(frame)]
                    self.add(RESULT, [stack, self.text(call.name), result | DISGUISE])
        return True

    def _type_of(self, address: int) -> int:
        return self.frames.words(address + _TYPE_AT, 1)[0]

    def _is_empty(self, address: int) -> bool:
        kind, size = self.frames.words(address + _TYPE_AT, 2)
        return size == 0 and kind in (id(list), id(tuple), id(dict))

    def add(self, tag: int, words: list[int]) -> None:
        self._bytes += struct.pack(f"II{len(words)}Q", tag, 8 * len(words), *words)

    def text(self, text: str) -> int:
        number = self._texts.get(text)
        if number is None:
            encoded = text.encode(errors="backslashreplace")
            self._bytes += struct.pack("II", _TEXT, len(encoded)) + encoded
            number = self._texts[text] = len(self._texts)
        return number

    def stack(self, innermost: FrameType) -> int:
        # Keys are numbers, since tuples would make the program's collector run early.
        frames: list[FrameType] = []
        key = 0
        frame: FrameType | None = innermost
        while frame is not None and len(frames) < _DEEPEST_STACK:
            frames.append(frame)
            key = hash((key, id(frame.f_code), frame.f_lasti))
            frame = frame.f_back
        number = self._stack_numbers.get(key, 0)
        if number == 0:
            for frame in reversed(frames):
                number = self._frame(number, frame)
            self._stack_numbers[key] = number
        return number

    def _frame(self, caller: int, frame: FrameType) -> int:
        """Frames count from 1, which leaves 0 for no caller."""
        code = frame.f_code
        key = hash((caller, id(code), frame.f_lasti))
        number = self._frame_numbers.get(key)
        if number is None:
            name = code.co_qualname if sys.version_info >= (3, 11) else code.co_name
            file, first_line = self.text(file_of(code)), code.co_firstlineno
            self.add(_FRAME, [caller, file, self.text(name), first_line, frame.f_lineno or 0])
            number = self._frame_numbers[key] = len(self._frame_numbers) + 1
        return number
