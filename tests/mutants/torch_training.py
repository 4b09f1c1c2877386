"""A training loop with temporary hooks, activation checkpoints and notes on its batches."""

import torch
from driver import steps
from torch.ao.quantization import MovingAverageMinMaxObserver
from torch.utils.checkpoint import checkpoint
from torch.utils.weak import WeakIdKeyDictionary


def step() -> None:
    batch = torch.ones(8192, 64, requires_grad=True)
    outputs = []
    with model[1].register_forward_hook(lambda _, __, output: outputs.append(output.detach())):
        loss = model(batch).mean()
    loss = loss + checkpoint(model, batch, use_reentrant=False).mean()
    observer(model(batch))
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    notes[batch] = "seen"
    assert len(outputs) == 1 and batch.grad is not None and batch in notes


model = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.Tanh(), torch.nn.Linear(64, 8))
optimizer = torch.optim.Adam(model.parameters())
observer, notes = MovingAverageMinMaxObserver(), WeakIdKeyDictionary()
for _ in steps():
    step()
