"""The whole loop runs inside one autocast region, and each step makes a new leaf that needs
a gradient. Autocast caches that leaf's cast in C++ until the region ends, and the cast's
graph owns the leaf. The fix turns the cache off.
"""

import torch
from _case import DEVICE, FIXED, run, watch

PROBE = torch.randn(2, 1024, device=DEVICE, requires_grad=True)


def step():
    candidate = watch(torch.randn(1024, 1024, device=DEVICE, requires_grad=True))
    response = torch.mm(PROBE, candidate)  # CULPRIT
    watch(response.grad_fn._saved_mat2)
    (sensitivity,) = torch.autograd.grad(response.float().sum(), candidate)
    return sensitivity.norm().item()


if __name__ == "__main__":
    with torch.autocast(DEVICE, dtype=torch.bfloat16, cache_enabled=not FIXED):  # CULPRIT
        run(step)
