"""Fix: cancel the task of a dropped request."""

import asyncio

import torch
from _case import FIXED, run, watch

LOOP = asyncio.new_event_loop()
DRAINED = asyncio.Event()


async def stream():
    kv = watch(torch.ones(1024, 1024))  # CULPRIT
    await DRAINED.wait()  # CULPRIT
    return kv.sum()


async def serve():
    task = asyncio.create_task(stream())  # CULPRIT
    await asyncio.sleep(0)
    if FIXED:
        task.cancel()
        await asyncio.wait([task])


def step():
    LOOP.run_until_complete(serve())


if __name__ == "__main__":
    run(step)
