"""`--on-oom`: tells unpin when a framework makes its out-of-memory error.

Each error's class gets an `__init__` that does so, which costs nothing until then.
"""

from __future__ import annotations

import sys
import time

from ._marker import MARKER

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# Each class by the module that has it, with the words that show a lack of memory, if it has
# other causes too.
_ERRORS = {
    "torch.cuda": ("OutOfMemoryError", ()),
    "cupy.cuda.memory": ("OutOfMemoryError", ()),
    "jax.errors": ("JaxRuntimeError", ("out of memory", "resource_exhausted")),
    "tensorflow.python.framework.errors_impl": (
        "ResourceExhaustedError",
        ("oom", "memory", "allocat"),
    ),
}
_LONGEST_MESSAGE = 2000
_MOST_PREVIEWS = 10
_FRESH_SECONDS = 1.0


class Watcher:
    """It sits on sys.meta_path only to hear of imports, and finds no module."""

    def __init__(self) -> None:
        self._waiting = dict(_ERRORS)
        self._has_told = False
        self._previews = 0
        self._previewed_at = float("-inf")

    def find_spec(self, *_: object) -> None:
        # Each framework goes on to import more after it has made the class.
        for module, (name, words) in list(self._waiting.items()):
            error = getattr(sys.modules.get(module), "__dict__", {}).get(name)
            if error is not None and self._waiting.pop(module, None) is not None:
                self._patch(error, words)
                if module == "torch.cuda" and sys.version_info < (3, 12):
                    self._observe_allocator()

    def _patch(self, error: Any, words: tuple[str, ...]) -> None:
        original = error.__init__

        def __init__(instance: BaseException, *args: object, **options: object) -> None:
            original(instance, *args, **options)
            if not self._has_told:
                message = " ".join(str(instance).split())
                if not words or any(word in message.lower() for word in words):
                    self._tell(f"{error.__module__}.{error.__name__}", message)

        error.__init__ = __init__

    def _tell(self, name: str, message: str) -> None:
        self._has_told = True
        is_previewed = time.monotonic() - self._previewed_at < _FRESH_SECONDS
        moment = "previewed" if is_previewed else "now"
        MARKER.tell(f"oom {moment} {name} {message[:_LONGEST_MESSAGE]}")

    def _observe_allocator(self) -> None:
        """Before 3.12, an error from C++ is made only at its first handler. By then a list that a
        comprehension was filling is gone. The allocator knows earlier, but cuDNN may yet recover.
        """

        def preview(*_: object) -> None:
            if not self._has_told and self._previews < _MOST_PREVIEWS:
                self._previews += 1
                MARKER.tell("oom preview")
                self._previewed_at = time.monotonic()

        def attach() -> None:
            try:  # noqa: SIM105
                sys.modules["torch._C"]._cuda_attach_out_of_memory_observer(preview)
            except (AttributeError, RuntimeError):
                pass  # only the native allocator has observers

        when_cuda_starts = vars(sys.modules["torch.cuda"]).get("_lazy_call")
        if when_cuda_starts is not None:
            when_cuda_starts(attach)


def install() -> None:
    watcher: Any = Watcher()
    sys.meta_path.insert(0, watcher)
