"""`--at NAME`."""

from __future__ import annotations

import os
import sys

from ._marker import MARKER, write_file
from ._where import CALL, Refusal, Span, is_importing, listed, stack_of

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


def _triples(name: str) -> set[str]:
    return {name.lower()[start : start + 3] for start in range(len(name) - 2)}


class Function:
    """Until the name is matched, the names that are like it go to `names` in the agent's folder, so
    that unpin can suggest them while the program runs."""

    def __init__(self, name: str, folder: str) -> None:
        self._name = _plain(name.strip().removesuffix("()").replace("::", ".").replace(":", "."))
        self._path = self._name.split(".")
        if not all(part.isidentifier() for part in self._path):
            raise Refusal(
                f"'{name}' is neither a function's name nor FILE:LINE.",
                "Give --at a name such as train_step or torch.optim.Adam.step, or repro.py:12.",
            )
        self._folder = folder
        self._triples = _triples(self._path[-1])
        self._in_main: dict[tuple[str, int], str] = {}
        self._decided: dict[tuple[str, int], bool] = {}
        self._found_in = ""
        self._has_whole_match = False
        self._method: tuple[tuple[str, int], str] | None = None  # matched by its last name alone
        self._called: set[str] | None = set()  # until there is a match

    def role_of(self, frame: FrameType) -> Span | None:
        code = frame.f_code
        if code.co_name != self._path[-1]:
            if self._called is not None and code.co_name not in self._called:
                self._note(frame)
            return None
        origin = _origin(code)
        if origin not in self._decided:
            self._decided[origin] = bool(code.co_flags & IS_FUNCTION) and self._decide(frame)
        return CALL if self._decided[origin] else None

    def hint(self) -> str:
        """unpin words it, from `names`."""
        return ""

    def _note(self, frame: FrameType) -> None:
        code = frame.f_code
        if code.co_name != "<module>":
            assert self._called is not None
            self._called.add(code.co_name)
            if code.co_flags & IS_FUNCTION and self._triples & _triples(code.co_name):
                self._suggest(frame)
        elif frame.f_globals.get("__name__") == "__main__":
            for name, line in _functions_in(code):
                self._in_main[code.co_filename, line] = name
            names = (_plain(name) for name in self._in_main.values() if not name.endswith(">"))
            write_file(self._folder, "names", "".join(f"defined {n}\n" for n in names), "ab")

    def _suggest(self, frame: FrameType) -> None:
        name = _plain(self._qualified_name(frame))
        if _origin(frame.f_code) not in self._in_main:
            name = f"{frame.f_globals.get('__name__')}.{name}"
        if all(part.isidentifier() for part in name.split(".")):
            write_file(self._folder, "names", f"called {name}\n", "ab")

    def _decide(self, frame: FrameType) -> bool:
        if self._matches(frame):
            if self._method is not None and not self._has_whole_match:
                self._decided[self._method[0]] = False
                MARKER.move_to("named", self._name, f"each call of {self._name}")
            self._has_whole_match = True
        elif not self._matches_as_method(frame):
            if self._called is not None:
                self._suggest(frame)
            return False
        self._called = None
        return True

    def _matches_as_method(self, frame: FrameType) -> bool:
        """A last name stands for the one method that has it, unless a function has it too."""
        own = {origin for origin, name in self._in_main.items() if name.endswith("." + self._name)}
        origin = _origin(frame.f_code)
        if len(self._path) > 1 or self._has_whole_match or (own and origin not in own):
            return False
        if self._name in self._in_main.values() or self._looked_up() or is_importing(frame):
            return False
        if any(self._defined_elsewhere()):
            return False
        name = _plain(self._qualified_name(frame))
        if origin not in own:
            name = f"{frame.f_globals.get('__name__')}.{name}"
        if "?" in name:
            name = f"{origin[0]}:{origin[1]}"
        if self._method is None:
            self._method = origin, name
            MARKER.move_to("method", name, f"each call of {name}")
            return True
        # An override calls its base's method, and a wrapper calls what it wraps.
        if all(_origin(caller.f_code) != self._method[0] for caller in stack_of(frame)):
            # The program goes on, as a function of just that name may yet be imported.
            self._decided[self._method[0]] = False
            write_file(self._folder, "names", f"rival {self._method[1]}\nrival {name}\n", "ab")
        return False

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
