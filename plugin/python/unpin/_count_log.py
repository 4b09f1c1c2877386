"""Compares reference counts before and after each instruction that runs an extension's code. It
records the changes that no pointer accounts for. core/launch/store_log.h describes the records."""

from __future__ import annotations

import os
import time
from types import FunctionType, MethodType

from ._callees import Callee, Callees
from ._cell_names import file_of
from ._marker import BEACON, signal_debugger
from ._objects import COUNT_AT, Objects
from ._operands import DISGUISE
from ._operations import Operation, Operations
from ._store_log import is_the_programs
from ._surroundings import Surroundings

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType

    from ._store_log import StoreLog

_COUNT_RECORD = 18
# StoreLog::Sign
_KEPT, _HIDDEN, _RETURNED, _STORED, _RELEASED, _OUTLIVED = range(6)
_HANDED_OUT, _DIED, _RAN, _DROPPED, _GAVE_UP = range(6, 11)
_BEFORE_CALL, _AFTER_CALL = BEACON + 1, BEACON + 2

# An instruction is dropped after so many runs without an extension, or so many reads of memory.
_MOST_IDLE_RUNS, _MOST_READS = 32, 40_000
# All are dropped after this long. Each read lets go of the GIL, and a busy thread keeps it.
_MOST_SECONDS = 20
# Entries that are read of each container, in an instruction's first runs and in the later ones.
_WIDE_RUNS, _WIDE, _NARROW = 2, 128, 12
_MOST_FOLLOWED = 16
_MOST_HANDED_OUT = 8
_TAG_BITS, _TAGGED_INTEGER = 7, 3


def _addresses(slots: list[int]) -> list[int]:
    return [
        slot & ~_TAG_BITS
        for slot in slots
        if slot > DISGUISE | _TAG_BITS and slot & _TAGGED_INTEGER != _TAGGED_INTEGER
    ]


class _Followed:
    """An object that is measured at every call, since a call may reach it in ways of its own."""

    __slots__ = ("frame", "kind", "level", "owners")

    def __init__(self, kind: int) -> None:
        self.kind = kind
        self.frame = self.level = 0  # at the latest measurement
        self.owners: dict[int, int] = {}  # the type of each object that may keep a count on it


class _Call:
    """An object's level is its count less the references in the calling frame's own slots."""

    __slots__ = (
        "around",
        "callee",
        "is_alone",
        "levels",
        "operands",
        "operation",
        "stack",
        "trapped",
    )

    def __init__(
        self, operation: Operation, callee: Callee, operands: list[int], stack: int
    ) -> None:
        self.operation, self.callee, self.operands = operation, callee, operands
        self.stack = stack  # its number in the log
        self.around: Surroundings
        self.levels: dict[int, tuple[int, int]] = {}  # with the type
        self.is_alone = True  # no other call ran meanwhile, inside it or in another thread
        self.trapped: int | None = None  # the object that a debugger watches


class CountLog:
    def __init__(self, log: StoreLog, folder: str, orders: str) -> None:
        self._log, self._folder = log, folder
        self._objects = Objects(log.frames)
        self._callees = Callees(self._objects)
        self._operations: dict[int, Operations] = {}
        self._calls: dict[int, _Call] = {}  # by the id of the frame
        self._types: set[int] = set()
        self._lasting: dict[int, _Followed] = {}
        self._recent: dict[int, _Followed] = {}
        self._trap: tuple[str, int, int] | None = None
        self._trap_rank = 0
        self._seconds = 0.0
        for order in orders.rstrip("\n").split("\n"):
            self._obey(*order.split(" ", 1))
        self.has_trap = self._trap is not None

    def note(self, frame: FrameType, offset: int) -> bool:
        """The frame is about to run this instruction. Returns whether it is worth seeing again."""
        may_store = not self.has_trap and self._log.note(frame, offset)
        try:
            with self._log.lock:
                return self._note(frame, offset) or may_store
        except Exception as error:
            if is_the_programs(error):
                raise
            return True

    def leave(self, frame: FrameType, error: int) -> None:
        """If the frame was in a call, that has raised `error`, and the value stack is gone."""
        try:
            with self._log.lock:
                call = self._calls.pop(id(frame), None)
                if call is not None:
                    variables = self._operations[id(frame.f_code)].variables
                    self._after(frame, call, self._slots(frame, variables), [error | DISGUISE])
        except Exception as other:
            if is_the_programs(other):
                raise

    def _obey(self, order: str, details: str) -> None:
        if order == "trap":
            line, code, rank, file = details.split(" ", 3)
            self._trap, self._trap_rank = (file, int(line), int(code)), int(rank)
            return
        kind = self._objects.header(int(details))[1]
        if kind and order == "like":
            self._types.add(kind)
        elif kind:
            self._lasting[int(details) | DISGUISE] = _Followed(kind)

    def _slots(self, frame: FrameType, count: int) -> list[int]:
        return self._log.frames.tagged_slots(frame, count)

    def _note(self, frame: FrameType, offset: int) -> bool:
        code = frame.f_code
        known = self._operations.get(id(code))
        if known is None:
            known = self._operations[id(code)] = Operations(code)
            if os.path.dirname(code.co_filename) != os.path.dirname(__file__):
                known.read()
        if offset not in known.slots_in_use:
            return False
        call = self._calls.pop(id(frame), None)
        if call is not None and (offset == call.operation.then or offset in known.handlers):
            slots = self._slots(frame, known.slots_in_use[offset])
            first = call.operation.first if offset == call.operation.then else known.variables
            self._after(frame, call, slots, _addresses(slots[first:]))
        operation = known.at.get(offset)
        if operation is not None and not self._before(frame, operation):
            del known.at[offset]
            known.before.pop(operation.then, None)
        return offset in known.at or offset in known.before or offset in known.handlers

    def _before(self, frame: FrameType, operation: Operation) -> bool:
        """Returns whether the instruction is still to be watched."""
        reads = self._objects.reads
        slots = self._slots(frame, operation.end)
        operands = _addresses(slots[operation.first :])
        callee = self._callees.of(operation, operands)
        if callee is None:
            operation.idle += 1
            return operation.idle < _MOST_IDLE_RUNS * (1 + operation.runs)
        if not operation.methods:
            operands[1:1] = self._callees.receiver_of(operands[0], callee)
        call = _Call(operation, callee, operands, self._log.stack(frame))
        is_trapped = self._is_trapped(frame, callee)
        is_late = self._seconds > _MOST_SECONDS
        if not is_trapped and (is_late or operation.reads > _MOST_READS):
            self._record(call, _GAVE_UP if is_late else _DROPPED)
            return False
        if operation.runs == 0:
            self._record(call, _RAN)
        operation.runs += 1
        width = _WIDE if operation.runs <= _WIDE_RUNS else _NARROW
        began = time.monotonic()
        call.around = Surroundings(self._objects, operands, width)
        for address, (count, kind) in call.around.before.items():
            if kind in self._types or address in self._lasting:
                call.levels[address] = count - slots.count(address), kind
        for address, followed in [*self._lasting.items(), *self._recent.items()]:
            self._measure(frame, call, slots, address, followed)
        for other in self._calls.values():
            other.is_alone = False
        self._calls[id(frame)] = call
        # As much again is read after the call.
        operation.reads += 2 * (self._objects.reads - reads)
        self._seconds += 2 * (time.monotonic() - began)
        if is_trapped:
            self._spring_trap(call, frame.f_lineno or 0)
        return True

    def _measure(
        self, frame: FrameType, call: _Call, slots: list[int], address: int, old: _Followed
    ) -> None:
        count, kind = self._objects.header(address)
        if not count or kind != old.kind:
            self._forget(call, address)
            return
        level = count - slots.count(address)
        call.levels[address] = level, kind
        for owner, owners_kind in list(old.owners.items()):
            count, kind = self._objects.header(owner)
            if not count or kind != owners_kind:
                del old.owners[owner]
                if old.frame == id(frame) and level < old.level:
                    self._record(call, _OUTLIVED, address, old.kind, 1, owner)
        old.frame, old.level = id(frame), level

    def _forget(self, call: _Call, address: int) -> None:
        self._lasting.pop(address, None)
        self._recent.pop(address, None)
        self._record(call, _DIED, address)

    def _follow(self, frame: FrameType, address: int, kind: int, level: int) -> _Followed:
        followed = self._lasting.get(address)
        if followed is None:
            followed = self._recent.pop(address, _Followed(kind))
            self._recent[address] = followed
            if len(self._recent) > _MOST_FOLLOWED:
                del self._recent[next(iter(self._recent))]
        followed.frame, followed.level = id(frame), level
        return followed

    def _after(self, frame: FrameType, call: _Call, slots: list[int], results: list[int]) -> None:
        around = call.around
        around.compare(results)
        taken = []
        for rank, (address, (before, kind)) in enumerate(call.levels.items()):
            count, kind_now = self._objects.header(address)
            if not count or kind_now != kind:
                if address in self._recent:
                    self._forget(call, address)
                continue
            level = count - slots.count(address)
            change = level - before - around.gained.get(address, 0)
            change = max(change, min(level - before, 0))
            # A view of an object is its own library's business.
            holder = around.holders.get(address, 0)
            is_stored = level > before and self._objects.header(holder)[1] not in (0, kind)
            if change or is_stored or address in call.operands or address in self._recent:
                self._follow(frame, address, kind, level)
            if change or is_stored:
                self._note_change(call, results, address, change, rank)
            if change > 0 or is_stored:
                taken.append((rank, address))
        self._note_new_objects(frame, call, slots)
        if call.trapped is not None:
            is_hit = any(address == call.trapped for _, address in taken)
            self._trap_rank = self._trap_rank if is_hit or not taken else taken[0][0]
            signal_debugger(_AFTER_CALL, is_hit)

    def _note_change(
        self, call: _Call, results: list[int], address: int, change: int, rank: int
    ) -> None:
        kind = call.levels[address][1]
        owner = call.around.holders.get(address) or self._possible_owner(call, results, address)
        if change > 0:
            sign = _KEPT if call.is_alone and not owner else _HIDDEN
        else:
            sign = _RELEASED if change else _STORED
        self._record(call, sign, address, kind, abs(change) or 1, owner, rank)
        followed = self._lasting.get(address) or self._recent[address]
        if owner and change >= 0 and len(followed.owners) < _MOST_FOLLOWED:
            followed.owners[owner] = self._objects.header(owner)[1]
        # The calls around this one are not to blame for it as well.
        for other in self._calls.values():
            if address in other.levels:
                other.levels[address] = other.levels[address][0] + change, kind

    def _note_new_objects(self, frame: FrameType, call: _Call, slots: list[int]) -> None:
        handed_out = 0
        for address, (count, kind) in call.around.new.items():
            if kind not in self._types or address in call.levels:
                continue
            level = count - slots.count(address)
            excess = level - call.around.gained.get(address, 0)
            if excess > 0 or handed_out < _MOST_HANDED_OUT:
                handed_out += 1
                sign = _RETURNED if excess > 0 else _HANDED_OUT
                self._record(call, sign, address, kind, max(excess, 0))
                self._follow(frame, address, kind, level)
        if handed_out >= _MOST_HANDED_OUT:
            self._record(call, _HANDED_OUT)

    def _possible_owner(self, call: _Call, results: list[int], address: int) -> int:
        """An object that could keep a reference out of sight."""
        arguments = call.operands if call.operation.methods else call.operands[1:]
        for each in results + arguments:
            count, kind = self._objects.header(each)
            runs_python = kind in (id(FunctionType), id(MethodType))
            is_unseen = runs_python or self._objects.is_opaque(kind) or each in call.around.long
            if count and each != address and is_unseen:
                return each
        return 0

    def _record(self, call: _Call, sign: int, *details: int) -> None:
        if self.has_trap:
            return
        log, callee = self._log, call.callee
        place = [call.stack, log.text(callee.name), log.text(callee.library), callee.code]
        log.add(_COUNT_RECORD, [*place, callee.is_dispatcher, callee.is_standard, sign, *details])

    def _is_trapped(self, frame: FrameType, callee: Callee) -> bool:
        place = file_of(frame.f_code), frame.f_lineno
        return self._trap in ((*place, callee.code), (*place, 0))

    def _spring_trap(self, call: _Call, line: int) -> None:
        """Tells the debugger where the count is that the call is likely to raise."""
        call.trapped = next(iter(list(call.levels)[self._trap_rank :] or call.levels), 0)
        with open(os.path.join(self._folder, "count"), "wb") as file:
            file.write(b"%d" % (call.trapped and (call.trapped & ~DISGUISE) + COUNT_AT))
        signal_debugger(_BEFORE_CALL, line)
