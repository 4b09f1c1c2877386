"""Trains the same small model again and again, on several threads, with the collector on.

Nothing here leaks. It prints READY, the digest of a run that nobody disturbed, and a worker's id.
For each line on standard input it finishes the run under way, then prints how many runs have given
each digest.
"""

import collections
import ctypes
import gc
import hashlib
import json
import os
import queue
import sys
import threading

import torch

ctypes.CDLL(None).prctl(0x59616D61, os.getppid(), 0, 0, 0)  # lets our siblings attach under Yama
torch.set_num_threads(2)
STEPS = 12


class Record:
    """A cycle that holds no buffer, so that the collector has work to do."""

    def __init__(self, parent):
        self.parent, self.children = parent, []


def load(batches):
    generator = torch.Generator().manual_seed(1)
    for _ in range(STEPS):
        batches.put(torch.randn(64, 128, generator=generator))


def log(losses, totals):
    while (loss := losses.get()) is not None:
        root = Record(None)
        root.children += [Record(root) for _ in range(400)]
        totals.append(loss.item())


def train():
    torch.manual_seed(0)
    model = torch.nn.Sequential(
        torch.nn.Linear(128, 256),
        torch.nn.LayerNorm(256),
        torch.nn.GELU(),
        torch.nn.Dropout(0.1),
        torch.nn.Linear(256, 128),
    )
    momenta = [torch.zeros_like(weight) for weight in model.parameters()]
    batches, losses, totals = queue.Queue(2), queue.Queue(2), []
    helpers = [
        threading.Thread(target=load, args=(batches,)),
        threading.Thread(target=log, args=(losses, totals)),
    ]
    for helper in helpers:
        helper.start()
    for _ in range(STEPS):
        batch = batches.get()
        loss = torch.nn.functional.mse_loss(model(batch), batch)
        loss.backward()
        losses.put(loss.detach())
        with torch.no_grad():
            for weight, momentum in zip(model.parameters(), momenta, strict=True):
                weight -= 0.05 * momentum.mul_(0.9).add_(weight.grad)
        model.zero_grad()
    losses.put(None)
    for helper in helpers:
        helper.join()
    digest = hashlib.sha256(repr(totals).encode())
    for weight in model.parameters():
        digest.update(weight.detach().numpy().tobytes())
    return digest.hexdigest()


def listen(asked):
    for _ in sys.stdin:
        asked.set()
    os._exit(0)


def fork_idle_worker():
    """It shares the heap as a DataLoader's worker does, and ends with its parent."""
    gc.freeze()  # or else the collector would write to every object
    reading, writing = os.pipe()
    if (pid := os.fork()) == 0:
        os.close(writing)
        os.read(reading, 1)
        os._exit(0)
    return pid


def main():
    digests, asked = collections.Counter(), threading.Event()
    threading.Thread(target=listen, args=(asked,), daemon=True).start()
    print("READY", train(), fork_idle_worker(), flush=True)
    while True:
        digests[train()] += 1
        if asked.is_set():
            asked.clear()
            print(json.dumps(digests), flush=True)


main()
