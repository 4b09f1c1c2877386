"""Each step passes arrays through deferreds, timers, a cooperator and a logger."""

import numpy as np
from driver import payload, steps
from twisted.internet import defer, task
from twisted.logger import Logger, LogPublisher


class Recorder:
    def __init__(self) -> None:
        self.buffer = payload()

    def __call__(self, event: dict) -> None:
        self.buffer[0] += 1


def chunks(data: np.ndarray):
    for _ in np.split(data, 2):
        yield None


@defer.inlineCallbacks
def process(data: np.ndarray):
    yield task.deferLater(clock, 1)
    queue.put(data * 2)
    result = yield queue.get()
    return result.size


def step() -> None:
    sizes = []
    process(payload()).addCallback(sizes.append)
    clock.callLater(3600, print, payload()).cancel()
    cooperator.cooperate(chunks(payload()))
    waiting = queue.get().addCallback(np.add, payload())
    waiting.addErrback(lambda failure: None)
    waiting.cancel()
    recorder = Recorder()
    publisher.addObserver(recorder)
    log.info("started")
    publisher.removeObserver(recorder)
    clock.pump([1] * 5)
    assert sizes and recorder.buffer[0] == 2


clock, queue, publisher = task.Clock(), defer.DeferredQueue(), LogPublisher()
cooperator = task.Cooperator(scheduler=lambda work: clock.callLater(0.5, work))
log = Logger(observer=publisher)
for _ in steps():
    step()
