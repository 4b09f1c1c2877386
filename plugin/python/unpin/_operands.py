"""Finds the instructions that can store a reference, and where their operands are in the frame."""

from __future__ import annotations

import dis
import os
import struct
import sys

from ._follower import CAN_SUSPEND

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType, FrameType

# The kinds of store, as core/launch/store_log.h has them.
ATTRIBUTE, ITEM, VARIABLE, IN_PLACE, CALL, RESULT = range(6)

# An address that is kept has this bit set. Freed memory would otherwise be left with pointers to
# the program's objects, and once it is used again, those would hide leaked counts.
DISGUISE = 1 << 59

_WORD = 8
_LONGEST_READ = 1 << 16
_TAG_BITS = 7  # from Python 3.14, the low bits of a slot say how it is counted
_FIRST_IN_PLACE, _LAST_IN_PLACE = 13, 25  # arguments of BINARY_OP
_STORES = {
    "STORE_ATTR": (ATTRIBUTE, 2),
    "STORE_SUBSCR": (ITEM, 3),
    "STORE_GLOBAL": (VARIABLE, 1),
    "STORE_NAME": (VARIABLE, 1),
}
_CALLS = {"CALL", "CALL_KW", "CALL_METHOD", "CALL_FUNCTION", "CALL_FUNCTION_KW", "CALL_FUNCTION_EX"}
_ENDS = {"RETURN_VALUE", "RETURN_CONST", "RAISE_VARARGS", "RERAISE"}
_GOES = {"JUMP_FORWARD", "JUMP_ABSOLUTE", "JUMP_BACKWARD", "JUMP_BACKWARD_NO_INTERRUPT"}


class Store:
    """One instruction. Its operands are `count` slots of the frame, from `slot` on. A call's
    result is in that slot when the instruction at `after` begins."""

    __slots__ = ("after", "count", "kind", "name", "slot")

    def __init__(self, kind: int, slot: int, count: int, name: str) -> None:
        self.kind, self.slot, self.count, self.name = kind, slot, count, name
        self.after = -1


def _effect(instruction: dis.Instruction, jumps: bool) -> int:
    return dis.stack_effect(instruction.opcode, instruction.arg, jump=jumps)


def depths_in(code: CodeType, program: list[dis.Instruction]) -> dict[int, int]:
    """The depth of the value stack before each instruction, by its offset."""
    index_at = {}
    for index, instruction in enumerate(program):
        index_at[instruction.offset] = index
    # In these versions a generator starts with the value that it was sent.
    is_primed = (3, 10) <= sys.version_info < (3, 13) and code.co_flags & CAN_SUSPEND
    pending = [(0, 1 if is_primed else 0)]
    for entry in getattr(dis.Bytecode(code), "exception_entries", ()):
        pending.append((entry.target, entry.depth + 1 + entry.lasti))
    depths: dict[int, int] = {}
    while pending:
        offset, depth = pending.pop()
        for instruction in program[index_at[offset] :]:
            if instruction.offset in depths:
                break
            depths[instruction.offset] = depth
            if instruction.opcode in dis.hasjrel or instruction.opcode in dis.hasjabs:
                pending.append((instruction.argval, depth + _effect(instruction, True)))
            if instruction.opname in _ENDS or instruction.opname in _GOES:
                break
            depth += _effect(instruction, False)
    return depths


def kind_and_count(instruction: dis.Instruction) -> tuple[int, int] | None:
    name, argument = instruction.opname, instruction.arg or 0
    if name.startswith("INPLACE_") or (
        name == "BINARY_OP" and _FIRST_IN_PLACE <= argument <= _LAST_IN_PLACE
    ):
        return IN_PLACE, 2
    # Python 3.11 calls in two instructions, and counts the arguments off in the first.
    if name == "PRECALL":
        return CALL, argument + 2
    if name in _CALLS and (name != "CALL" or "PRECALL" not in dis.opmap):
        return CALL, 1 - _effect(instruction, False)
    return _STORES.get(name)


def count_variables(code: CodeType) -> int:
    """The slots of a frame that come before its value stack."""
    if sys.version_info >= (3, 11):
        return len({*code.co_varnames, *code.co_cellvars}) + len(code.co_freevars)
    return code.co_nlocals + len(code.co_cellvars) + len(code.co_freevars)


def stores_in(code: CodeType) -> dict[int, Store]:
    """By the offset at which the interpreter reports them."""
    program = list(dis.get_instructions(code))
    depths = depths_in(code, program)
    variables = count_variables(code)
    stores = {}
    loaded: dict[int, str] = {}  # the attribute that was last loaded at each depth
    prefix = call = None
    for instruction in program:
        depth = depths.get(instruction.offset)
        # Python 3.11 calls in two instructions.
        if call is not None and (instruction.opname != "CALL" or "PRECALL" not in dis.opmap):
            call.after, call = instruction.offset, None
        if instruction.opname == "EXTENDED_ARG":
            prefix = instruction.offset if prefix is None else prefix
            continue
        found = None if depth is None else kind_and_count(instruction)
        if depth is not None and found is not None:
            kind, count = found
            name = instruction.argval if instruction.opcode in dis.hasname else ""
            if kind == CALL:
                name = loaded.pop(depth - count, "") or loaded.pop(depth - count + 1, "")
            # Before Python 3.12 an instruction with a long argument is reported at its prefix.
            is_early = prefix is not None and sys.version_info < (3, 12)
            at = prefix if prefix is not None and is_early else instruction.offset
            stores[at] = Store(kind, variables + depth - count, count, name)
            call = stores[at] if kind == CALL else None
        elif depth is not None and instruction.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            loaded[depth - 1] = instruction.argval
        elif depth is not None:
            loaded.pop(depth, None)
        prefix = None
    return stores


class Frames:
    """Reads running frames through the kernel, so that a wrong address is an error and no crash."""

    def __init__(self) -> None:
        self._buffer = memoryview(bytearray(_LONGEST_READ))
        self._memory = os.open("/proc/self/mem", os.O_RDONLY)
        try:
            self._first_slot = self._find_first_slot(object(), object())
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        os.close(self._memory)
        self._buffer[:] = bytes(_LONGEST_READ)

    def read(self, address: int, size: int) -> bytes:
        return os.pread(self._memory, size, address)

    def words(self, address: int, count: int) -> tuple[int, ...]:
        """One thread at a time may call it."""
        if os.preadv(self._memory, [self._buffer[: count * _WORD]], address) != count * _WORD:
            raise OSError("the memory ends there")
        return struct.unpack_from(f"{count}Q", self._buffer)

    def tagged_slots(self, frame: FrameType, count: int) -> list[int]:
        """The frame's first slots, disguised. One that counts a reference has no tag."""
        return [
            word | DISGUISE for word in self.words(self._start(frame) + self._first_slot, count)
        ]

    def slots(self, frame: FrameType, first: int, count: int) -> list[int]:
        """The addresses in some of the frame's slots, without the empty ones."""
        addresses = []
        for word in self.words(self._start(frame) + self._first_slot + first * _WORD, count):
            if word > _TAG_BITS:
                addresses.append(word & ~_TAG_BITS)
        return addresses

    def _start(self, frame: FrameType) -> int:
        if sys.version_info < (3, 11):
            return id(frame)
        return self.words(id(frame) + object.__basicsize__ + _WORD, 1)[0]  # its f_frame

    def _find_first_slot(self, first: object, second: object) -> int:
        """This call's own arguments show where a frame keeps its slots."""
        start = self._start(sys._getframe())
        for offset in range(0, 64 * _WORD, _WORD):
            one, other = self.words(start + offset + _WORD, 2)
            if (one & ~_TAG_BITS, other & ~_TAG_BITS) == (id(first), id(second)):
                return offset
        raise OSError("the frames of this interpreter cannot be read")
