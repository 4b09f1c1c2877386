"""A home-made recomputation replays a block under a pack hook that puts every saved tensor in
a list and packs nothing. The replay's C++ nodes own the hook, the hook owns the list, and
the tensors in the list own those nodes. The fix lists detached aliases.
"""

import torch
from _case import DEVICE, FIXED, run, watch
from torch.autograd.graph import saved_tensors_hooks

PHASE = torch.zeros((), device=DEVICE, requires_grad=True)


def block(seed):
    noise = torch.rand(512, 1024, generator=torch.Generator().manual_seed(seed)).to(DEVICE)
    return (noise + PHASE).sin().cos()


def replay(function, *args):
    recomputed = []

    def collect(tensor):
        recomputed.append(watch(tensor.detach() if FIXED else tensor))  # CULPRIT

    with torch.enable_grad(), saved_tensors_hooks(collect, lambda nothing: None):  # CULPRIT
        function(*args)
    return [tensor.detach() for tensor in recomputed]


def rematerialised(function, *args):
    tickets = iter(range(100))
    with saved_tensors_hooks(lambda tensor: next(tickets), redeemer(function, args)):
        return function(*args)


def redeemer(function, args):
    values = []

    def redeem(ticket):
        if not values:
            values.extend(replay(function, *args))
        return values[ticket]

    return redeem


def step():
    rematerialised(block, 7).mean().backward()


if __name__ == "__main__":
    run(step)
