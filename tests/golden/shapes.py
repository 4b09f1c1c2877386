"""Programs behind the goldens, beside tests/leaks. The argument names one; `step` marks steps."""

import asyncio
import collections
import ctypes
import functools
import gc
import sys
import threading
import weakref

KEPT, BY_ID, LOSSES = [], {}, []
RECENT = collections.deque(maxlen=50)
LIVE = weakref.WeakSet()


def big(mib=2):
    return bytearray(mib << 20)


def step():
    pass


class Node:
    def __init__(self, parent=None):
        self.parent, self.children, self.data = parent, [], big()
        if parent is not None:
            parent.children.append(self)


class Request:
    def __init__(self, number):
        self.number, self.headers = number, {"path": f"/{number}" * 50}

    @functools.lru_cache(maxsize=64)  # noqa: B019
    def render(self):
        return big()


def growing_list(number):
    KEPT.append(big())


def growing_objects(number):
    for index in range(500):
        request = BY_ID[number, index] = Request(index)
        LIVE.add(request)


def growing_numbers(number):
    LOSSES.extend(number + index / 7 for index in range(20))


def growing_cycles(number):
    Node(Node())


def growing_count(number):
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(big()))


def growing_method_cache(number):
    Request(number).render()


def filling_deque(number):
    RECENT.append(big())


def levelled_cache(number):
    BY_ID[min(number, 2)] = big()


def sawtooth(number):
    KEPT.append(big())
    if number % 3 == 2:
        KEPT.clear()


def collected_cycles(number):
    Node(Node())
    if number % 3 == 2:
        gc.collect()


def generate():
    def attend():
        cache = []
        for _ in range(6):
            cache.append(big())
            step()

    attend()


def many_shapes():
    """Shapes that the corpus has no program for, all in one snapshot."""

    class Link:
        def __init__(self, previous):
            self.previous, self.data = previous, big()

    class Slotted:
        __slots__ = ("data", "owner")

    class Worker:
        def __init__(self):
            self.data = big(3)
            self.run = functools.partial(self.work, 1)

        def work(self, count):
            return count

    class Reader:
        def __init__(self):
            self.data = big(4)
            self.rows = self.read()

        def read(self):
            yield self.data

    class Settings:
        def __init__(self):
            self.__dict__ = table = {"data": big(5)}
            table["me"] = self

    async def wait(data):
        await asyncio.Event().wait()
        return data

    global NEWEST, WRAPPED, LOOP, ERROR, LOCAL
    NEWEST = None
    for _ in range(4):
        NEWEST = Link(NEWEST)
    WRAPPED = print
    for _ in range(4):
        WRAPPED = (lambda inner, data: lambda: inner(data))(WRAPPED, big())
    owner = Slotted()
    owner.data = Slotted()
    owner.data.owner, owner.data.data = owner, big(6)
    Worker(), Reader(), Settings()
    try:
        raise ValueError(len(big()))
    except ValueError as error:
        ERROR = error
    LOCAL = threading.local()
    LOCAL.items = []
    for number in range(3):
        LOCAL.items.append(big())
        BY_ID[Request(number), "mode"] = big()
    LOOP = asyncio.new_event_loop()
    KEPT.extend(LOOP.create_task(wait(big())) for _ in range(3))
    LOOP.run_until_complete(asyncio.sleep(0))


if __name__ == "__main__":
    gc.disable()
    program = globals()[sys.argv[1]]
    if program.__code__.co_argcount == 0:
        program()
        step()
    else:
        for number in range(6):
            program(number)
            step()
