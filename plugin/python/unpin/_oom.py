"""`--on-oom`: tells unpin when a framework makes its out-of-memory error.

Each error's class gets an `__init__` that does so, which costs nothing until then. Some errors are
a plain RuntimeError or ValueError, whose classes cannot be changed. Those are seen as they are
raised, or before Python 3.12, if they end the program.
"""

from __future__ import annotations

import atexit
import sys
import time

from ._hooks import take_tool_id
from ._marker import MARKER

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# How the libraries beneath the frameworks word it.
_SIGNS = (
    "RESOURCE_EXHAUSTED",  # XLA
    "CUDA error: out of memory",  # the runtime and the driver, through PyTorch
    "CUDA driver error: out of memory",
    "cudaErrorMemoryAllocation",
    "CUDA_ERROR_OUT_OF_MEMORY",
    "_ALLOC_FAILED",  # cuBLAS, cuDNN, cuFFT, cuSOLVER and cuSPARSE
    "_DEVICE_ALLOCATION_FAILED",  # cuDNN 9
    "'out of memory'",  # NCCL, after "Cuda failure"
    "Failed to CUDA calloc",
    "[CUDA]: out of memory",  # Triton
)
_ALWAYS = ("",)
# Each class by the module that has it, with the words that show a lack of memory.
_ERRORS = {
    ("torch.cuda", "OutOfMemoryError"): _ALWAYS,
    ("torch._C", "AcceleratorError"): _SIGNS,
    ("torch._C", "_DistBackendError"): _SIGNS,
    ("cupy.cuda.memory", "OutOfMemoryError"): _ALWAYS,
    ("cupy_backends.cuda.api.runtime", "CUDARuntimeError"): _SIGNS,
    ("cupy_backends.cuda.api.driver", "CUDADriverError"): _SIGNS,
    ("jax.errors", "JaxRuntimeError"): ("out of memory", *_SIGNS),
    ("tensorflow.python.framework.errors_impl", "ResourceExhaustedError"): (
        "oom",
        "memory",
        "allocat",
    ),
}
_LONGEST_MESSAGE = 2000
_FRESH_SECONDS = 1.0
# Past the first few, snapshots take at most a fifth of the time.
_FREE_SNAPSHOTS = 20
_REST_PER_SNAPSHOT = 4
# An error is raised again in each frame that it leaves, and nothing may keep it or its frames.
# So it gets this attribute, which says whether unpin has been told of it.
_SEEN = "_unpin_told"


def _message_of(error: BaseException) -> str:
    """It runs no code of the program."""
    return next((each for each in error.args[:1] if type(each) is str), "")


def _is_plain_error(error: object) -> bool:
    if not isinstance(error, (RuntimeError, ValueError)):
        return False
    message = _message_of(error)
    if not any(sign in message for sign in _SIGNS):
        return False
    # gRPC has XLA's word too, for quotas and long messages.
    return "RESOURCE_EXHAUSTED" not in message or (
        message.startswith("RESOURCE_EXHAUSTED") and "alloc" in message.lower()
    )


def _only_repeats_its_cause(error: BaseException, message: str) -> bool:
    """A handler that words the error anew may have freed the evidence already."""
    cause = error.__cause__ or error.__context__
    if cause is None or _SEEN not in vars(cause):
        return False
    earlier = _message_of(cause)
    return earlier in message and (earlier != message or type(cause) is not type(error))


class Watcher:
    """It sits on sys.meta_path only to hear of imports, and finds no module."""

    def __init__(self) -> None:
        self._waiting = dict(_ERRORS)
        self._has_framework = False
        self._snapshots = 0
        self._rests_until = 0.0
        self._previewed_at = float("-inf")

    def find_spec(self, *_: object) -> None:
        # Each framework goes on to import more after it has made the class.
        for (module, name), words in list(self._waiting.items()):
            error = getattr(sys.modules.get(module), "__dict__", {}).get(name)
            if error is None or self._waiting.pop((module, name), None) is None:
                continue
            self._patch(error, words)
            if not self._has_framework:
                self._has_framework = True
                self._watch_plain_errors()
            if module == "torch.cuda" and sys.version_info < (3, 12):
                self._observe_allocator()

    def _patch(self, error: Any, words: tuple[str, ...]) -> None:
        original = error.__init__

        def __init__(instance: BaseException, *args: object, **options: object) -> None:
            original(instance, *args, **options)
            message = str(instance)
            if any(word.lower() in message.lower() for word in words):
                self._consider(instance, message)

        error.__init__ = __init__

    def _watch_plain_errors(self) -> None:
        # It runs before the agent's own handler, which was registered earlier.
        atexit.register(self._at_exit)
        api = vars(sys).get("monitoring")
        if api is None:
            return
        try:
            tool = take_tool_id()
        except StopIteration:
            return  # other tools have every id
        api.register_callback(tool, api.events.RAISE, self._on_raise)
        api.set_events(tool, api.events.RAISE)

    def _on_raise(self, _code: object, _offset: int, error: BaseException) -> None:
        if _is_plain_error(error) and _SEEN not in vars(error):
            self._consider(error, _message_of(error))

    def _at_exit(self) -> None:
        """The error that ended the program still has its frames."""
        error = getattr(sys, "last_value", None)
        if error is not None and not vars(error).get(_SEEN, not _is_plain_error(error)):
            self._tell(error, _message_of(error))

    def _consider(self, error: BaseException, message: str) -> None:
        vars(error)[_SEEN] = _only_repeats_its_cause(error, message)
        if not vars(error)[_SEEN] and (self._has_preview() or not self._is_resting()):
            self._tell(error, message)

    def _has_preview(self) -> bool:
        return time.monotonic() - self._previewed_at < _FRESH_SECONDS

    def _is_resting(self) -> bool:
        return time.monotonic() < self._rests_until

    def _tell(self, error: BaseException, message: str) -> None:
        vars(error)[_SEEN] = True
        kind = type(error)
        name = f"{kind.__module__}.{kind.__name__}".removeprefix("builtins.")
        moment = "previewed" if self._has_preview() else "now"
        self._previewed_at = float("-inf")
        self._send(f"oom {moment} {name} {' '.join(message.split())[:_LONGEST_MESSAGE]}")

    def _send(self, message: str) -> None:
        began = time.monotonic()
        MARKER.tell(message)
        self._snapshots += 1
        now = time.monotonic()
        if self._snapshots >= _FREE_SNAPSHOTS:
            self._rests_until = max(self._rests_until, now) + _REST_PER_SNAPSHOT * (now - began)

    def _observe_allocator(self) -> None:
        """Before 3.12, an error from C++ is made only at its first handler. By then a list that a
        comprehension was filling is gone. The allocator knows earlier, but cuDNN may yet recover.
        """

        def preview(*_: object) -> None:
            if not self._is_resting():
                self._send("oom preview")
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
