"""A server on the loopback interface is posted an array at each step, and queues it."""

import asyncio
import gc
from datetime import timedelta

from driver import payload, steps
from tornado import gen, httpclient, httpserver, locks, netutil, queues, web


class Upload(web.RequestHandler):
    async def post(self) -> None:
        await queue.put(self.request.body)
        self.write(str(len(await queue.get(timeout=timedelta(hours=1)))))


@gen.coroutine
def prepare():
    data = payload()
    yield gen.moment
    return data


async def upload(url: str) -> None:
    data = await gen.with_timeout(timedelta(hours=1), prepare())
    response = await httpclient.AsyncHTTPClient().fetch(url, method="POST", body=data.tobytes())
    assert int(response.body) == data.nbytes
    waiting = queue.get(timeout=timedelta(hours=1))
    await queue.put(payload())
    assert (await waiting).size
    async with lock:
        assert len(await gen.multi([prepare(), prepare()])) == 2


async def step(url: str) -> None:
    await upload(url)
    await asyncio.sleep(0.01)
    gc.collect()


async def main() -> None:
    sockets = netutil.bind_sockets(0, "127.0.0.1")
    httpserver.HTTPServer(web.Application([("/", Upload)])).add_sockets(sockets)
    for _ in steps(collector=True):
        await step(f"http://127.0.0.1:{sockets[0].getsockname()[1]}/")


queue, lock = queues.Queue(), locks.Lock()
asyncio.run(main())
