"""`%unpin` and `%%unpin`."""

from __future__ import annotations

import argparse
import ast
import contextlib
import inspect
import json
import os
import shlex
import tempfile
from collections.abc import Generator, Iterator
from typing import Any, NoReturn

from IPython.core.error import UsageError
from IPython.display import display

from . import _cells, _summaries
from ._cell_names import prompt
from ._checks import LeakError
from ._engine import UnpinError, run, save_snapshot, suppression_options
from ._holders import Moment, look
from ._page import Summary

_REPEATS_OF_A_CHECK = 3
_ABOUT = """\
%unpin shows what holds this kernel's tensors and arrays, and what changed since it last ran.
%%unpin runs the cell, and shows what the cell left behind.

unpin.why(x) shows all that holds x. unpin.release() frees what only IPython holds."""


class _CheckFailed(LeakError):
    def _render_traceback_(self) -> list[str]:
        """IPython shows this in place of unpin's own frames."""
        return [f"LeakError: {self}"]


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. `%unpin --help` lists the options.")


def _parser() -> _Parser:
    parser = _Parser(
        "%unpin",
        description=_ABOUT,
        add_help=False,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("-h", "--help", action="store_true", help="show this text")
    add("--min-bytes", default="1M", metavar="SIZE", help="fold away smaller holders (default 1M)")
    add("--all", action="store_true", help="list every holder")
    add("--check", action="store_true", help="raise LeakError at a leak; a cell runs 4 times")
    add("--repeat", type=int, metavar="N", help="run the cell N more times, and show what grows")
    add("--suppressions", type=os.path.expanduser, metavar="FILE", help="accept the leaks it lists")
    add("--save", type=os.path.expanduser, metavar="FILE", help="keep the snapshot, for the viewer")
    add("--awaited", action="store_true", help=argparse.SUPPRESS)
    return parser


def _parse(line: str) -> argparse.Namespace:
    parser = _parser()
    try:
        options = parser.parse_args(shlex.split(line, comments=True))
    except ValueError as error:
        parser.error(str(error))
    if options.repeat is not None and options.repeat < 2:
        parser.error("--repeat takes 2 or more, since a cache also grows once")
    return options


def _engine_options(options: argparse.Namespace) -> list[str]:
    return ["--min-bytes", options.min_bytes, *suppression_options(options.suppressions)]


@contextlib.contextmanager
def _briefly() -> Iterator[None]:
    """IPython prints a UsageError with no traceback, and keeps the user's last one."""
    try:
        yield
    except UnpinError as error:
        raise UsageError(str(error)) from None


def _fail_at_leak(summary: Summary) -> None:
    if summary.has_leak:
        leaks = [problem.name for problem in summary.problems if problem.verdict == "leak"]
        raise _CheckFailed(f"Memory leaks through {_summaries.listed(leaks)}.")


class _Cell:
    """The body of `%%unpin`, compiled as IPython would compile it."""

    def __init__(self, shell: Any, body: str, number: int, can_await: bool) -> None:
        __tracebackhide__ = True
        source = _cells.as_python(shell, body)
        file = shell.compile.cache(source, number, f"%%unpin\n{source}")
        tree = shell.transform_ast(shell.compile.ast_parse(source, file))
        parts = [(tree, "exec")]
        self.is_shown = False
        if tree.body and isinstance(last := tree.body[-1], ast.Expr):
            parts.append((ast.Expression(tree.body.pop().value), "eval"))
            rest = source.split("\n")[(last.end_lineno or 1) - 1].encode()[last.end_col_offset :]
            self.is_shown = not rest.lstrip().startswith(b";")
        with shell.compile.extra_flags(ast.PyCF_ALLOW_TOP_LEVEL_AWAIT if can_await else 0):
            self.codes = [shell.compile(part, file, mode) for part, mode in parts]
        self.namespaces = shell.user_global_ns, shell.user_ns

    def run(self) -> object:
        __tracebackhide__ = True
        for code in self.codes:
            value = eval(code, *self.namespaces)
        return value if self.is_shown else None

    async def run_awaiting(self) -> object:
        __tracebackhide__ = True
        for code in self.codes:
            value = eval(code, *self.namespaces)
            if code.co_flags & inspect.CO_COROUTINE:
                value = await value
        return value if self.is_shown else None


def _awaits(source: str) -> bool:
    try:
        code = compile(source, "", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
    except (SyntaxError, ValueError):
        return False
    return bool(code.co_flags & inspect.CO_COROUTINE)


class _Magics:
    def __init__(self, shell: Any) -> None:
        self._shell = shell
        self._last: tuple[Moment, str] | None = None
        self._waiting: list[tuple[Moment, argparse.Namespace]] = []

    def unpin(self, line: str, body: str | None = None) -> object:
        __tracebackhide__ = True
        options = _parse(line)
        if options.help:
            print(_parser().format_help(), end="")
            return None
        if body is None:
            return self._show_held(options)
        cell = _Cell(self._shell, body, self._number(), options.awaited)
        if options.awaited:
            return self._await_runs(cell, options)
        with contextlib.closing(self._runs(options)) as runs:
            for is_shown in runs:
                if is_shown:
                    return cell.run()
                cell.run()
        return None

    async def _await_runs(self, cell: _Cell, options: argparse.Namespace) -> object:
        __tracebackhide__ = True
        with contextlib.closing(self._runs(options)) as runs:
            for is_shown in runs:
                if is_shown:
                    return await cell.run_awaiting()
                await cell.run_awaiting()
        return None

    def _number(self) -> int:
        return max(len(_cells.sources(self._shell)) - 1, 0)

    def _show_held(self, options: argparse.Namespace) -> Summary | None:
        if options.repeat:
            raise UsageError("--repeat needs a cell to run. Start the cell with %%unpin.")
        with _briefly():
            now = look(_engine_options(options), options.save)
        earlier, since = self._last or (None, "")
        self._last = now, prompt(self._number())
        summary = _summaries.held_now(now, earlier, since, options.all)
        if not options.check:
            return summary
        display(summary)
        _fail_at_leak(summary)
        return None

    def _runs(self, options: argparse.Namespace) -> Generator[bool, None, None]:
        """Yields whenever the cell is to run. True is for a single run, whose value is shown."""
        if options.repeat or options.check:
            yield from self._repeats(options)
            return
        with _briefly():
            before = look(_engine_options(options))
        try:
            yield True
        finally:
            self._waiting.append((before, options))

    def _repeats(self, options: argparse.Namespace) -> Generator[bool, None, None]:
        runs = (options.repeat or _REPEATS_OF_A_CHECK) + 1
        with _briefly(), tempfile.TemporaryDirectory(prefix="unpin-") as folder:
            files = [os.path.join(folder, f"step-{number}.unpin") for number in range(runs)]
            files[-1] = os.path.abspath(options.save or files[-1])
            for file in files:
                yield False
                save_snapshot(file)
            report = json.loads(run("diff", *files, "--json", *_engine_options(options))[1])
        summary = _summaries.left_by_repeats(report, runs)
        display(summary)
        if options.check:
            _fail_at_leak(summary)

    def after_cell(self) -> None:
        """By now IPython has stored the cell's result or its error, which it leaves behind too."""
        _cells.keep_code()
        while self._waiting:
            before, options = self._waiting.pop()
            try:
                now = look(_engine_options(options), options.save)
            except UnpinError as error:
                self._shell.show_usage_error(error)
            else:
                display(_summaries.left_by_cell(now, before, options.all))

    def add_await(self, lines: list[str]) -> list[str]:
        """A magic is a plain call, so a cell with `await` must be made to await the magic."""
        magic = _cells.cell_magic_in("".join(lines))
        if (
            magic is None
            or magic[0] != "unpin"
            or "await" not in magic[2]
            and "async" not in magic[2]
        ):
            return lines
        if not self._shell.autoawait or not _awaits(_cells.as_python(self._shell, magic[2])):
            return lines
        return [
            f"await get_ipython().run_cell_magic{('unpin', f'--awaited {magic[1]}', magic[2])}\n"
        ]


_Magics.unpin.__doc__ = _parser().format_help()
_loaded: dict[int, _Magics] = {}


def load(shell: Any) -> None:
    unload(shell)
    magics = _loaded[id(shell)] = _Magics(shell)
    shell.register_magic_function(magics.unpin, "line_cell", "unpin")
    shell.events.register("post_execute", magics.after_cell)
    shell.input_transformers_post.append(magics.add_await)


def unload(shell: Any) -> None:
    if (magics := _loaded.pop(id(shell), None)) is None:
        return
    for kind in ("line", "cell"):
        shell.magics_manager.magics[kind].pop("unpin", None)
    shell.events.unregister("post_execute", magics.after_cell)
    shell.input_transformers_post.remove(magics.add_await)
