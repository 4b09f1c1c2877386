"""Handlers that hold data listen once, or until they are removed."""

import gc

from driver import payload, steps
from pyee import EventEmitter


class Viewer:
    def __init__(self) -> None:
        self.canvas = payload()

    def show(self, value: int) -> None:
        self.canvas[0] = value


def emit() -> None:
    viewer = Viewer()
    events.on("frame", viewer.show)
    events.once("frame", Viewer().show)
    events.emit("frame", 3)
    events.remove_listener("frame", viewer.show)
    assert viewer.canvas[0] == 3


def step() -> None:
    emit()
    gc.collect()


events = EventEmitter()
events.on("frame", lambda value: None)
for _ in steps(collector=True):
    step()
