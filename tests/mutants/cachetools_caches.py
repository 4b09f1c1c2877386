"""Bounded caches of arrays, with keys that hold arrays too."""

import cachetools
import numpy as np
from driver import payload, steps


class Image:
    def __init__(self) -> None:
        self.pixels = payload()
        self.cache = cachetools.LRUCache(1)

    @cachetools.cachedmethod(lambda self: self.cache)
    def mean(self) -> float:
        return float(self.pixels.mean())


@cachetools.cached(cachetools.LFUCache(1))
def features(image: Image) -> np.ndarray:
    return image.pixels * 2


def step() -> None:
    global now
    now += 10
    assert features(Image())[0] == 2
    for cache in caches:
        image = Image()
        cache[image] = payload()
        assert image in cache


now = 0
caches = [cachetools.FIFOCache(1), cachetools.TTLCache(100, 5, timer=lambda: now)]
for _ in steps():
    step()
