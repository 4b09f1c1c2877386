"""Short-lived views watch, follow and derive from a lasting source."""

import gc

import param
from driver import payload, steps


class Source(param.Parameterized):
    gain = param.Number(1)
    data = param.Array()


class View(param.Parameterized):
    gain = param.Number(1, allow_refs=True)
    data = param.Array()

    def refresh(self, *_: object) -> None:
        self.data[0] += 1


def use() -> None:
    view = View(data=payload())
    watcher = source.param.watch(view.refresh, "gain")
    with param.parameterized.batch_call_watchers(source):
        source.param.update(gain=source.gain + 1, data=payload())
    source.param.unwatch(watcher)
    assert view.data[0] == 2
    follower = View(data=payload(), gain=source.param.gain)
    follower.gain = 0
    scaled = gain * payload()
    assert scaled.rx.value[0] == source.gain


def step() -> None:
    use()
    gc.collect()


source = Source()
gain = source.param.gain.rx()
for _ in steps(collector=True):
    step()
