"""Short-lived views observe and link to a lasting source."""

import gc

from driver import payload, steps
from traitlets import Any, HasTraits, Int, link


class View(HasTraits):
    gain = Int()
    data = Any()

    def refresh(self, change: object) -> None:
        self.data[0] += 1


def use() -> None:
    view = View(data=payload())
    source.observe(view.refresh, "gain")
    linked = link((source, "gain"), (View(data=payload()), "gain"))
    source.gain += 1
    source.unobserve(view.refresh, "gain")
    linked.unlink()
    assert view.data[0] == 2


def step() -> None:
    use()
    gc.collect()


source = View()
for _ in steps(collector=True):
    step()
