"""Tells whoever is watching that a step has ended, and waits until they have looked."""

from __future__ import annotations

import _socket
import _thread
import os
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from ._watch import Watch

# No priority is of this kind, so the call does nothing. LLDB breaks on it (plugin/lldb).
BEACON = 0x756E70
_MODULES_OF_WATCH = "collections dis keyword opcode operator reprlib struct threading types"


def signal_debugger(beacon: int, number: int) -> None:
    try:  # noqa: SIM105
        os.getpriority(beacon, number)
    except OSError:
        pass


class Channel:
    """The connection to `unpin run`. Each message is a line, and so is its answer."""

    def __init__(self, folder: str) -> None:
        self._socket = _socket.socket(_socket.AF_UNIX)
        self._unanswered = 0
        self._received = b""
        # A socket's path is limited to 108 bytes, and the folder's is not.
        descriptor = os.open(folder, os.O_PATH)
        try:
            self._socket.setblocking(True)
            self._socket.connect(f"/proc/self/fd/{descriptor}/socket")
        finally:
            os.close(descriptor)

    def ask(self, message: str) -> str:
        """Raises OSError when unpin has gone."""
        self._socket.sendall(message.encode(errors="replace") + b"\n", _socket.MSG_NOSIGNAL)
        self._unanswered += 1
        answer = b""
        # A signal handler may have raised while an earlier answer was awaited.
        while self._unanswered:
            while b"\n" not in self._received:
                more = self._socket.recv(4096)
                if not more:
                    raise BrokenPipeError
                self._received += more
            answer, self._received = self._received.split(b"\n", 1)
            self._unanswered -= 1
        return answer.decode()

    def close(self) -> None:
        self._socket.close()


class Marker:
    def __init__(self) -> None:
        self.channel: Channel | None = None
        self.is_explicit = True  # steps are calls of unpin.step(), not passes of --at
        self.is_finished = False
        self.count = 0
        self.folder = ""  # the agent's, if unpin started the program
        self.after_first_step: Callable[[], None] | None = None
        self._watch: Watch | None = None
        self._told = 0
        self._rests_until = 0.0
        self._lock = _thread.RLock()
        os.register_at_fork(after_in_child=self._leave)

    def mark(self) -> None:
        with self._lock:
            self.count += 1
            self.end_watch(self.folder)
            if self.count == 1 and self.after_first_step is not None:
                self.after_first_step()
            if self.channel is not None:
                if time.monotonic() >= self._rests_until:
                    steps, self._told = self.count - self._told, self.count
                    self.tell(f"step {steps}")
                    self._watch_if_asked()
                return
            signal_debugger(BEACON, self.count)
            self._watch_if_asked()

    def _watch_if_asked(self) -> None:
        if not self.folder:
            return
        try:
            path = os.path.join(self.folder, "watch")
            with open(path, "rb") as file:
                orders = os.fsdecode(file.read())
            os.unlink(path)
            if _is_any_shadowed(_MODULES_OF_WATCH):
                return
            from ._watch import Watch

            self._watch = Watch(self.folder, orders)
        except (AttributeError, ImportError, OSError, StopIteration):
            pass  # nobody asked, or it cannot be done; sites then come from the bytecode

    def end_watch(self, folder: str | None) -> None:
        watch, self._watch = self._watch, None
        try:
            if watch is not None:
                watch.end(folder)
        except OSError:
            pass  # unpin has gone, and its folder with it

    def tell(self, message: str) -> None:
        with self._lock:
            try:
                while self.channel is not None:
                    order, _, details = self.channel.ask(message).partition(" ")
                    if order == "rest":
                        self._rests_until = time.monotonic() + float(details)
                    if order != "cut":
                        self.is_finished = order == "finish"
                        return
                    message = "cut " + _cut(details)
            except OSError:
                self._leave()

    def begin_step(self) -> None:
        if self.is_finished:
            raise SystemExit(0)

    def _leave(self) -> None:
        if self.channel is not None:
            self.channel.close()
        self.channel = None
        self.is_finished = False
        self.folder = ""
        self._lock = _thread.RLock()
        self.end_watch(None)


def _is_any_shadowed(names: str) -> bool:
    """Whether one of these names means a module of the program, and not the standard library's."""
    for name in names.split():
        if name in sys.modules:
            spec = getattr(sys.modules[name], "__spec__", None)
        else:
            finder = sys.modules["_frozen_importlib_external"].PathFinder
            spec = finder.find_spec(name)
        standard = os.path.join(os.path.dirname(os.__file__), name)
        if spec is not None and spec.has_location and not spec.origin.startswith(standard):
            return True
    return False


def _cut(plan: str) -> str:
    import gc

    # A collection would free the dead cycles by itself, and prove nothing.
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        from ._cut import carry_out

        return carry_out(plan)
    finally:
        if was_enabled:
            gc.enable()


MARKER = Marker()


def step() -> None:
    """Mark the end of a step. It does nothing unless `unpin run` or LLDB is watching."""
    if MARKER.is_explicit:
        MARKER.begin_step()
        MARKER.mark()
