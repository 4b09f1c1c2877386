"""torch.compile would compile the hooks, which run inside its frames and are handed tensors."""

from __future__ import annotations

import sys


def hide_from_dynamo() -> bool:
    """Whether it is done. Dynamo is imported some calls before it compiles anything."""
    module = sys.modules.get("torch._dynamo.eval_frame")
    skip_code = None if module is None else vars(module).get("skip_code")
    if skip_code is None:
        return False
    for name, own in list(sys.modules.items()):
        if not name.startswith(f"{__package__}._"):
            continue
        for value in list(vars(own).values()):
            if getattr(value, "__module__", "") != name:
                continue
            for function in vars(value).values() if isinstance(value, type) else [value]:
                if hasattr(function, "__code__"):
                    skip_code(function.__code__)
    return True
