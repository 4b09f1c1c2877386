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
# How a process was started: by unpin, as a script or a rank of a followed one, or as its worker.
FIRST, CHILD, WORKER = "first", "child", "worker"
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
        self.count = 0  # of the steps at the present place
        self.folder = ""  # for this process's files, if unpin started the program
        self.after_first_step: Callable[[], None] | None = None
        self.remove_hooks: Callable[[], None] = lambda: None
        self.is_scouting = False
        self._kind_of_place = ""  # empty for a step that the user named
        self._meeting_folder = ""  # where a forked child may yet connect
        self._agents_folder = ""
        self._watch: Watch | None = None
        self._told = 0
        self._silent_steps = 0
        self._rests_until = 0.0
        self._lock = _thread.RLock()
        os.register_at_fork(after_in_child=self._start_afresh)

    def connect(self, folder: str, started_as: str) -> None:
        self._meeting_folder = ""
        self._agents_folder = self.folder = folder
        try:
            self.channel = Channel(folder)
        except OSError:
            self.stop()
        self.tell(f"hello {started_as} {os.getpid()}")

    def is_heard(self) -> bool:
        return self.channel is not None or bool(self._meeting_folder)

    def leads_children(self) -> bool:
        """Whether its steps are so surely the program's that a worker's do not count."""
        return self.count != 0 and not self._kind_of_place.endswith("loop")

    def move_to(self, kind: str, at: str, description: str) -> None:
        """The steps from now on are a series of their own."""
        with self._lock:
            self.end_watch(None)
            self.count = self._told = self._silent_steps = 0
            self._kind_of_place = kind
            place = "\t".join(" ".join(part.splitlines()) for part in (kind, description, at))
            if self._meeting_folder:
                self.connect(self._meeting_folder, WORKER)
            if self.channel is not None:
                self.tell(f"place {place}")
            elif self.folder:
                write_file(self.folder, "place", place)

    def mark(self) -> None:
        with self._lock:
            self.count += 1
            self.end_watch(self.folder)
            if self.count == 1 and self.after_first_step is not None:
                self.after_first_step()
            if self._meeting_folder:
                self.connect(self._meeting_folder, WORKER)
            if self.channel is not None:
                is_silent = self.count - self._told <= self._silent_steps
                if not is_silent and time.monotonic() >= self._rests_until:
                    self.tell(f"step {self.take_untold()}")
                    self._watch_if_asked()
                return
            signal_debugger(BEACON, self.count)
            self._watch_if_asked()

    def take_untold(self) -> int:
        steps, self._told = self.count - self._told, self.count
        return steps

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
                    if order != "cut":
                        self._obey(order, details)
                        return
                    message = "cut " + _cut(details)
            except OSError:
                self.stop()

    def _obey(self, order: str, details: str) -> None:
        self.is_finished = order == "finish"
        self._silent_steps = int(details) if order == "skip" else 0
        if order == "rest":
            self._rests_until = time.monotonic() + float(details)
        elif order == "folder":
            self.folder = os.path.join(self.folder, details)
        elif order == "stop":
            self.stop()

    def begin_step(self) -> None:
        if self.is_finished:
            raise SystemExit(0)

    def stop(self) -> None:
        """The program runs on as it would without unpin."""
        self._leave()
        self.is_scouting = False
        self.remove_hooks()

    def _leave(self) -> None:
        if self.channel is not None:
            self.channel.close()
        self.channel = None
        self.is_finished = False
        self.folder = self._meeting_folder = ""
        self.end_watch(None)

    def _start_afresh(self) -> None:
        self._lock = _thread.RLock()
        if not self.is_heard() or self.leads_children():
            self.stop()
            return
        # Most forks never make a step, so a child connects only at its first.
        self._leave()
        self._meeting_folder = self._agents_folder
        self.count = self._told = self._silent_steps = 0


def write_file(folder: str, name: str, text: str, mode: str = "wb") -> None:
    try:
        with open(os.path.join(folder, name), mode) as file:
            file.write(text.encode(errors="surrogateescape"))
    except OSError:
        pass  # unpin has gone, and its folder with it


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
    if MARKER.is_scouting:
        MARKER.is_scouting = False
        MARKER.remove_hooks()
        if MARKER.count != 0:
            MARKER.move_to("named", "", "each call of unpin.step()")
    if MARKER.is_explicit:
        MARKER.begin_step()
        MARKER.mark()
