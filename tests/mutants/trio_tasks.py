"""Tasks of a lasting nursery pass arrays through channels, threads and cancel scopes."""

import numpy as np
import trio
from driver import payload, steps


async def produce(data: np.ndarray, task_status=trio.TASK_STATUS_IGNORED) -> None:
    task_status.started()
    async with limiter:
        await sender.send(await trio.to_thread.run_sync(np.negative, data))


async def wait(data: np.ndarray) -> None:
    await trio.sleep(3600)


async def fail(data: np.ndarray) -> None:
    await trio.lowlevel.checkpoint()
    raise ValueError(data.size)


async def step(nursery: trio.Nursery) -> None:
    await nursery.start(produce, payload())
    assert (await receiver.receive())[0] == -1
    nursery.start_soon(produce, payload())
    await trio.sleep(0.02)
    assert (await receiver.receive())[0] == -1
    with trio.move_on_after(0.005):
        await wait(payload())
    async with trio.open_nursery() as inner:
        inner.start_soon(wait, payload())
        await trio.sleep(0.002)
        inner.cancel_scope.cancel()
    try:
        async with trio.open_nursery() as inner:
            inner.start_soon(fail, payload())
    except* ValueError:
        pass
    await trio.sleep(0.002)


async def main() -> None:
    async with trio.open_nursery() as nursery:
        for _ in steps():
            await step(nursery)


sender, receiver = trio.open_memory_channel(0)
limiter = trio.CapacityLimiter(2)
trio.run(main)
