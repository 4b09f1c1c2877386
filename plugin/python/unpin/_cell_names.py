"""The running IPython shell, and what snapshots call its cells. The agent imports this."""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType
    from typing import Any


def running_shell() -> Any:
    """None outside IPython."""
    module = sys.modules.get("IPython.core.interactiveshell")
    return getattr(getattr(module, "InteractiveShell", None), "_instance", None)


def prompt(number: int) -> str:
    return f"In[{number}]"


def file_of(code: CodeType) -> str:
    """As core/capture/python/cell_names.cpp names it."""
    numbers = getattr(getattr(running_shell(), "compile", None), "_filename_map", {})
    return prompt(numbers[code.co_filename]) if code.co_filename in numbers else code.co_filename
