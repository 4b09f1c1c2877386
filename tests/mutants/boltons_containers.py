"""Each step passes arrays through a bounded cache, a queue and indexed collections."""

from boltons.cacheutils import LRU
from boltons.dictutils import OrderedMultiDict
from boltons.queueutils import HeapPriorityQueue
from boltons.setutils import IndexedSet
from driver import payload, steps


class Job:
    def __init__(self) -> None:
        self.data = payload()


def step(number: int) -> None:
    recent[number] = payload()
    queue.add(Job(), number)
    assert queue.pop().data.size
    job = Job()
    running.add(job)
    running.remove(job)
    parts.add(number, payload())
    del parts[number]


recent, queue, running, parts = LRU(1), HeapPriorityQueue(), IndexedSet(), OrderedMultiDict()
for number in steps():
    step(number)
