"""A normalisation layer updates a registered buffer in place from statistics that have a
graph. Training never goes backward through the variance, so each batch stays saved
behind the buffer's grad_fn. The fix updates the buffer from a detached batch.
"""

import torch
from _case import DEVICE, FIXED, run, watch


class Centre(torch.nn.Module):
    def __init__(self, width):
        super().__init__()
        self.shift = torch.nn.Parameter(torch.zeros(width))
        self.register_buffer("moving_variance", torch.ones(width))

    def forward(self, batch):
        shifted = watch(batch + self.shift)
        variance = (shifted.detach() if FIXED else shifted).var(dim=0)
        self.moving_variance.mul_(0.9).add_(variance, alpha=0.1)  # CULPRIT
        return shifted - shifted.mean(dim=0)


NET = torch.nn.Sequential(Centre(64), torch.nn.Linear(64, 1)).to(DEVICE)
OPTIMIZER = torch.optim.SGD(NET.parameters(), lr=0.01)


def step():
    NET(torch.randn(24576, 64, device=DEVICE)).square().mean().backward()
    OPTIMIZER.step()
    OPTIMIZER.zero_grad()


if __name__ == "__main__":
    run(step)
