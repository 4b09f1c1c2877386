"""`--peak` and the lines of buffers, with PyTorch, JAX and TensorFlow."""

import pytest
from patches import changed_lines
from peaks import line_with, mebibytes, peak_of, savings, shares
from simulated_gpu import simulated
from support import JAX, MIB, TENSORFLOW, TORCHES, Script, report

MODEL = """
    import torch
    from torch import nn
    torch.set_num_threads(1)

    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            self.table = nn.Embedding(1 << 16, 64)
            self.widen = nn.Linear(64, 256)

        def forward(self, tokens):
            return self.widen(self.table(tokens)).tanh().sigmoid().tanh().sigmoid()[:, :1]

    model = Block()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    tokens = torch.randint(1 << 16, (1 << 14,))
"""


def reasons(peak):
    return [reason for fix in peak["fixes"] for reason in fix["reasons"]]


def assert_measured(fix):
    assert fix["measured_bytes"] == pytest.approx(fix["lowers_peak_bytes"], rel=0.1)


@pytest.mark.slow
def test_a_tight_loop_that_accumulates_has_only_its_breakdown(tmp_path, torch_python):
    source = """
    for _ in range(2):
        for _ in range(2):
            model(tokens).sum().backward()
        optimizer.step()
        optimizer.zero_grad()
    """
    peak = peak_of(tmp_path, MODEL + source, python=torch_python)
    assert peak["fixes"] == []
    roles = shares(peak["roles"])
    assert [roles[name] for name in ("parameters", "gradients", "optimizer state")] == [16] * 3
    assert roles["saved activations"] == 68
    assert shares(peak["modules"]) == {"Block": 116}


@pytest.mark.slow
def test_stale_gradients(tmp_path, torch_python):
    source = """
    def step():
        loss = model(tokens).sum() + torch.rand(1 << 24).sum()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

    for _ in range(3):
        step()
    """
    peak = peak_of(tmp_path, MODEL + source, python=torch_python, verb="fix")
    assert (reasons(peak), list(savings(peak).values())) == (["stale_gradients"], [16])
    assert peak["fixes"][0]["sites"][0]["line"] == line_with(tmp_path, "zero_grad")
    assert_measured(peak["fixes"][0])


@pytest.mark.slow
def test_no_grad_goes_around_the_call_that_is_never_differentiated(tmp_path):
    source = """
    def predict(batch):
        return model(batch).mean()

    for _ in range(2):
        predict(tokens[:1024]).backward()
        score = predict(tokens).item()
    """
    peak = peak_of(tmp_path, MODEL + source, python=TORCHES["new"], verb="fix")
    assert reasons(peak) == ["unused_graph"]
    edit = changed_lines(peak["fixes"][0]["change"]["diff"])
    assert edit == ["with torch.no_grad():", "score = predict(tokens).item()"]
    assert_measured(peak["fixes"][0])


ON_CUDA = """
    import torch
    def make(mib): return torch.empty(mib << 20, dtype=torch.uint8, device="cuda")
    def work(size):
        raw = make(1024)
        first = make(512)
        count = raw.numel()
        return count + make(size).numel() + first.numel()
"""


def test_the_real_cuda_allocator_on_the_simulated_driver(tmp_path, torch_python):
    source = """
    for _ in range(3):
        work(1024)
    print(torch.cuda.max_memory_allocated(), file=open("most", "w"))
    """
    peak = peak_of(tmp_path, ON_CUDA + source, python=torch_python, env=simulated(tmp_path))
    assert (peak["device"], peak["bytes"]) == ("cuda:0", int((tmp_path / "most").read_text()))
    assert savings(peak) == {"work() local raw": 1024}
    assert [other["device"] for other in peak["other_devices"]] == ["cpu"]
    assert peak["warnings"] == []


def test_what_would_have_made_room_on_cuda(tmp_path):
    source = ON_CUDA + "    work(2560)\n"
    options = {"python": TORCHES["new"], "env": simulated(tmp_path), "status": 2}
    peak = peak_of(tmp_path, source, "--on-oom", **options)
    assert (peak["device"], mebibytes(peak["requested_bytes"])) == ("cuda:0", 2560)
    (fix,) = peak["fixes"]
    assert (fix["frees_bytes"], fix["makes_room"]) == (1024 * MIB, True)
    assert peak["holders"][1]["allocated_at"]["line"] == line_with(tmp_path, "def make")


@pytest.mark.slow
def test_torchs_profiler_still_hears_of_device_blocks(tmp_path):
    source = """
    with torch.autograd.profiler.profile(profile_memory=True) as profile:
        work(64)
    assert max(event.device_memory_usage for event in profile.function_events) == 1024 << 20
    """
    peak = peak_of(tmp_path, ON_CUDA + source, python=TORCHES["new"], env=simulated(tmp_path))
    assert mebibytes(peak["bytes"]) == 1600


def lines_in(script):
    buffers = report("tensors", "--pid", script.pid, "--min-bytes", "1M")["buffers"]
    return {mebibytes(each["bytes"]): each.get("allocated_at", {}).get("line") for each in buffers}


def test_an_attached_process_has_torchs_recorded_history(tmp_path, torch_python):
    source = """
        import torch
        before = torch.empty(1 << 20, device="cuda")
        torch.cuda.memory._record_memory_history("state", stacks="python")
        after = torch.empty(2 << 20, device="cuda")
    """
    with Script(tmp_path, source, python=torch_python, env=simulated(tmp_path)) as script:
        assert lines_in(script) == {4: None, 8: script.line_of("after =")}


def test_an_attached_process_has_jaxs_tracebacks(tmp_path):
    source = """
        import jax
        def make():
            return jax.numpy.ones(1 << 20) + 1
        kept = make().block_until_ready()
    """
    with Script(tmp_path, source, python=JAX) as script:
        assert lines_in(script) == {4: script.line_of("numpy.ones")}


@pytest.mark.parametrize(
    ("python", "make"),
    [
        (JAX, "import jax\n    def ones(n): return jax.numpy.ones(n).block_until_ready()"),
        (TENSORFLOW, "import tensorflow as tf\n    def ones(n): return tf.ones(n)"),
    ],
    ids=["jax", "tensorflow"],
)
@pytest.mark.slow
def test_eager_arrays_of_the_other_libraries(tmp_path, python, make):
    source = f"""
    {make}
    def work():
        raw = ones(16 << 20)
        size = raw.shape
        return size + ones(24 << 20).shape
    for _ in range(3):
        work()
    """
    peak = peak_of(tmp_path, source, python=python, env={"TF_ENABLE_ONEDNN_OPTS": "0"})
    assert shares(peak["holders"])["work() local raw"] == 64
    assert savings(peak) == {"work() local raw": 64}
