"""Each step computes a graph under a new callback."""

import gc

import dask
import numpy as np
from dask.callbacks import Callback
from driver import payload, steps


def compute() -> None:
    results = []
    with Callback(posttask=lambda key, result, *_: results.append(result)):
        doubled = dask.delayed(np.add)(dask.delayed(payload)(), 1)
        assert doubled.compute(scheduler="sync")[0] == 2
    assert results


def step() -> None:
    compute()
    gc.collect()


for _ in steps(collector=True):
    step()
