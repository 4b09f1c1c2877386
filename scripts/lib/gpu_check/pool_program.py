"""States of PyTorch's allocators in which the tensors do not show where the memory is."""

from __future__ import annotations

import os
from typing import Any

import torch
from torch_states import MIB, block

KEPT: dict[str, Any] = {}
LOSSES: list[Any] = []


def reserved_after_emptying() -> int:
    torch.cuda.empty_cache()
    reserved: int = torch.cuda.memory_reserved(0)
    return reserved


def fragment() -> int:
    """Each small result takes the start of a large block that was just freed."""
    for step in range(6):
        block(100 + 10 * step)
        LOSSES.append(block(2))  # the pin
        KEPT[f"filler {step}"] = block(98 + 10 * step)
    KEPT.clear()
    return reserved_after_emptying()


def view_without_owning() -> None:
    """As the CUDA graphs of torch.compile do with their outputs. Only 4 MiB of 24 is owned."""
    owner, disowned = block(4), block(4)
    over = torch._C._construct_storage_from_data_pointer
    KEPT["alias"] = over(owner.data_ptr(), owner.device, 4 * MIB)
    torch._C._free_And_Remove_DeleterFn(disowned.untyped_storage()._cdata)
    KEPT["stale"] = over(block(12).data_ptr(), owner.device, 12 * MIB)
    KEPT.update(owner=owner, disowned=disowned)


def pin() -> None:
    """Leaves 3 MiB in a block of 4, and a free block of 16."""
    KEPT["pinned"] = torch.empty(3 * MIB, dtype=torch.uint8, pin_memory=True)
    torch.empty(9 * MIB, dtype=torch.uint8, pin_memory=True)


def fall_asleep() -> int:
    from known_program import KNOWN

    names = (os.environ["KNOWN_LIBRARY"], "known_pool_allocate", "known_pool_free")
    KEPT["allocator"] = torch.cuda.memory.CUDAPluggableAllocator(*names)
    KEPT["pool"] = torch.cuda.MemPool(KEPT["allocator"].allocator())
    with torch.cuda.use_mem_pool(KEPT["pool"]):
        KEPT["weights"] = block(1000)
    return int(KNOWN.known_pool_sleep())


def lend() -> list[Any]:
    """Sends 30 MiB and frees it. Returns what a receiver needs, with bytes as lists."""
    KEPT["own"] = block(50)
    sent = block(30).untyped_storage()._share_cuda_()
    return [list(each) if isinstance(each, bytes) else each for each in sent]


def borrow(sent: list[Any]) -> None:
    torch.cuda.init()
    words = [bytes(each) if isinstance(each, list) else each for each in sent]
    KEPT["borrowed"] = torch.UntypedStorage._new_shared_cuda(*words)


def stray() -> None:
    """Leaves a context on the last GPU."""
    torch.cuda.set_device(torch.cuda.device_count() - 1)
    torch.cuda.synchronize()
    torch.cuda.set_device(0)


def profiles_kernels() -> bool:
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        block(1).fill_(1)
        torch.cuda.synchronize()
    return any(event.device_type == torch.autograd.DeviceType.CUDA for event in profile.events())
