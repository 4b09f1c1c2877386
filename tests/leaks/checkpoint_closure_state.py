"""A checkpointed function closes over a dict of intermediate values, and its result is put
into the same dict. The reentrant checkpoint's node keeps the function, so the result
keeps itself and its neighbours alive. The fix closes over the one value that is needed.
"""

import torch
from _case import DEVICE, FIXED, run, watch
from torch.utils.checkpoint import checkpoint

BIAS = torch.zeros((), device=DEVICE, requires_grad=True)


def forward(tokens):
    streams = {"mask": watch(torch.rand_like(tokens))}
    if FIXED:
        mask = streams["mask"]
        block = lambda x: x.sin() * mask
    else:
        block = lambda x: x.sin() * streams["mask"]  # CULPRIT
    streams["hidden"] = watch(checkpoint(block, tokens + BIAS, use_reentrant=True))  # CULPRIT
    return streams["hidden"].mean()


def step():
    forward(torch.randn(768, 1024, device=DEVICE)).backward()


if __name__ == "__main__":
    run(step)
