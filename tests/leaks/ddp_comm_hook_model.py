"""Each trial wraps a new model in DistributedDataParallel and registers a communication hook
that closes over the wrapper. The wrapper owns the C++ reducer and the reducer owns the
hook, so the weight, its gradient and the bucket stay. The fix closes over a weak proxy.
"""

import gc
import os
import weakref

os.environ["GLOO_SOCKET_IFNAME"] = "lo"

import torch
import torch.distributed as dist
from _case import FIXED, run, watch
from torch.nn.parallel import DistributedDataParallel


def averaging_hook(wrapper):
    def average(state, bucket):
        group = wrapper.process_group  # CULPRIT
        flat = watch(bucket.buffer()).div_(group.size())
        dist.all_reduce(flat, group=group)
        done = torch.futures.Future()
        done.set_result(flat)
        return done

    return average


def trial():
    model = DistributedDataParallel(torch.nn.Linear(1024, 512, bias=False))
    hook = averaging_hook(weakref.proxy(model) if FIXED else model)  # CULPRIT
    model.register_comm_hook(None, hook)  # CULPRIT
    model(torch.randn(4, 1024)).sum().backward()
    watch(model.module.weight)
    watch(model.module.weight.grad)


def step():
    trial()
    gc.collect()


if __name__ == "__main__":
    dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
    run(step)
    dist.destroy_process_group()
