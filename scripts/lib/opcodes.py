"""Prints this interpreter's row of core/capture/python/opcodes.inc. It must run on Python 3.9."""

from __future__ import annotations

import dis
import opcode
import re
import sys
import textwrap

MINOR = sys.version_info[1]

# An Op, then an Argument and a second Op where they are not the usual ones. The first match counts.
MEANINGS = {
    "EXTENDED_ARG": "Prefix Extension",
    "NOP|PRECALL|KW_NAMES|NOT_TAKEN": "Prefix",
    # From 3.13 it comes between a function and its arguments.
    "PUSH_NULL": "Prefix" if MINOR >= 13 else "Other",
    "INSTRUMENTED_LINE": "Other MonitoredLine",
    "INSTRUMENTED_INSTRUCTION": "Other MonitoredInstruction",
    "ENTER_EXECUTOR": "Other Executor",
    "ROT_.*|DUP_TOP.*": "Shuffle",
    "LOAD_FAST(_BORROW)?_LOAD_FAST(_BORROW)?": "LoadFast Pair LoadFast",
    "STORE_FAST_LOAD_FAST": "StoreFast Pair LoadFast",
    "STORE_FAST_STORE_FAST": "StoreFast Pair StoreFast",
    "LOAD_FAST(_CHECK|_BORROW)?": "LoadFast",
    "LOAD_(DEREF|CLASSDEREF|FROM_DICT_OR_DEREF)": "LoadCell" + " Cell" * (MINOR < 11),
    "LOAD_CLOSURE": "LoadClosure" + " Cell" * (MINOR < 11),
    "STORE_DEREF": "StoreCell" + " Cell" * (MINOR < 11),
    "LOAD_GLOBAL": "LoadGlobal" + " Flagged" * (MINOR >= 11),
    "LOAD_ATTR": "LoadAttribute" + " Flagged" * (MINOR >= 12),
    "LOAD_NAME": "LoadName",
    "LOAD_METHOD": "LoadMethod",
    "LOAD_CONST": "LoadConstant",
    "LOAD_SMALL_INT|LOAD_COMMON_CONSTANT": "LoadConstant Immediate",
    "BINARY_SUBSCR": "LoadItem",
    "STORE_FAST": "StoreFast",
    "STORE_GLOBAL": "StoreGlobal",
    "STORE_NAME": "StoreName",
    "STORE_ATTR": "StoreAttribute",
    "STORE_SUBSCR": "StoreItem",
    "DELETE_FAST": "DeleteFast",
    "IS_OP": "Is",
    "CALL(_KW|_METHOD|_FUNCTION(_KW|_EX)?)?": "Call",
    "BUILD_(LIST|SET|MAP)": "BuildContainer",
    "BINARY_OP": "Other Operator",
    "INPLACE_(ADD|OR)": "InPlace",
    "RETURN_(VALUE|CONST)|RERAISE|RAISE_VARARGS": "Exit",
    "JUMP_FORWARD": "Jump",
    "JUMP_ABSOLUTE": "Jump Absolute",
    "JUMP_BACKWARD.*": "JumpBack",
    "POP_JUMP_BACKWARD_.*": "BranchBack",
    "(POP_)?JUMP_(FORWARD_)?IF_.*": "Branch" + " Absolute" * (MINOR < 11),
    "FOR_ITER|SEND": "Branch",
    "SETUP_(FINALLY|WITH|ASYNC_WITH)": "Try",
}


def compiled_names() -> dict[int, str]:
    """For each number, the opcode that the compiler wrote in its place."""
    numbers: dict[str, int] = getattr(dis, "_all_opmap", dis.opmap)
    original: dict[str, str] = getattr(dis, "deoptmap", {})
    names = {}
    for name, number in numbers.items():
        plain = original.get(name, name).removeprefix("INSTRUMENTED_")
        if number < 256:
            names[number] = plain if plain in numbers else name
    return names


def caches_of(name: str) -> int:
    caches: dict[str, int] | list[int] = getattr(opcode, "_inline_cache_entries", {})
    return caches[dis.opmap[name]] if isinstance(caches, list) else caches.get(name, 0)


def stack_effect(name: str) -> str:
    number = dis.opmap[name]
    if number < dis.HAVE_ARGUMENT:
        return f"{{{dis.stack_effect(number)}}}"
    bits = {"MAKE_FUNCTION": 15, "FORMAT_VALUE": 4, "CALL_FUNCTION_EX": 1}.get(name, 0)
    if bits:
        return f"{{{dis.stack_effect(number, 0)}, 0, {bits}}}"
    two, three = (dis.stack_effect(number, argument, jump=False) for argument in (2, 3))
    return f"{{{two - 2 * (three - two)}, {three - two}}}"


def describe(name: str) -> str:
    meaning = next((m for pattern, m in MEANINGS.items() if re.fullmatch(pattern, name)), "Other")
    op, *rest = meaning.split()
    usual = ["0", "Plain", "Other", "{0}"]
    fields = [str(caches_of(name)), *rest, *usual[1 + len(rest) :]]
    if MINOR < 11:
        fields[-1] = stack_effect(name).replace(", 0}", "}")
    while fields and fields[-1] == usual[len(fields) - 1]:
        fields.pop()
    return ", ".join([op, *fields])


def main() -> None:
    families: dict[str, list[str]] = {}
    for number, name in sorted(compiled_names().items()):
        families.setdefault(describe(name), []).append(str(number))
    del families["Other"]
    print(f"{{{MINOR}, table_of({{")
    for description, numbers in sorted(families.items()):
        row = f"{{{{{description}}}, {{{', '.join(numbers)}}}}},"
        print(textwrap.fill(row, 100, initial_indent="  ", subsequent_indent="    "))
    print("})},")


if __name__ == "__main__":
    main()
