"""A training loop with hooks, activation checkpoints and a scheduler."""

import torch
from driver import steps
from torch.utils.checkpoint import checkpoint
from torch.utils.weak import WeakIdKeyDictionary


def step() -> None:
    batch = torch.ones(2048, 256, requires_grad=True)
    outputs, gradients = [], []
    with (
        model.register_forward_hook(lambda _, __, output: outputs.append(output.detach())),
        model[0].register_full_backward_hook(lambda _, __, output: gradients.append(output)),
        optimizer.register_step_post_hook(lambda *_: gradients.clear()),
        torch.autograd.graph.save_on_cpu(),
    ):
        loss = model(batch).mean() + checkpoint(model[2], batch, use_reentrant=False).mean()
        loss.backward()
        optimizer.step()
    optimizer.zero_grad()
    notes[batch] = "seen"
    assert outputs and batch.grad is not None


model = torch.nn.Sequential(torch.nn.Linear(256, 256), torch.nn.Tanh(), torch.nn.Linear(256, 8))
optimizer = torch.optim.Adam(model.parameters())
notes = WeakIdKeyDictionary()
for _ in steps():
    step()
