"""A saved-tensor hook wraps each tensor in a record, to count what autograd saves. tanh saves
its own output, so the node owns a record whose tensor owns the node. backward() would
break the cycle, but a scoring pass never calls it. The fix packs a detached alias.
"""

import collections

import torch
from _case import DEVICE, FIXED, run, watch

SAVED_BYTES = collections.Counter()
OFFSET = torch.zeros((), device=DEVICE, requires_grad=True)


class Packed:
    def __init__(self, tensor):
        SAVED_BYTES[tensor.dtype] += tensor.nbytes
        if FIXED:
            self.payload = tensor.detach()
        else:
            self.payload = tensor  # CULPRIT


def unpack(packed):
    return packed.payload


def step():
    with torch.autograd.graph.saved_tensors_hooks(Packed, unpack):
        activation = watch(torch.tanh(torch.randn(1024, 1024, device=DEVICE) + OFFSET))
        return activation.mean().item()


if __name__ == "__main__":
    run(step)
