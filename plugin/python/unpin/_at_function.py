"""`--at NAME`."""

from __future__ import annotations

import os
import sys

from ._where import CALL, MOST_LISTED, Refusal, Span, listed

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator
    from types import CodeType, FrameType
    from typing import Any

IS_FUNCTION = 0x1  # CO_OPTIMIZED, which a module's or a class's body lacks
_MOST_DECORATORS = 16


def _plain(qualified_name: str) -> str:
    return qualified_name.replace("<locals>.", "")


def _functions_in(code: CodeType, prefix: str = "") -> Iterator[tuple[str, int]]:
    for inner in code.co_consts:
        if isinstance(inner, type(code)):
            is_function = inner.co_flags & IS_FUNCTION
            if is_function:
                yield prefix + inner.co_name, inner.co_firstlineno
            below = ".<locals>." if is_function else "."
            yield from _functions_in(inner, prefix + inner.co_name + below)


def _code_of(start: object, path: list[str]) -> CodeType | None:
    """The code behind an attribute path and its decorators. A lazy module is not woken."""
    found: Any = start
    try:
        for part in path:
            found = vars(found)[part] if isinstance(found, type(sys)) else getattr(found, part)
        for _ in range(_MOST_DECORATORS):
            found = getattr(found, "__wrapped__", found)
        code: CodeType = found.__code__
        return code if code.co_name == path[-1] else None
    except Exception:
        return None


def _origin(code: CodeType) -> tuple[str, int]:
    # torch.compile runs a copy of the code, which keeps these.
    return code.co_filename, code.co_firstlineno


class Function:
    def __init__(self, name: str) -> None:
        self._name = _plain(name.strip().removesuffix("()").replace("::", ".").replace(":", "."))
        self._path = self._name.split(".")
        if not all(part.isidentifier() for part in self._path):
            raise Refusal(
                f"'{name}' is neither a function's name nor FILE:LINE.",
                "Give --at a name such as train_step or torch.optim.Adam.step, or repro.py:12.",
            )
        self._in_main: dict[tuple[str, int], str] = {}
        self._decided: dict[tuple[str, int], bool] = {}
        self._found_in = ""
        self._called: set[str] | None = set()  # for the hint, until there is a match

    def role_of(self, frame: FrameType) -> Span | None:
        code = frame.f_code
        if code.co_name != self._path[-1]:
            if self._called is not None and code.co_name not in self._called:
                self._note(frame)
            return None
        origin = _origin(code)
        if origin not in self._decided:
            self._decided[origin] = bool(code.co_flags & IS_FUNCTION) and self._matches(frame)
            if self._decided[origin]:
                self._called = None
        return CALL if self._decided[origin] else None

    def hint(self) -> str:
        import difflib

        own = {_plain(name) for name in self._in_main.values() if not name.endswith(">")}
        if self._name in own:
            return "It is defined but was not called, or only in a child process. Name another."
        called = self._called or set()
        known = sorted(own) + sorted(name for name in called if "." in name)
        near = [name for name in known if name.rpartition(".")[2] == self._path[-1]]
        near += difflib.get_close_matches(self._name, own, MOST_LISTED, 0.5)
        for name in difflib.get_close_matches(self._path[-1], called, 3, 0.8):
            near.append(".".join([*self._path[:-1], name.rpartition(".")[2]]))
        near = [name for name in dict.fromkeys(near) if name != self._name]
        if near:
            return f"Near matches: {listed(near)}. A name must be a whole qualified name."
        defined = f"The program defines {listed(sorted(own))}. " if own else ""
        return defined + "Give --at a function that is written in Python, or FILE:LINE."

    def _note(self, frame: FrameType) -> None:
        code = frame.f_code
        if code.co_name != "<module>":
            assert self._called is not None
            self._called.add(code.co_name)
        elif frame.f_globals.get("__name__") == "__main__":
            for name, line in _functions_in(code):
                self._in_main[code.co_filename, line] = name

    def _qualified_name(self, frame: FrameType) -> str:
        code = frame.f_code
        known = self._in_main.get(_origin(code)) or getattr(code, "co_qualname", "")
        if known:
            return known
        # Before 3.11 a code object does not know its class.
        for name, value in list(frame.f_globals.items()):
            if isinstance(value, type) and _code_of(value, [code.co_name]) is code:
                return f"{name}.{code.co_name}"
        module = sys.modules.get(frame.f_globals.get("__name__", ""))
        return code.co_name if _code_of(module, [code.co_name]) is code else f"?.{code.co_name}"

    def _matches(self, frame: FrameType) -> bool:
        module = str(frame.f_globals.get("__name__"))
        qualified = self._qualified_name(frame)
        name = _plain(qualified)
        is_main = _origin(frame.f_code) in self._in_main
        if self._called is not None and not is_main:
            self._called.add(f"{module}.{name}")
        if self._name in map(_plain, self._in_main.values()):
            return is_main and name == self._name
        if code := self._looked_up():
            return _origin(code) == _origin(frame.f_code)
        # Users know the main module by its file, and a class by the package that exports it.
        homes = [module, os.path.basename(frame.f_code.co_filename).removesuffix(".py")]
        home = self._name.removesuffix("." + name)
        if home != self._name:
            return any(f"{each}.".startswith(f"{home}.") for each in homes) and self._only(
                f"{module}.{name}", []
            )
        if is_main and qualified.endswith(".<locals>." + self._name):
            nested = [n for n in self._in_main.values() if n.endswith(".<locals>." + self._name)]
            return self._only(name, map(_plain, nested))
        return name == self._name and self._only(f"{module}.{name}", self._defined_elsewhere())

    def _looked_up(self) -> CodeType | None:
        """What the name means in the program's globals, or from an imported module down."""
        code = _code_of(sys.modules["__main__"], self._path)
        for size in range(len(self._path) - 1, 0, -1):
            code = code or _code_of(sys.modules.get(".".join(self._path[:size])), self._path[size:])
        return code

    def _defined_elsewhere(self) -> Iterator[str]:
        for name, module in list(sys.modules.items()):
            is_programs = isinstance(module, type(sys)) and name.partition(".")[0] != __package__
            code = _code_of(module, self._path) if is_programs else None
            if code is not None and code.co_filename == vars(module).get("__file__"):
                yield f"{vars(module).get('__name__', name)}.{self._name}"

    def _only(self, match: str, others: Iterable[str]) -> bool:
        matches = sorted({match, self._found_in or match, *others})
        if len(matches) > 1:
            raise Refusal(
                f"'{self._name}' is ambiguous: it matches {listed(matches)}.",
                "Give --at one of these.",
            )
        self._found_in = match
        return True
