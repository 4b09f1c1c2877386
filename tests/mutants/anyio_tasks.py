"""Tasks of a lasting group pass arrays through streams and threads."""

import contextvars
import gc
import math

import anyio
import numpy as np
from anyio.abc import TaskGroup
from driver import payload, steps


async def produce(data: np.ndarray) -> np.ndarray:
    request.set(data)
    async with limiter:
        await sender.send(await anyio.to_thread.run_sync(np.negative, data))
    return data


async def wait(data: np.ndarray) -> None:
    request.set(data)
    await anyio.sleep(3600)


async def exchange(group: TaskGroup) -> None:
    group.start_soon(produce, payload())
    assert (await receiver.receive())[0] == -1
    group.start_soon(produce, payload())
    await anyio.sleep(0.02)
    assert (await receiver.receive())[0] == -1
    await outbox.send(payload())
    assert (await inbox.receive()).size
    async with anyio.create_task_group() as inner:
        inner.start_soon(wait, payload())
        await anyio.sleep(0.002)
        inner.cancel_scope.cancel()


async def step(group: TaskGroup) -> None:
    await exchange(group)
    await anyio.sleep(0.005)
    gc.collect()


async def main() -> None:
    async with anyio.create_task_group() as group:
        for _ in steps(collector=True):
            await step(group)


sender, receiver = anyio.create_memory_object_stream(0)
outbox, inbox = anyio.create_memory_object_stream(math.inf)
request = contextvars.ContextVar("request")
limiter = anyio.CapacityLimiter(2)
anyio.run(main)
