"""Tensors and storages of real wheels, against what torch says of them."""

import pytest
from support import EACH_TORCH, MIB, TORCHES, Script, labels, leaks_in, owners_in

TENSORS = """
    import torch
    PLAIN = torch.ones(300, 7)
    HALF = torch.ones(2, 3, 4, 5, 6, 7, dtype=torch.bfloat16)
    SCALAR = torch.tensor(3)
    SHARED = torch.ones(5000, dtype=torch.uint8)
    SHARERS = [SHARED[:10], SHARED.view(50, 100), SHARED.detach()]
    ONLY_A_VIEW = torch.ones(64, 64, dtype=torch.float64)[0]
    STORAGE = torch.ones(111).untyped_storage()
    LAYER = torch.nn.Linear(13, 17, bias=False)
    LAYER(torch.ones(13)).sum().backward()
    ON_DEVICE = torch.ones(1 << 20)
    ctypes.memmove(ON_DEVICE.untyped_storage()._cdata + 40, b"\\1\\1", 2)  # it now says cuda:1
    META = torch.ones(1 << 30, device="meta")
    EMPTY = torch.ones(0)

    def leak_through_grad():
        weight = torch.ones(1 << 18, requires_grad=True)
        weight.grad = torch.ones(1 << 18)
        weight.grad.source = weight
    leak_through_grad()

    # The C++ tensor keeps its Python object, and so the attribute, when no Python name does.
    HOLDER = torch.ones(3, requires_grad=True)
    HOLDER.grad = torch.ones(3)
    HOLDER.grad.note = torch.ones(999)
"""


@pytest.fixture(scope="module", params=EACH_TORCH)
def script(request, tmp_path_factory):
    with Script(tmp_path_factory.mktemp("torch"), TENSORS, TORCHES[request.param]) as script:
        yield script


def test_buffers_have_their_bytes_device_shape_and_dtype(script):
    found = script.report("tensors")
    rows = {
        b["owner"].removeprefix("__main__."): (
            b["bytes"],
            b["device"],
            b.get("shape"),
            b.get("dtype"),
            b["tensors"],
        )
        for b in found["buffers"]
        if b["owner"].startswith("__main__.")
    }
    assert rows == {
        "PLAIN": (8400, "cpu", [300, 7], "float32", 1),
        "HALF": (10080, "cpu", [2, 3, 4, 5, 6, 7], "bfloat16", 1),
        "SCALAR": (8, "cpu", [], "int64", 1),
        "SHARED": (5000, "cpu", [5000], "uint8", 4),
        "ONLY_A_VIEW": (32768, "cpu", [64], "float64", 2),
        "STORAGE": (444, "cpu", None, None, 0),
        "LAYER.weight": (884, "cpu", [17, 13], "float32", 1),
        "LAYER.weight.grad": (884, "cpu", [17, 13], "float32", 1),
        "ON_DEVICE": (4 * MIB, "cuda:1", [1 << 20], "float32", 1),
        "HOLDER": (12, "cpu", [3], "float32", 1),
        "HOLDER.grad": (12, "cpu", [3], "float32", 1),
        "HOLDER.grad.note": (3996, "cpu", [999], "float32", 1),
    }
    assert found["devices"][0] == {"device": "cuda:1", "bytes": 4 * MIB, "buffers": 1}
    assert found["process"]["runtimes"] == ["torch " + script.ask("str(torch.__version__)")]
    assert found["warnings"] == []


def test_every_count_is_explained(script):
    findings = script.report("leaks", "--all")["findings"]
    assert [f for f in findings if f["other_holders"] == "native" and f["bytes"]] == []


def test_a_cycle_through_grad_is_uncollectable_as_the_collector_confirms(script):
    for _ in ("before", "after"):
        finding = script.report()["findings"][0]
        assert (finding["kind"], finding["bytes"]) == ("uncollectable", 2 * MIB)
        script.ask("gc.collect()")


def test_why_takes_a_data_pointer(script):
    answer = script.report("why", script.ask("PLAIN.data_ptr() + 40"))
    assert [holder["edge"] for holder in answer["holders"]] == [".PLAIN"]


@pytest.mark.slow
def test_composite_tensors_own_their_parts_and_fake_ones_nothing(torch_python, tmp_path):
    source = """
    import torch
    from torch._subclasses import FakeTensorMode
    class Logged(torch.Tensor): pass
    COO, CSR = torch.eye(100).to_sparse(), torch.eye(50).to_sparse_csr()
    NESTED = torch.nested.nested_tensor([torch.ones(30), torch.ones(70)])
    SUBCLASS = torch.ones(9).as_subclass(Logged)
    with FakeTensorMode():
        FAKE = torch.ones(1 << 30)
    """
    with Script(tmp_path, source, torch_python) as script:
        sizes = {owner: row["bytes"] for owner, row in owners_in(script).items()}
        assert script.report()["warnings"] == []
    assert sizes.items() >= {
        "COO._indices()": 1600, "COO._values()": 400, "CSR.crow_indices()": 408,
        "CSR.values()": 200, "NESTED": 400, "NESTED._nested_tensor_size()": 16, "SUBCLASS": 36,
    }.items()  # fmt: skip
    assert max(sizes.values()) < MIB


def test_a_back_ends_own_format_is_warned_of(tmp_path):
    with Script(
        tmp_path, "import torch; PACKED = torch.ones(9).to_mkldnn()", TORCHES["old"]
    ) as script:
        (warning,) = script.report()["warnings"]
    assert "not counted" in warning


def test_an_unknown_version_is_read_as_far_as_it_checks_and_warned_of(torch_python, tmp_path):
    source = """
    import torch
    LOSS = torch.ones(1 << 20, requires_grad=True).exp().sum()
    major, minor = torch.__version__.split(".")[:2]
    torch.version.__version__ = "3.7.0" if int(minor) < 10 else "1.0.0"  # the far end of the table
    """
    with Script(tmp_path, source, torch_python) as script:
        found = script.report()
    assert "outside the measured range" in found["warnings"][0]
    assert found["findings"][0]["bytes"] == pytest.approx(8 * MIB, abs=100)
    assert labels(found["findings"][0]) == ["__main__.LOSS"]
    assert leaks_in(found) == []


def test_borrowed_memory_counts_once_and_belongs_to_its_lender(torch_python, tmp_path):
    source = """
    import numpy, torch
    def leak(tensor):
        cycle = [tensor]
        cycle.append(cycle)
    ARRAY, RAW = numpy.ones(4 << 20, "uint8"), big(8)
    OWNED = torch.ones(16 << 20, dtype=torch.uint8)
    for _ in range(3):
        leak(torch.from_numpy(ARRAY))
        leak(torch.from_numpy(ARRAY[1000:]))
        leak(torch.frombuffer(RAW, dtype=torch.uint8))
        leak(torch.from_numpy(OWNED.numpy()))
        leak(torch.from_dlpack(OWNED))
        leak(OWNED.untyped_storage()[: 1 << 20])
    leak(torch.from_numpy(numpy.ones(2 << 20, "uint8")))
    leak(torch.ones(1 << 20, dtype=torch.uint8).share_memory_())
    """
    with Script(tmp_path, source, torch_python) as script:
        found = script.report()
        script.ask("gc.collect()")
        after = script.report()
    (cpu,) = found["devices"]
    assert cpu["bytes"] == pytest.approx(31 * MIB, abs=1000)  # NumPy has a few arrays of its own
    assert cpu["leaked_bytes"] == 3 * MIB
    assert found["warnings"] == []
    assert after["devices"][0]["leaked_bytes"] == 0
