"""Each step puts new arrays in bounded and layered mappings."""

import zict
from driver import payload, steps


def step(key: str) -> None:
    recent[key] = payload()
    for mapping in (spilling, cached):
        mapping[key] = payload()
        assert mapping[key].size
        del mapping[key]
    remembered[key] = payload()
    assert key in recent and key in remembered


recent = zict.LRU(1, {})
spilling = zict.Buffer({}, {}, 1 << 20, weight=lambda _, array: array.nbytes)
cached = zict.Cache({}, {})
remembered = zict.Cache(zict.Func(len, int, {}), zict.WeakValueMapping())
for number in steps():
    step(f"array{number}")
