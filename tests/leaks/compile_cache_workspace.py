"""A torch.compile backend runs the graph eagerly from a static input arena that it allocates
for each compilation. Dynamo keeps what it compiled with the code of forward, not with the
model, so each arena outlives its model. The fix resets Dynamo when a model is dropped.
"""

import gc
import itertools

import torch
from _case import DEVICE, FIXED, run, watch

DEPTHS = itertools.count(1)


class StaticRunner:
    def __init__(self, graph):
        self.graph = graph
        self.arena = watch(torch.zeros(1 << 20, device=DEVICE))

    def launch(self, x):
        staged = self.arena[: x.numel()].view_as(x).copy_(x)
        return self.graph(staged)


def static_backend(graph, example_inputs):
    return StaticRunner(graph.forward).launch


class Squash(torch.nn.Module):
    def __init__(self, depth):
        super().__init__()
        self.layers = ("tanh",) * depth

    def forward(self, x):
        for name in self.layers:
            x = getattr(x, name)()
        return x


def serve():
    model = torch.compile(Squash(next(DEPTHS)), backend=static_backend, dynamic=False)  # CULPRIT
    model(torch.randn(8, 8, device=DEVICE))  # CULPRIT


def step():
    serve()
    if FIXED:
        torch.compiler.reset()
    gc.collect()


if __name__ == "__main__":
    run(step)
