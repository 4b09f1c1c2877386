"""Shows which reference keeps tensors alive, and what to change.

The work is done by the `unpin` program, which reads this process from outside.
"""

from __future__ import annotations

from ._marker import step
from ._version import __version__ as __version__

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ._checks import LeakError, no_garbage_cycles, no_new_objects, no_new_tensors
    from ._engine import UnpinError, allow_attach
    from ._memory import MemoryReport, memory
    from ._page import Summary
    from ._release import release
    from ._report import Report, leaks
    from ._why import why
else:
    # `unpin run` imports this package before the program starts, when a standard module that it
    # loaded would hide one of the program's own.
    def __getattr__(name):
        if name in __all__:
            from . import _checks, _engine, _memory, _page, _release, _report, _why

            for module in (_checks, _engine, _memory, _page, _release, _report, _why):
                if hasattr(module, name):
                    return getattr(module, name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__():
        return __all__


def load_ipython_extension(shell: Any) -> None:
    """For `%load_ext unpin`."""
    from ._magics import load

    load(shell)


def unload_ipython_extension(shell: Any) -> None:
    from ._magics import unload

    unload(shell)


__all__ = [
    "LeakError",
    "MemoryReport",
    "Report",
    "Summary",
    "UnpinError",
    "allow_attach",
    "leaks",
    "memory",
    "no_garbage_cycles",
    "no_new_objects",
    "no_new_tensors",
    "release",
    "step",
    "why",
]
