"""What a frame can name, and the statements with which it could take an entry out."""

from __future__ import annotations

import types
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

MOST_ATTRIBUTES = 80
VALUES = (str, int, bytes, float)
NO_INSTANCES = (type, types.ModuleType, types.FunctionType, types.MethodType)

Step = tuple[str, Any]  # "global" or "attribute" with a name, or "item" with a key


def token(value: Any) -> object:
    """Equal for objects that would find the same entry. It runs none of the program's code."""
    kind = type(value)
    if kind in VALUES:
        return kind, value
    if kind is types.MethodType:
        return kind, id(value.__self__), id(value.__func__)
    if kind is tuple and len(value) <= 8:
        return kind, tuple(id(each) if type(each) is tuple else token(each) for each in value)
    return id(value)


def _attributes(value: Any) -> Iterator[tuple[str, Any]]:
    kind = type(value)
    if issubclass(kind, NO_INSTANCES) or kind.__module__ == "builtins":
        return
    try:
        yield from list(object.__getattribute__(value, "__dict__").items())[:MOST_ATTRIBUTES]
    except AttributeError:
        for base in kind.__mro__:
            for name, slot in vars(base).items():
                if type(slot) is types.MemberDescriptorType:
                    with suppress(AttributeError):
                        yield name, slot.__get__(value)


class Sight:
    """The shortest expression for each object near a frame's variables."""

    def __init__(self, frame: types.FrameType, variables: dict[str, Any]) -> None:
        self._globals = frame.f_globals
        self.names: dict[object, str] = {}
        level = [(name, value) for name, value in variables.items() if name.isidentifier()]
        identities = [(f"id({name})", id(value)) for name, value in level]
        own = f"{frame.f_code.co_varnames[0]}." if frame.f_code.co_argcount else "."
        for depth in range(3):
            for name, value in level:
                if value is not None and type(value) is not bool:
                    self.names.setdefault(token(value), name)
            level = [
                (f"{name}.{attribute}", inner)
                for name, value in level
                if depth == 0 or (depth == 1 and name.startswith(own))
                for attribute, inner in _attributes(value)
                if type(attribute) is str and attribute.isidentifier()
            ]
        for name, number in identities:
            self.names.setdefault(token(number), name)

    def name_of(self, value: Any) -> str | None:
        name = self.names.get(token(value))
        if name is None and type(value) is types.MethodType:
            owner = self.names.get(id(value.__self__))
            return owner and f"{owner}.{value.__name__}"
        return name

    def reach(self, anchor: Any, steps: list[Step]) -> str | None:
        """An expression that goes from `anchor` along the steps."""
        text = "" if anchor is self._globals else self.names.get(id(anchor))
        for kind, step in steps:
            if text is None or (kind == "global") != (text == ""):
                return None
            if kind == "item":
                key = self.name_of(step) or (repr(step) if type(step) in VALUES else None)
                text = key and f"{text}[{key}]"
            else:
                text += step if kind == "global" else f".{step}"
        return text

    def removal(self, code: str, container: Any, entry: Any) -> tuple[str, ...]:
        """`entry` is a mapping's key, or any other container's element. Empty if out of sight."""
        name = self.name_of(entry)
        if hasattr(container, "keys"):
            if name and isinstance(container, dict):
                return (f"{code}.pop({name}, None)",)
            return (f"if {name} in {code}:", f"\tdel {code}[{name}]") if name else ()
        if name and hasattr(container, "discard"):
            return (f"{code}.discard({name})",)
        is_list = isinstance(container, list)
        equality: object = type(entry).__eq__
        if name and (not is_list or equality is object.__eq__ or callable(entry)):
            return f"if {name} in {code}:", f"\t{code}.remove({name})"
        parts = [("each", entry)] if is_list else []
        if is_list and isinstance(entry, (tuple, list)):
            parts += [(f"each[{index}]", part) for index, part in enumerate(entry[:8])]
        for spelling, part in parts:
            if name := self.name_of(part):
                differs = "is not" if isinstance(token(part), int) else "!="
                return (f"{code}[:] = [each for each in {code} if {spelling} {differs} {name}]",)
        return ()
