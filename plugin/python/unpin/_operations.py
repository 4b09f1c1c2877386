"""Finds the instructions that can run an extension's code, and those that follow them."""

from __future__ import annotations

import dis
import sys

from ._operands import CALL, count_variables, depths_in, kind_and_count

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType

    # An operand's index, and a method of its class.
    Methods = tuple[tuple[int, str], ...]

# The methods that iterating over an object may call.
ITERATION = ("__next__", "__iter__", "__getitem__")

# Each operator's symbol, its method, and its instruction before Python 3.11.
_OPERATORS = [
    ("+", "add", "ADD"),
    ("-", "sub", "SUBTRACT"),
    ("*", "mul", "MULTIPLY"),
    ("@", "matmul", "MATRIX_MULTIPLY"),
    ("/", "truediv", "TRUE_DIVIDE"),
    ("//", "floordiv", "FLOOR_DIVIDE"),
    ("%", "mod", "MODULO"),
    ("**", "pow", "POWER"),
    ("<<", "lshift", "LSHIFT"),
    (">>", "rshift", "RSHIFT"),
    ("&", "and", "AND"),
    ("|", "or", "OR"),
    ("^", "xor", "XOR"),
]
_COMPARISONS = {
    "<": "lt gt",
    "<=": "le ge",
    "==": "eq eq",
    "!=": "ne ne",
    ">": "gt lt",
    ">=": "ge le",
}

# By an instruction's name or symbol: the number of its operands, and the methods that it tries.
_METHODS: dict[str, tuple[int, Methods]] = {
    "[]": (2, ((0, "__getitem__"),)),
    "BINARY_SUBSCR": (2, ((0, "__getitem__"),)),
    "BINARY_SLICE": (3, ((0, "__getitem__"),)),
    "STORE_SUBSCR": (3, ((1, "__setitem__"),)),
    "STORE_SLICE": (4, ((1, "__setitem__"),)),
    "DELETE_SUBSCR": (2, ((0, "__delitem__"),)),
    "CONTAINS_OP": (2, ((1, "__contains__"),)),
    "UNARY_NEGATIVE": (1, ((0, "__neg__"),)),
    "UNARY_INVERT": (1, ((0, "__invert__"),)),
    "GET_ITER": (1, ((0, "__iter__"),)),
    "FOR_ITER": (1 if sys.version_info < (3, 15) else 2, ((0, "__next__"), (0, "__iter__"))),
    "UNPACK_SEQUENCE": (1, tuple((0, name) for name in ITERATION)),
    "LIST_EXTEND": (2, tuple((1, name) for name in ITERATION)),
    "BEFORE_WITH": (1, ((0, "__enter__"),)),
    "LOAD_ATTR": (1, ((0, "__getattribute__"), (0, "__getattr__"))),
    "STORE_ATTR": (2, ((1, "__setattr__"),)),
}
for _symbol, _name, _instruction in _OPERATORS:
    _plain = (0, f"__{_name}__"), (1, f"__r{_name}__")
    _METHODS[_symbol] = _METHODS[f"BINARY_{_instruction}"] = 2, _plain
    _METHODS[f"{_symbol}="] = _METHODS[f"INPLACE_{_instruction}"] = (
        2,
        ((0, f"__i{_name}__"), *_plain),
    )
for _symbol, _name in _COMPARISONS.items():
    _METHODS[_symbol] = 2, ((0, f"__{_name[:2]}__"), (1, f"__{_name[3:]}__"))


class Operation:
    """One instruction. Its operands are the frame's slots from `first` up to `end`."""

    __slots__ = ("attribute", "end", "first", "idle", "methods", "reads", "runs", "then")

    def __init__(self, first: int, end: int, methods: Methods, attribute: str) -> None:
        self.first, self.end = first, end
        self.methods = methods  # none for a call
        self.attribute = attribute
        self.then = -1  # the offset that is reported next, unless it raises
        self.runs = self.idle = self.reads = 0  # what watching it has cost


def _operation(instruction: dis.Instruction, end: int) -> Operation | None:
    call = kind_and_count(instruction)
    if call is not None and call[0] == CALL:
        return Operation(end - call[1], end, (), "")
    name = instruction.opname
    symbols = {"BINARY_OP": instruction.argrepr, "COMPARE_OP": instruction.argval}
    count, methods = _METHODS.get(symbols.get(name, name), (0, ()))
    attribute = instruction.argval if instruction.opcode in dis.hasname else ""
    return Operation(end - count, end, methods, attribute) if count else None


class Operations:
    """Those of one code object, by the offsets at which the interpreter reports them."""

    def __init__(self, code: CodeType) -> None:
        self.code = code  # so that no other code takes its id
        self.variables = count_variables(code)
        self.at: dict[int, Operation] = {}
        self.before: dict[int, Operation] = {}
        self.handlers: set[int] = set()
        self.slots_in_use: dict[int, int] = {}

    def read(self) -> None:
        program = list(dis.get_instructions(self.code))
        depths = depths_in(self.code, program)
        entries = getattr(dis.Bytecode(self.code), "exception_entries", ())
        self.handlers.update(entry.target for entry in entries)
        last = prefix = None
        for instruction in program:
            name, offset = instruction.opname, instruction.offset
            # In Python 3.11 a call is one operation, which begins at its PRECALL.
            if offset not in depths or (name == "CALL" and "PRECALL" in dis.opmap):
                continue
            self.slots_in_use[offset] = self.variables + depths[offset]
            if last is not None:
                last.then, self.before[offset], last = offset, last, None
            if name == "EXTENDED_ARG":
                prefix = offset if prefix is None else prefix
                continue
            if name.startswith("SETUP_") and instruction.opcode in dis.hasjrel:
                self.handlers.add(instruction.argval)
            last = _operation(instruction, self.slots_in_use[offset])
            if last is not None:
                self.at[offset if prefix is None or sys.version_info >= (3, 12) else prefix] = last
            prefix = None
