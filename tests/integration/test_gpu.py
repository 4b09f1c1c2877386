"""`unpin gpu` on PyTorch's real allocator, which runs here on a simulated driver."""

import mmap

from simulated_gpu import CAPACITY, CONTEXT, assert_adds_up, checks, gaps_in, lines_of, rig_in
from support import MIB, PYTHONS, ROOT, TORCHES, Script, report, unpin


def test_the_pool_is_what_pytorch_says_it_is(torch_python, tmp_path):
    assert "exact in 6 states" in checks.allocator(rig_in(tmp_path, torch_python))


def test_the_lines_add_up_survive_a_file_and_never_trust_a_broken_allocator(tmp_path):
    rig = rig_in(tmp_path, TORCHES["old"])
    file = tmp_path / "gpu.unpin"
    with rig.serve("torch_states") as child:
        reserved = child.ask("next_state()")["pools"]["cuda:0"]["reserved_bytes"]
        ctypes = "__import__('ctypes')"
        assert child.ask(f"{ctypes}.CDLL(os.environ['KNOWN_LIBRARY']).known_allocate()") == 0
        rig.report(child, "snapshot", "--output", file)

        # The counter of reserved bytes, in the first device's part of the allocator.
        child.ask(f"exec({BREAK_A_COUNTER!r}, globals())")
        broken = rig.report(child)
    assert "do not add up" in gaps_in(broken)["allocator"]
    assert broken["devices"][0]["pool"] is None
    assert (lines_of(broken)["pool"], lines_of(broken)["pool/leaked"]) == (reserved, 40 * MIB)

    saved = report("gpu", file)
    assert saved["unknown"] == []
    assert [each["device"] for each in saved["devices"]] == ["cuda:0", "cuda:1", "cpu"]
    for device in saved["devices"] + broken["devices"]:
        assert_adds_up(device["lines"])
    lines = lines_of(saved)
    assert (lines["total"], lines["remainder"]) == (CONTEXT + reserved + 96 * MIB, CONTEXT)
    assert (lines["torch"], lines["libraries/libknown.so"]) == (reserved, 96 * MIB)
    assert saved["devices"][0]["board"]["total_bytes"] == CAPACITY
    text = unpin("gpu", file).stdout
    assert "32.0 MiB    │ │ ├ cuBLAS workspaces" in text
    assert "empty_cache() would return 110.0 MiB" in text
    assert "gc.collect() would free 40.0 MiB" in text


BREAK_A_COUNTER = """
import ctypes
c10 = ctypes.CDLL(os.path.dirname(torch.__file__) + "/lib/libc10_cuda.so")
start = ctypes.c_uint64.in_dll(c10, "_ZN3c104cuda20CUDACachingAllocator9allocatorE").value
words = (ctypes.c_uint64 * 4096).from_address(start)
vector = next(a for a, b, c in zip(words, words[1:], words[2:]) if a >> 20 and a + 16 == b == c)
counter = ctypes.c_uint64.from_address(ctypes.c_uint64.from_address(vector).value + 520)
assert counter.value == torch.cuda.memory_reserved(0)
counter.value += 512
"""


def test_another_back_end_is_named_and_its_pool_comes_from_the_ledger(tmp_path):
    rig = rig_in(tmp_path, TORCHES["old"])
    with rig.serve("torch", PYTORCH_CUDA_ALLOC_CONF="backend:cudaMallocAsync") as child:
        child.ask("globals().update(KEPT=empty(1 << 20, device='cuda'))")
        found = rig.report(child)
    assert "CudaMallocAsyncAllocator" in gaps_in(found)["allocator"]
    assert (lines_of(found)["pool"], lines_of(found)["pool/in_use"]) == (4 * MIB, 4 * MIB)


def test_captures_during_training_add_up_and_it_goes_on(tmp_path, monkeypatch):
    monkeypatch.setattr(checks, "CAPTURES", 3)
    assert "3 captures add up" in checks.attach(rig_in(tmp_path, TORCHES["new"]))


MARKED = """
    import torch
    def on(device, tensor):
        ctypes.memmove(tensor.untyped_storage()._cdata + 40, bytes([1, device]), 2)
        return tensor
    WEIGHT = torch.ones((), requires_grad=True)
    OUTPUTS = [on(1, torch.ones(1 << 18) + WEIGHT) for _ in range(6)]
    cycle = [on(1, torch.ones(1 << 19)), on(10, torch.ones(1 << 18))]
    cycle.append(cycle)
    del cycle
"""


def test_with_no_source_but_the_heap_the_rest_is_unknown_and_not_zero(tmp_path):
    """The wheel's allocator is found, and is empty."""
    with Script(tmp_path, MARKED, TORCHES["old"]) as script:
        found = script.report("gpu")
    assert [each["device"] for each in found["devices"]] == ["cuda:1", "cuda:10"]
    assert lines_of(found, "cuda:1") == {
        **dict.fromkeys(["total", "remainder", "driver", "libraries"]),
        "tensors": 8 * MIB,
        "tensors/leaked": 2 * MIB,
        "tensors/in_use": 6 * MIB,
    }
    assert set(gaps_in(found)) == {"NVML", "CUPTI"}
    first, second = found["devices"][0]["holders"]
    assert first["description"] == (
        "6 entries in `__main__.OUTPUTS`, 1.0 MiB each, all with a `grad_fn`"
    )
    assert (first["share"], second["kind"]) == (0.75, "cycle")


def test_a_file_from_before_says_that_it_has_no_sources():
    found = report("gpu", ROOT / "tests/data/version-1-tensors.unpin")
    assert lines_of(found, "cuda:1")["tensors/leaked"] == 4 * MIB
    assert all("Take a new snapshot" in why for why in gaps_in(found).values())
    assert len(found["unknown"]) == 3


def test_the_released_gpu_sections_still_open():
    found = report("gpu", ROOT / "tests/data/version-2-gpu.unpin")
    lines = lines_of(found)
    assert (lines["remainder"], lines["libraries/libnccl.so.2"]) == (300 * MIB, 8 * MIB)
    assert lines["torch/no_tensor/cuBLAS workspaces"] == 8 * MIB
    assert lines["torch/cached/stream 0x1000"] == 28 * MIB
    assert found["devices"][0]["pool"]["empty_cache_frees_bytes"] == 20 * MIB
    assert found["out_of_memory"]["type"] == "torch.OutOfMemoryError"


def test_a_process_without_a_gpu(leaking):
    done = unpin("gpu", "--pid", leaking.pid)
    assert "No tensor is on a GPU" in done.stdout
    assert "has not loaded NVIDIA's CUDA driver" in done.stdout


RESERVATIONS = f"""
    import mmap
    libc = ctypes.CDLL(None)
    CLOSED = mmap.mmap(-1, 16 << 40, flags=0x4002, prot=0)
    OPEN = mmap.mmap(-1, 400 << 30, flags=0x4002)
    # CUDA maps device and pinned memory shared. A read would bring a page in.
    DEVICE = mmap.mmap(-1, 1 << 20)
    START = ctypes.c_void_p(ctypes.addressof(ctypes.c_char.from_buffer(DEVICE)))
    def pages_read():
        pages = ctypes.create_string_buffer((1 << 20) // {mmap.PAGESIZE})
        assert libc.mincore(START, ctypes.c_size_t(1 << 20), pages) == 0
        return sum(page & 1 for page in pages.raw)

    # Only a word in the middle of the reservation holds this.
    def keep(kept):
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(kept))
        OPEN[200 << 30 : (200 << 30) + 8] = id(kept).to_bytes(8, "little")
    (lambda: keep(big(4)))()
"""


def test_reservations_hide_nothing_and_shared_mappings_are_not_read(tmp_path):
    with Script(tmp_path, RESERVATIONS, PYTHONS[0]) as script:
        found = script.report()
        assert script.ask("pages_read()") == 0
        assert script.ask("DEVICE[0] + pages_read()") > 0
    assert found["warnings"] == []
    (kept,) = (finding for finding in found["findings"] if finding["bytes"])
    assert (kept["bytes"] // MIB, kept["kind"]) == (4, "retained")
