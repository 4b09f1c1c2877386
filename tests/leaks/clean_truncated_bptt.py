"""A recurrent model trained in windows, with no leak. The hidden state is carried over
detached, the head is checkpointed, saved tensors pass through detaching hooks, and a
gradient hook keeps only a number.
"""

import torch
from _case import DEVICE, run, watch
from torch.utils.checkpoint import checkpoint

CELL = torch.nn.GRU(256, 64).to(DEVICE)
HEAD = torch.nn.Sequential(torch.nn.Linear(64, 256), torch.nn.Tanh()).to(DEVICE)
OPTIMIZER = torch.optim.SGD([*CELL.parameters(), *HEAD.parameters()], lr=0.01, momentum=0.9)
CARRIED = {"hidden": None}
GRADIENT_NORMS = []


def step():
    window = watch(torch.randn(8, 512, 256, device=DEVICE))
    with torch.autograd.graph.saved_tensors_hooks(torch.Tensor.detach, lambda saved: saved):
        states, hidden = CELL(window, CARRIED["hidden"])
    states.retain_grad()
    states.register_hook(lambda grad: GRADIENT_NORMS.append(grad.norm().item()))
    prediction = watch(checkpoint(HEAD, watch(states), use_reentrant=False))
    (prediction - window).square().mean().backward()
    OPTIMIZER.step()
    OPTIMIZER.zero_grad()
    CARRIED["hidden"] = hidden.detach()


if __name__ == "__main__":
    run(step)
