"""Says which function of which extension an instruction is about to run."""

from __future__ import annotations

import builtins
import os
import sys
import types

from ._objects import HEADER, WORD, Objects, described
from ._operands import DISGUISE
from ._operations import ITERATION

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ._operations import Operation

_TP_VECTORCALL_OFFSET, _TP_CALL = HEADER + 5 * WORD, HEADER + 14 * WORD
_HAS_VECTORCALL = 1 << 11
_DEFINITION_AT = HEADER + 3 * WORD  # in a descriptor
_DEEPEST_WRAPPER = 4

_METHOD_DESCRIPTORS = {id(types.MethodDescriptorType), id(types.ClassMethodDescriptorType)}
_BOUND = {id(types.MethodType), id(types.MethodWrapperType)}
_LAZY_CALLS = {id(map), id(filter)}
# The builtins that run a method of an argument, by their ids.
_PROTOCOLS: dict[int, tuple[str, ...]] = {
    id(getattr(builtins, name)): ITERATION
    for name in "all any dict iter list max min next set sorted sum tuple".split()  # noqa: SIM905
}
for _name in "abs", "bool", "bytes", "float", "format", "hash", "int", "len", "repr", "round":
    _PROTOCOLS[id(getattr(builtins, _name))] = (f"__{_name}__",)
_PROTOCOLS[id(str)] = "__str__", "__repr__"


class Callee:
    __slots__ = ("code", "is_dispatcher", "is_standard", "library", "name")

    def __init__(self, code: int, library: str, name: str, is_standard: bool = False) -> None:
        self.code, self.library, self.name = code, library, name
        self.is_standard = is_standard
        self.is_dispatcher = (
            False  # the code serves many functions, so only `name` tells them apart
        )


class _Libraries:
    def __init__(self) -> None:
        self._ranges: list[tuple[int, int, bool, str]] = []
        self._known: dict[int, tuple[bool, str]] = {}
        self._modules = 0

    def at(self, address: int) -> tuple[bool, str]:
        """Whether the address is of code, and the file that it is in."""
        if self._modules != len(sys.modules):
            self._read()
        if address not in self._known:
            self._known[address] = False, ""
            for start, end, is_code, path in self._ranges:
                if start <= address < end:
                    self._known[address] = is_code, path
        return self._known[address]

    def _read(self) -> None:
        self._modules = len(sys.modules)
        self._ranges, self._known = [], {}
        with open("/proc/self/maps", "rb") as maps:
            for line in maps.read().splitlines():
                span, access, *rest = line.split(None, 5)
                if len(rest) == 4 and rest[3].startswith(b"/"):
                    start, end = (int(each, 16) for each in span.split(b"-"))
                    self._ranges.append((start, end, b"x" in access, os.fsdecode(rest[3])))


class Callees:
    def __init__(self, objects: Objects) -> None:
        self._objects = objects
        self._libraries = _Libraries()
        self._methods: dict[tuple[int, str, int], tuple[bool, Callee | None]] = {}
        self._interpreter = self._libraries.at(objects.word(id(type) + _TP_CALL))[1]

    def of(self, operation: Operation, operands: list[int]) -> Callee | None:
        """None if the instruction runs only the interpreter, or Python code that is watched too."""
        if not operation.methods:
            return self._of_call(operands) if operands else None
        is_store = operation.methods[0][1] == "__setattr__"
        if operation.attribute and operands:
            kind = self._objects.header(operands[-1], True)[1]
            is_defined, callee = self._method(kind, operation.attribute, 1 + is_store)
            if is_defined:
                return callee
        for index, name in operation.methods:
            callee = self._of_method(operands[index], name) if index < len(operands) else None
            if callee is not None:
                return callee
        return None

    def receiver_of(self, function: int, callee: Callee) -> list[int]:
        """The object that a callable is bound to, if there is one."""
        kind = self._objects.header(function)[1]
        is_bound = kind in _BOUND or (
            kind == id(types.BuiltinMethodType) and not callee.is_dispatcher
        )
        receiver = self._objects.word(function + HEADER + WORD) if is_bound else 0
        return [receiver | DISGUISE] if receiver else []

    def _of_call(self, operands: list[int]) -> Callee | None:
        protocol = _PROTOCOLS.get(operands[0] & ~DISGUISE)
        if protocol is None:
            return self._of_callable(operands[0], _DEEPEST_WRAPPER)
        for operand in operands[1:]:
            for name in protocol:
                callee = self._of_method(operand, name)
                if callee is not None:
                    return callee
        # As in `sorted(rows, key=extension.rank)`.
        keys = (self._of_callable(operand, _DEEPEST_WRAPPER) for operand in operands[2:])
        return next(filter(None, keys), None)

    def _of_method(self, operand: int, name: str) -> Callee | None:
        kind = self._objects.header(operand, True)[1]
        if kind in _LAZY_CALLS and name == "__next__":
            fields = self._objects.words(operand + HEADER, 2)
            return next(filter(None, (self._of_callable(each, 1) for each in fields)), None)
        return self._method(kind, name, 0)[1]

    def _method(self, kind: int, name: str, accessor: int) -> tuple[bool, Callee | None]:
        """Whether the class defines the name, and what that runs. `accessor` is 1 for the getter of
        an attribute, 2 for its setter, and 0 for a method."""
        key = kind, name, accessor
        if key not in self._methods:
            self._methods[key] = False, None
            owner = self._objects.type_at(kind)
            for base in () if owner is None else described(owner, "__mro__"):
                names = described(base, "__dict__")
                if name in names:
                    self._methods[key] = True, self._of_member(names[name], name, accessor)
                    break
        return self._methods[key]

    def _of_member(self, member: object, name: str, accessor: int) -> Callee | None:
        if not accessor:
            callee = self._of_callable(id(member), _DEEPEST_WRAPPER)
        elif type(member) is types.GetSetDescriptorType:
            definition = self._objects.word(id(member) + _DEFINITION_AT)
            callee = self._at(self._objects.word(definition + accessor * WORD))
        elif issubclass(type(member), property):
            function = self._objects.word(id(member) + HEADER + (accessor - 1) * WORD)
            callee = self._of_callable(function, _DEEPEST_WRAPPER)
        else:
            return None
        if callee is not None:
            callee.name = name
        return callee

    def _of_callable(self, address: int, depth: int) -> Callee | None:
        objects = self._objects
        kind = objects.header(address, depth == _DEEPEST_WRAPPER)[1]
        owner = objects.type_at(kind)
        if owner is None or owner is types.FunctionType:
            return None
        if kind in _METHOD_DESCRIPTORS:
            return self._of_definition(objects.word(address + _DEFINITION_AT))
        if owner is types.WrapperDescriptorType:
            return self._at(objects.word(address + _DEFINITION_AT + WORD))
        if issubclass(owner, type):
            return self._of_class(address & ~DISGUISE)
        if not objects.word(kind + _TP_CALL):
            return None
        first = objects.word(address + HEADER)
        if issubclass(owner, getattr(sys.modules.get("_ctypes"), "CFuncPtr", ())):
            # The interpreter's own functions count here, as in `pythonapi.Py_IncRef`.
            code = objects.word(first)
            return self._at(code) or Callee(code, self._libraries.at(code)[1], "", True)
        # The first field of a builtin or Cython function is its PyMethodDef. That of a bound method
        # or a partial is the callable inside.
        if issubclass(owner, types.BuiltinFunctionType):
            return self._of_definition(first)
        inner = self._of_callable(first, depth - 1) if depth else None
        if inner is None and not objects.header(first)[1] and self._is_static_definition(first):
            inner = self._of_definition(first)
        return inner or self._of_instance(address, owner)

    def _of_class(self, address: int) -> Callee | None:
        self._objects.header(address, True)
        is_defined, callee = self._method(address, "__init__", 0)
        kind = self._objects.type_at(address)
        if callee is not None or kind is None or not is_defined:
            return callee
        # Every `__new__` of a C type is one function of the interpreter, so the slot is read.
        return self._at(self._objects.word(address + HEADER + 37 * WORD), "__new__")

    def _of_instance(self, address: int, kind: type) -> Callee | None:
        if described(kind, "__flags__") & _HAS_VECTORCALL:
            offset = self._objects.word(id(kind) + _TP_VECTORCALL_OFFSET)
            return self._at(self._objects.word(address + offset))
        return self._method(id(kind), "__call__", 0)[1]

    def _is_static_definition(self, address: int) -> bool:
        name, code = self._objects.words(address, 2) or (0, 0)
        is_code, library = self._libraries.at(code)
        return is_code and library == self._libraries.at(name)[1]

    def _of_definition(self, address: int) -> Callee | None:
        name, code = self._objects.words(address, 2) or (0, 0)
        callee = self._at(code)
        if callee is not None:
            callee.name = self._objects.text(name)
            # A binding library makes its definitions at run time, all with the same code.
            callee.is_dispatcher = not self._libraries.at(name)[1]
        return callee

    def _at(self, code: int, name: str = "") -> Callee | None:
        is_code, library = self._libraries.at(code)
        if not is_code or library == self._interpreter:
            return None
        return Callee(
            code, library, name, os.path.basename(os.path.dirname(library)) == "lib-dynload"
        )
