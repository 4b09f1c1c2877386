"""Each step simulates parts that queue for a machine and pass through stores."""

import gc

import simpy
from driver import payload, steps


def supply():
    part = payload()
    with machine.request() as turn:
        yield turn
        yield env.timeout(1)
    yield shelf.put({"kind": "bolt", "scan": part})
    yield belt.put(payload())
    return part


def collect():
    part = yield shelf.get(lambda item: item["kind"] == "bolt")
    assert part["scan"].size
    with belt.get() as arrival:
        assert arrival in (yield arrival | env.timeout(5))
    assert (yield env.timeout(1, payload()) | shutdown)


def simulate() -> None:
    env.process(supply())
    done = env.process(collect())
    env.run(env.now + 10)
    assert done.ok


def step() -> None:
    simulate()
    gc.collect()


env = simpy.Environment()
machine, shelf, belt = simpy.Resource(env, 100), simpy.FilterStore(env), simpy.Store(env)
shutdown = env.event()
for _ in steps(collector=True):
    step()
