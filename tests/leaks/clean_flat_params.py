"""Fix: none."""

import functools

import torch
from _case import run, watch

FLAT = torch.zeros(4096, 1024)
SHARDS = dict(enumerate(FLAT.chunk(64)))
del FLAT


@functools.lru_cache(maxsize=2)
def mask(n):
    return torch.ones(n, n).tril()


def step():
    watch(torch.ones(1024, 1024)) * mask(1024)


if __name__ == "__main__":
    run(step)
