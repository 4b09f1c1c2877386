"""NumPy, DLPack and CuPy."""

import pytest
from support import EACH_TORCH, JAX, MIB, TORCHES, Script, labels, leaks_in, owners_in

ARRAYS = """
    import numpy
    OWNER = numpy.ones((300, 7), "float32")
    VIEWS = [OWNER[::-1], OWNER.T[2:], numpy.frombuffer(memoryview(OWNER), "uint8")]
    ROW = numpy.ones((1024, 1024))[3][::2]
    OVER_BYTES = numpy.frombuffer(big(2), "uint8")
    MAPPED = numpy.memmap(__file__ + ".data", "uint8", "w+", shape=1 << 24)
    OBJECTS = numpy.array([None, big(3)], object)
    RECORDS = numpy.zeros(2, [("flag", "u1"), ("payload", object)])
    RECORDS[1] = (1, big(4))
    IN_UNTRACKED = {"pair": (numpy.ones(5 << 17), 1)}
    gc.collect()
    def cycle():
        array = numpy.empty(2, object)
        array[0], array[1] = array, big(6)
    cycle()
"""


@pytest.fixture(scope="module", params=EACH_TORCH)
def script(request, tmp_path_factory):
    with Script(tmp_path_factory.mktemp("numpy"), ARRAYS, TORCHES[request.param]) as script:
        yield script


def test_memory_counts_once_on_its_owner(script):
    rows = owners_in(script)
    owner = rows["OWNER"]
    assert (owner["bytes"], owner["shape"], owner["dtype"]) == (8400, [300, 7], "float32")
    large = {row["bytes"] // MIB: name for name, row in rows.items() if row["bytes"] >= MIB}
    assert sorted(large) == [2, 3, 4, 5, 6, 8]
    assert (large[8], large[3], large[5]) == ("ROW", "OBJECTS[1]", "IN_UNTRACKED['pair'][0]")
    assert large[4].startswith("RECORDS[")
    assert script.report("what-if", "__main__.OWNER")["frees_bytes"] == 0
    assert script.report()["warnings"] == []


def test_a_small_view_is_told_to_copy(script):
    finding = next(f for f in script.report()["findings"] if f["bytes"] == 8 * MIB)
    assert "view.copy()" in finding["fixes"][0]["advice"]


def test_a_cycle_through_an_object_array_outlives_the_collector(script):
    script.ask("gc.collect()")
    (finding,) = leaks_in(script.report())
    assert (finding["kind"], finding["bytes"] // MIB) == ("uncollectable", 6)


def test_an_array_that_c_keeps_beside_its_data_pointer_is_no_leak(torch_python, tmp_path):
    source = """
    import numpy
    def keep(array):
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(array))
        return (ctypes.c_void_p * 4)(array.ctypes.data, id(array))
    RECORDS = [keep(numpy.ones(1 << 17)) for _ in range(3)]
    """
    with Script(tmp_path, source, torch_python) as script:
        findings = script.report()["findings"]
    assert sum(each["bytes"] for each in findings if each["kind"] == "retained") == 3 * MIB


def test_a_dlpack_capsule_holds_its_tensor_until_it_is_used(torch_python, tmp_path):
    source = """
    import numpy, torch
    OF_TENSOR, OF_ARRAY = torch.ones(1 << 18).__dlpack__(), numpy.ones(2 << 17).__dlpack__()
    USED = numpy.ones(3 << 17).__dlpack__()
    CONSUMER = torch.from_dlpack(USED)
    AS_ARRAY = numpy.from_dlpack(torch.ones(4 << 18))
    """
    with Script(tmp_path, source, torch_python) as script:
        found = script.report()
    assert {f["bytes"] // MIB: labels(f) for f in found["findings"]} == {
        1: ["__main__.OF_TENSOR"], 2: ["__main__.OF_ARRAY"],
        3: ["__main__.CONSUMER"], 4: ["__main__.AS_ARRAY"],
    }  # fmt: skip
    assert (found["devices"][0]["bytes"] // MIB, found["warnings"]) == (10, [])


def test_cupy_arrays_count_their_allocation_on_its_device(tmp_path):
    source = """
    import cupy
    from cupy.cuda import memory
    class Allocation(memory.BaseMemory):
        def __init__(self, address, size):
            self.ptr, self.size, self.device_id = address, size, 1
    def array(address):
        pointer = memory.MemoryPointer(Allocation(address, 4 << 20), 0)
        return cupy.ndarray((1024, 1024), "float32", pointer)
    WHOLE, ROW = array(1 << 40), array(2 << 40)[3]
    ALIAS = cupy.ndarray((8,), "float32", memory.MemoryPointer(
        memory.UnownedMemory((1 << 40) + 64, 32, WHOLE, device_id=1), 0))
    """
    with Script(tmp_path, source, JAX) as script:
        found, whole = script.report(), owners_in(script)["WHOLE"]
    assert found["devices"][0] == {
        "device": "cuda:1",
        "bytes": 8 * MIB,
        "buffers": 2,
        "leaked_bytes": 0,
    }
    assert (whole["shape"], whole["dtype"]) == ([1024, 1024], "float32")
    assert labels(found["findings"][0]) == ["__main__.ROW"]
    assert "view.copy()" in found["findings"][0]["fixes"][0]["advice"]
    assert found["warnings"] == []
