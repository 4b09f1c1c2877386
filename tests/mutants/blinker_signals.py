"""Short-lived receivers and senders use a lasting signal."""

from blinker import Signal
from driver import payload, steps


class Job:
    def __init__(self) -> None:
        self.data = payload()

    def on_finished(self, sender: object) -> int:
        return self.data.size


def step() -> None:
    listener, sender = Job(), Job()
    finished.connect(listener.on_finished, sender)
    with finished.connected_to(Job().on_finished):
        assert len(finished.send(sender)) >= 2


finished = Signal()
for _ in steps():
    step()
