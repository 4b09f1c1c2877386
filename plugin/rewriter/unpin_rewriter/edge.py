"""What the diagnosis knows of one edge. core/patch/edge_facts.cpp writes it."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from .source import Source
from .syntax import FUNCTIONS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .syntax import Closure

CALLABLES = ("function", "method", "partial")


@dataclass
class End:
    """The object at one end of a sample of the edges."""

    shape: str = "object"
    classes: list[str] = field(default_factory=list)  # its own and its bases, by their last names
    can_be_weak: bool = False


@dataclass
class Sighting:
    """A function that had an entry, or its container, in hand during a survey."""

    source: Source
    lines: list[int]  # that it ran meanwhile, in order
    container: str  # an expression of that function
    removal: list[str]  # statements that would take the entry out there; none if it had no key
    share: float  # of the entries that stayed
    lateness: float  # 1 if no other function had them later
    is_mapping: bool


@dataclass
class Edge:
    edit: str  # the kind that the advice is worded from
    reference: str  # attribute, global, local, capture, default, entry or other
    name: str = ""  # of that variable; for entries, of the one that holds their container
    top_name: str = ""  # for entries, the variable that their label starts with
    holder: End = field(default_factory=End)
    target: End = field(default_factory=End)
    key: End | None = None
    plain_keys: list[str] = field(default_factory=list)  # each as `repr` gives it
    sites: list[tuple[Source, int]] = field(default_factory=list)  # the likeliest first
    sources: list[Source] = field(default_factory=list)  # of the sites and the holder's class
    function: tuple[Source, str, int] | None = None  # that has the local, capture or cache
    classes_on_the_way: list[str] = field(default_factory=list)
    has_only_own_rules: bool = False  # no other change would do what the advice says
    is_dead: bool = False  # nothing reaches it, so it is on or under a cycle
    is_registry: bool = False  # a table of hooks
    has_another_owner: bool = False
    is_one_number: bool = False  # the target is a tensor of one element
    copy_expression: str = ""  # of `view`, if the target is a tensor
    weak_dict: str = ""  # the library's own, for keys that weakref's does not suit
    stores_per_step: int = 0
    sightings: list[Sighting] = field(default_factory=list)

    @classmethod
    def load(cls, facts: dict[str, Any], sources: dict[int, Source]) -> Edge:
        """Files are given by their numbers. What is in one that cannot be edited is left out."""
        edge = cls(**facts)
        edge.holder, edge.target = End(**facts["holder"]), End(**facts["target"])
        edge.key = facts["key"] and End(**facts["key"])
        edge.sites = [(sources[file], line) for file, line in facts["sites"] if file in sources]
        edge.sources = [sources[file] for file in facts["sources"] if file in sources]
        file, name, line = facts["function"] or (None, "", 0)
        edge.function = (sources[file], name, line) if file in sources else None
        edge.sightings = [
            Sighting(**{**each, "source": sources[each["source"]]})
            for each in facts["sightings"]
            if each["source"] in sources
        ]
        return edge

    def statements(self) -> Iterator[tuple[Source, ast.stmt]]:
        """Those at the sites. A change to the user's call would be no cure for a library's edge."""
        for source, line in self.sites:
            statement = source.statement_at(line)
            is_at_the_cause = bool(source.package) == bool(self.sites[0][0].package)
            if statement is not None and (is_at_the_cause or self.is_registry):
                yield source, statement

    def closures(self) -> Iterator[tuple[Source, Closure]]:
        """The code that has the variable. Several lambdas may share its line."""
        if self.function:
            source, name, line = self.function
            yield from ((source, closure) for closure in source.closures_at(name, line))

    def functions(self) -> Iterator[tuple[Source, ast.FunctionDef | ast.AsyncFunctionDef]]:
        for source, closure in self.closures():
            if isinstance(closure, FUNCTIONS):
                yield source, closure

    @property
    def keeps_callbacks(self) -> bool:
        return self.is_registry or self.target.shape in CALLABLES

    def is_only_used_in(self, source: Source) -> bool:
        """Whether no other file is likely to name the variable."""
        return source.module == "__main__" or self.name.startswith("_")
