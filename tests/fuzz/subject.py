"""The process whose heap is damaged: some of every kind of object that unpin has a reader for."""

import asyncio
import atexit
import collections
import contextlib
import contextvars
import ctypes
import functools
import gc
import os
import sys
import threading
import weakref

ctypes.CDLL(None).prctl(0x59616D61, os.getppid(), 0, 0, 0)  # lets gcore attach under Yama
gc.disable()


def buffer():
    return bytearray(1 << 20)


class Slotted:
    __slots__ = ("data", "__weakref__")


class Session:
    def __init__(self):
        self.data, self.callback = buffer(), self.close

    @functools.lru_cache  # noqa: B019
    def close(self):
        return self.data


def suspended(batch):
    yield
    return batch


async def waiting(batch):
    await asyncio.Event().wait()


def failing(batch):
    try:
        raise ValueError(batch)
    except ValueError as error:
        kept = error
    return kept


def recursive(batch):
    def again():
        return again, batch


Pair = collections.namedtuple("Pair", "first second")
KEY, LOCAL, VARIABLE = Slotted(), threading.local(), contextvars.ContextVar("variable")
KEY.data = LOCAL.data = buffer()
VARIABLE.set(buffer())
HELD = [
    collections.deque([buffer()]),
    collections.OrderedDict(first=buffer()),
    collections.defaultdict(list, second=[memoryview(buffer())]),
    weakref.WeakKeyDictionary({KEY: buffer()}),
    weakref.WeakValueDictionary({1: KEY}),
    functools.partial(print, buffer()),
    Pair({Session()}, Session().close()),
    suspended(buffer()),
    waiting(buffer()),
    failing(buffer()),
]
atexit.register(id, buffer())
Session()
recursive(buffer())
ctypes.pythonapi.Py_IncRef(ctypes.py_object([buffer()]))
threading.Thread(
    target=lambda batch: threading.Event().wait(), args=[buffer()], daemon=True
).start()

with contextlib.suppress(ImportError):
    import numpy

    HELD += [numpy.ones(1 << 17)[:3], numpy.array([KEY, None])]
with contextlib.suppress(ImportError):
    import torch

    HELD += [torch.nn.Linear(512, 512)(torch.ones(512, 512)).tanh().sum(), torch.ones(1 << 18)[:1]]

print("READY", flush=True)
sys.stdin.read()
