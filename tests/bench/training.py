"""A small healthy training loop, so that Python's share of a step is large.

It prints the seconds that its steps took after the tenth, and its own and its parent's anonymous
memory at every twentieth. With `leak` in place of a number of steps, it keeps 1 MiB at each of six
steps, and prints the seconds of each.
"""

import json
import os
import sys
import time

import torch

torch.set_num_threads(1)
MODEL = torch.nn.TransformerEncoderLayer(32, 4, 64, batch_first=True)
OPTIMIZER = torch.optim.Adam(MODEL.parameters())


def step():
    OPTIMIZER.zero_grad()
    MODEL(torch.randn(4, 8, 32)).square().mean().backward()
    OPTIMIZER.step()


def resident(pid):
    with open(f"/proc/{pid}/status") as file:
        return next(int(line.split()[1]) << 10 for line in file if line.startswith("RssAnon"))


def main(steps):
    memory = [None] * steps
    for number in range(steps):
        if number == 10:
            start = time.perf_counter()
        step()
        if number % 20 == 19:
            memory[number] = resident(os.getpid()), resident(os.getppid())
    print(
        json.dumps({"seconds": time.perf_counter() - start, "memory": list(filter(None, memory))})
    )


def leaking_step(kept):
    start = time.perf_counter()
    step()
    kept.append(torch.ones(1 << 18))
    return time.perf_counter() - start


if sys.argv[1] == "leak":
    KEPT = []
    print(json.dumps([leaking_step(KEPT) for _ in range(6)]))
else:
    main(int(sys.argv[1]))
