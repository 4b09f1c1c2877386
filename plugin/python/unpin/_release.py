"""`unpin.release()`."""

from __future__ import annotations

import gc
import re
import sys
from typing import Any

from ._cell_names import running_shell
from ._engine import UnpinError
from ._holders import look
from ._page import Summary
from ._report import print_in_script
from ._summaries import freed_since

_LAST_OUTPUTS = ("_", "__", "___")


def _forget_outputs(shell: Any) -> None:
    # IPython notes each variable that it sets. One that now has another value is the user's.
    for name in [name for name in shell.user_ns_hidden if re.fullmatch(r"_{1,3}|_\d+", name)]:
        value = shell.user_ns_hidden.pop(name)
        if name not in shell.user_ns or shell.user_ns[name] is not value:
            continue
        del shell.user_ns[name]
        if name in _LAST_OUTPUTS:
            shell.push({name: ""}, interactive=False)
    for name in _LAST_OUTPUTS:
        setattr(shell.displayhook, name, "")
    if shell.history_manager is not None:
        shell.history_manager.output_hist.clear()


def _forget_errors(shell: Any) -> None:
    shell.last_execution_result = None
    for formatter in (shell.InteractiveTB, shell.SyntaxTB):
        formatter.tb = None
        # The debugger stays on the last frame that it showed. IPython makes a new one when needed.
        formatter.pdb = None


def _let_go() -> None:
    if (shell := running_shell()) is not None:
        _forget_outputs(shell)
        _forget_errors(shell)
    for name in ("last_exc", "last_type", "last_value", "last_traceback"):
        vars(sys).pop(name, None)
    gc.collect()


def release(*, quiet: bool = False) -> Summary:
    """Drop what IPython keeps of earlier cells, collect garbage, and say what that freed.

    That is `Out`, `_`, `_3` and so on, and the last error's traceback, so `%debug` has nothing to
    show afterwards. No variable of yours is removed. A script prints the answer unless `quiet` is
    set.
    """
    try:
        try:
            before = look()
        finally:
            _let_go()
        summary = freed_since(look(), before)
    except UnpinError as error:
        summary = Summary("Released, but what that freed is not known.", {}, notes=[str(error)])
    print_in_script(summary.text, quiet)
    return summary
