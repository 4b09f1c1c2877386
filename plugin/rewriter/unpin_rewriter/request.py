"""Answers one request with the candidates for each of its edges.

core/patch/rewriter.cpp has the other side. A file goes by its place in the request.
"""

from __future__ import annotations

import ast
import base64
import sys
import warnings
from collections.abc import Iterator
from typing import Any

from .change import Change, LineEdit
from .containers import stores_to_survey
from .edge import Edge
from .rules import FIRST_AFTER_SURVEY, all_rules, own_rules
from .source import Source, Unfit
from .syntax import last_line
from .workarounds import workarounds

Json = dict[str, Any]


def open_source(file: Json) -> Source | str:
    """The file, or why it cannot be edited."""
    try:
        source = Source(base64.b64decode(file["bytes"]), file["package"], file["module"])
    except (SyntaxError, ValueError, RecursionError) as error:
        reason = error.msg if isinstance(error, SyntaxError) else error
        return f"cannot be parsed by Python {sys.version.partition(' ')[0]} ({reason})"
    if not source.has_functions(file["functions"]):
        return "differs from the running code"
    return source


def attempt(changes: Iterator[Change]) -> Iterator[tuple[Change, list[LineEdit]]]:
    """A rule that meets a form which it cannot edit has no more to offer."""
    try:
        for change in changes:
            edits = change.line_edits()
            for edit in edits:
                edit.text.encode(change.source.encoding)
            if edits:
                yield change, edits
    except (Unfit, UnicodeEncodeError):
        return


def still_parses(source: Source, edits: list[LineEdit]) -> bool:
    lines = list(source.saved_lines)
    for first, last, text in reversed(edits):
        lines[first - 1 : last] = [text.lstrip("\ufeff")]
    try:
        ast.parse("".join(lines))
    except SyntaxError:
        return False
    return True


class Request:
    def __init__(self, request: Json) -> None:
        opened = [open_source(file) for file in request["files"]]
        self.refusals = [each if isinstance(each, str) else "" for each in opened]
        self.sources = {n: each for n, each in enumerate(opened) if isinstance(each, Source)}
        self.numbers = {source: number for number, source in self.sources.items()}
        self.wanted = request["wanted"]

    def answer(self, facts: Json) -> Json:
        edge = Edge.load(facts, self.sources)
        if self.wanted == "safe":
            return {"candidates": self._safe(edge), "stores": [], "before_survey": 0}
        candidates: dict[object, Json] = {}
        before_survey = 0
        for rule in [workarounds] if self.wanted == "workarounds" else all_rules(edge):
            if rule is FIRST_AFTER_SURVEY:
                before_survey = len(candidates)
            for change, edits in attempt(rule(edge)):
                candidates.setdefault((change.source, *edits), self._candidate(change, edits))
        stores = [
            {
                "file": self.numbers[store.source],
                "first_line": store.statement.lineno,
                "last_line": last_line(store.statement),
                "way": way,
            }
            for store, way in stores_to_survey(edge)
        ]
        return {
            "candidates": list(candidates.values()),
            "stores": stores,
            "before_survey": before_survey,
        }

    def _safe(self, edge: Edge) -> list[Json]:
        for rule in own_rules(edge):
            for change, edits in attempt(rule(edge)):
                if change.is_safe and still_parses(change.source, edits):
                    return [self._candidate(change, edits)]
        return []

    def _candidate(self, change: Change, edits: list[LineEdit]) -> Json:
        def edit_json(edit: LineEdit) -> Json:
            saved = base64.b64encode(edit.text.encode(change.source.encoding)).decode()
            return {
                "first_line": edit.first,
                "last_line": edit.last,
                "text": edit.text,
                "bytes": saved,
            }

        return {
            "file": self.numbers[change.source],
            "summary": change.summary,
            "caveat": change.caveat,
            "edits": list(map(edit_json, edits)),
        }


def answer(given: Json) -> Json:
    warnings.simplefilter("ignore")
    request = Request(given)
    return {"refusals": request.refusals, "edges": list(map(request.answer, given["edges"]))}
