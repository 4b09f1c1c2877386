"""Puts PyTorch's allocator through its states, and says what PyTorch itself makes of each."""

from __future__ import annotations

import gc
import os
from collections.abc import Iterator
from typing import Any

os.environ["TORCH_CUBLAS_WORKSPACE_CACHE"] = "1"  # newer releases keep none unless asked

import torch

MIB = 1 << 20
KEPT: dict[str, Any] = {}


def block(mib: float, device: int = 0) -> Any:
    return torch.empty(int(mib * MIB), dtype=torch.uint8, device=device)


def drop_in_a_cycle(tensor: object) -> None:
    cycle: list[object] = [tensor]
    cycle.append(cycle)


def grows_by(action: Any) -> int:
    before: int = torch.cuda.memory_allocated(0)
    action()
    after: int = torch.cuda.memory_allocated(0)
    return after - before


def fill() -> dict[str, int]:
    """Returns the sizes that the breakdown's lines should have."""
    side = torch.cuda.Stream()
    graph = KEPT["graph"] = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        KEPT["captured"] = block(12)
        block(30)
    KEPT["alternate"] = [block(3) for _ in range(12)][::2]
    KEPT["small"] = [block(0.001) for _ in range(100)]
    KEPT["elsewhere"] = block(5, torch.cuda.device_count() - 1)
    drop_in_a_cycle(block(40))
    lines = {
        "torch/leaked": 40 * MIB,
        "torch/no_tensor/cuBLAS workspaces": grows_by(torch.cuda.current_blas_handle),
        "torch/no_tensor/unnamed": grows_by(lambda: torch.cuda.caching_allocator_alloc(14 * MIB)),
        "torch/no_tensor/waiting on CUDA IPC counters": grows_by(
            lambda: block(16).untyped_storage()._share_cuda_()
        ),
        f"torch/cached/stream {side.cuda_stream:#x}": 50 * MIB,
        "torch/no_tensor/freed, waiting for other streams": 60 * MIB,
    }
    with torch.cuda.stream(side):
        block(50)
    block(60).record_stream(side)
    return lines


def expand() -> None:
    torch.cuda.memory._set_allocator_settings("expandable_segments:True")
    with torch.cuda.stream(torch.cuda.Stream()):
        KEPT["expanded"] = [block(70) for _ in range(5)][::2]
        drop_in_a_cycle(block(90))
        KEPT["last"] = block(0.5)


def states() -> Iterator[dict[str, Any]]:
    """`foresees` names the field of unpin's report that says how much smaller the next is."""
    yield {"name": "filled", "lines": fill(), "foresees": "empty_cache_frees_bytes"}
    torch.cuda.empty_cache()
    yield {"name": "emptied"}
    expand()
    yield {"name": "expanded", "foresees": "empty_cache_frees_bytes_after_collection"}
    gc.collect()
    torch.cuda.empty_cache()
    yield {"name": "collected"}
    del KEPT["graph"]
    yield {"name": "graph dropped", "foresees": "empty_cache_frees_bytes"}
    torch.cuda.empty_cache()
    yield {"name": "pool released"}


STATES = states()


def pool_of(device: int) -> dict[str, int]:
    segments = [each for each in torch.cuda.memory_snapshot() if each["device"] == device]
    free = [b["size"] for each in segments for b in each["blocks"] if b["state"] == "inactive"]
    private = [each for each in segments if tuple(each["segment_pool_id"]) != (0, 0)]
    return {
        "allocated_bytes": torch.cuda.memory_allocated(device),
        "reserved_bytes": torch.cuda.memory_reserved(device),
        "cached_bytes": sum(free),
        "largest_free_bytes": max(free, default=0),
        "segments": len(segments),
        "expandable_segments": sum(each["is_expandable"] for each in segments),
        "private_bytes": sum(each["total_size"] for each in private),
    }


def next_state() -> dict[str, Any] | None:
    state = next(STATES, None)
    if state is not None:
        used = [d for d in range(torch.cuda.device_count()) if torch.cuda.memory_reserved(d)]
        state["pools"] = {f"cuda:{device}": pool_of(device) for device in used}
    return state
