"""The backward graph of real wheels, against what torch and the collector do."""

import pytest
from support import EACH_TORCH, MIB, TORCHES, Script, labels, leaks_in, owners_in

# Each makes a dead cycle around `weight()`, whose size tells the cycles apart.
CYCLES = """
    import torch
    from torch.multiprocessing.reductions import StorageWeakRef
    WATCHED, ONE = {}, torch.ones((), requires_grad=True)

    def watch(tensor):
        WATCHED[sys._getframe(1).f_code.co_name] = (
            tensor.untyped_storage().nbytes(), StorageWeakRef(tensor.untyped_storage()))
        return tensor
    def fresh(): return torch.ones(10_000 + len(WATCHED))

    class Keeps(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, count):
            ctx.kept = outputs = tuple(x + 1 for _ in range(count))
            return outputs

    def frozen():
        cycle = [watch(fresh())]; cycle.append(cycle)
    gc.collect(); frozen(); gc.freeze()

    def attribute():
        x = watch(fresh()); x.me = x
    def saved_by_a_graph_in_a_cycle():
        cycle = [(watch(fresh()) * ONE).sum()]; cycle.append(cycle)
    def only_output_on_ctx(): watch(Keeps.apply(fresh() * 1 + ONE, 1)[0])
    def two_outputs_on_ctx(): watch(Keeps.apply(fresh() * 1 + ONE, 2)[0])
    def hook_on_a_leaf():
        x = watch(fresh().requires_grad_()); x.register_hook(lambda grad: x)
    def hook_on_a_result():
        x = watch(fresh() + ONE); x.register_hook(lambda grad: x)
    def post_accumulate_hook():
        x = watch(fresh().requires_grad_()); x.register_post_accumulate_grad_hook(lambda _: x)
    def node_hook_on_its_tensor():
        x = watch(fresh() + ONE); x.grad_fn.register_hook(lambda *_: x)
    def node_hook_on_its_node():
        data, node = watch(fresh()), (ONE * 2).grad_fn
        node.register_prehook(lambda *_: (node, data))
    def ctx_hook_on_its_ctx():
        data, node = watch(fresh()), Keeps.apply(ONE, 1)[0].grad_fn
        node.register_hook(lambda *_: (node, data))
        del node.kept
    def view_on_its_base():
        x = watch(fresh()); x.part = x[:5]
    def result_on_its_leaf():
        x = watch(fresh().requires_grad_()); x.result = x * 2
    def packed_output():
        with torch.autograd.graph.saved_tensors_hooks(lambda x: x, lambda x: x):
            watch((fresh() + ONE).exp())

    for make in (attribute, saved_by_a_graph_in_a_cycle, only_output_on_ctx, two_outputs_on_ctx,
                 hook_on_a_leaf, hook_on_a_result, post_accumulate_hook, node_hook_on_its_tensor,
                 node_hook_on_its_node, ctx_hook_on_its_ctx, view_on_its_base, result_on_its_leaf,
                 packed_output):
        make()
    def alive(): return {name: size for name, (size, ref) in WATCHED.items() if not ref.expired()}
"""


def test_kind_is_what_the_collector_then_does(torch_python, tmp_path):
    with Script(tmp_path, CYCLES, torch_python) as script:
        kinds = {row["bytes"]: row["kind"] for row in script.report("tensors", "--all")["buffers"]}
        before = script.ask("alive()")
        script.ask("[gc.collect() for _ in range(3)]")
        after = script.ask("alive()")
    assert len(before) >= 12
    assert 0 < len(after) < len(before)
    assert {name: kinds[size] for name, size in before.items()} == {
        name: "uncollectable" if name in after else "cycle" for name in before
    }


OPERATORS = """
    import torch
    from torch import nn
    from torch.utils.checkpoint import checkpoint

    class Square(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x * x

    LAYERS = nn.ModuleList([nn.Conv1d(8, 8, 3, padding=1), nn.BatchNorm1d(8), nn.LSTM(32, 32),
                            nn.MultiheadAttention(32, 4)])
    def forward():
        convolution, norm, lstm, attention = LAYERS
        x = lstm(norm(convolution(torch.ones(4, 8, 32))))[0]
        x = attention(x, x, x)[0][torch.tensor([0, 2, 2])].clone()
        x[0].mul_(x[1].tanh())
        return Square.apply(torch.stack([x, x.sin()]).max(0).values).log_softmax(-1).sum()

    def saved_storages():
        seen = {}
        def pack(x):
            seen[x.untyped_storage().data_ptr()] = x.untyped_storage()
        with torch.autograd.graph.saved_tensors_hooks(pack, lambda x: x):
            forward()
        own = {x.untyped_storage().data_ptr() for x in LAYERS.state_dict().values()}
        return sum(storage.nbytes() for data, storage in seen.items() if data not in own)

    LOSS = forward()
    WEIGHT = torch.ones(1000, requires_grad=True)
    TOTAL = 0
    for size in range(101, 105):
        TOTAL = TOTAL + (WEIGHT[:size] + 1).relu().mean()
    PRODUCT = (torch.ones(1001) * torch.ones(1001, 1, requires_grad=True)[:1]).sum()
    CUSTOM = Square.apply(WEIGHT[:203] + 1).sum()
    with torch.autograd.graph.saved_tensors_hooks(lambda x: [x.detach()], lambda box: box[0]):
        PACKED = (WEIGHT[:205] + 1).exp().sum()
    CHECKPOINTED = checkpoint(torch.sin, WEIGHT[:207] + 1, use_reentrant=False).sum()
"""


@pytest.fixture(scope="module", params=EACH_TORCH)
def graphs(request, tmp_path_factory):
    with Script(tmp_path_factory.mktemp("graphs"), OPERATORS, TORCHES[request.param]) as script:
        yield script


def test_saved_bytes_are_those_that_torchs_hooks_see(graphs):
    freed = graphs.report("what-if", "__main__.LOSS")["frees_bytes"]
    assert freed == pytest.approx(graphs.ask("saved_storages()"), abs=16)  # the loss, and scalars


def test_paths_read_like_python(graphs):
    owners = {row["bytes"] // 4: owner for owner, row in owners_in(graphs).items()}
    assert owners[101] == (
        "TOTAL.grad_fn → AddBackward0 × 4 → MeanBackward0 → ReluBackward0._saved_result"
    )
    assert owners[203] == "CUSTOM.grad_fn → SumBackward0 → SquareBackward.saved_tensors"
    assert owners[205] == "PACKED.grad_fn → SumBackward0 → ExpBackward0._saved_result[0]"
    assert owners[207].startswith("CHECKPOINTED.grad_fn → SumBackward0 → SinBackward0")
    assert "PRODUCT.grad_fn → SumBackward0 → MulBackward0._saved_self" in owners_in(graphs)


def test_nothing_in_a_graph_is_inferred_or_unexplained(graphs):
    found = graphs.report("leaks", "--all")
    with_bytes = [
        f
        for f in found["findings"]
        if f["bytes"] > 100 and "dtype" in f["traces"][0]["path"][-1]["to"]
    ]
    hops = [hop for finding in with_bytes for trace in finding["traces"] for hop in trace["path"]]
    assert [hop for hop in hops if hop["inferred"]] == []
    assert {(f["kind"], f["other_holders"]) for f in with_bytes} == {("retained", "none")}
    assert (found["explained"]["bytes"], found["warnings"]) == (1, [])


def test_one_graph_is_held_and_a_running_total_is_a_suspect(graphs):
    findings = graphs.report("leaks", "--all")["findings"]
    verdicts = {tuple(labels(f)): f["verdict"] for f in findings if f["fixes"]}
    assert verdicts[("__main__.LOSS",)] == "held"
    assert verdicts[("__main__.TOTAL",)] == "suspect"


def test_leaked_objects_take_their_graphs_with_them(torch_python, tmp_path):
    source = """
    import torch
    WEIGHT, RECORDS, LOSSES = torch.ones((), requires_grad=True), [], []
    class Record:
        def __init__(self):
            self.batch = torch.ones(1 << 18)
            self.loss = (torch.ones(1 << 18) * WEIGHT).sum()
    for _ in range(4):
        RECORDS.append(Record())
        LOSSES.append((torch.ones(1 << 18) * WEIGHT).sum())
    """
    with Script(tmp_path, source, torch_python) as script:
        records, losses = script.report()["findings"]
    assert (labels(records), records["bytes"] // MIB) == (["__main__.RECORDS[*]"], 8)
    assert (labels(losses), losses["bytes"] // MIB) == (["__main__.LOSSES[*]"], 4)
    assert "x.detach()" in losses["fixes"][0]["advice"]


def test_what_only_cpp_holds_is_counted_and_no_leak(torch_python, tmp_path):
    source = f"""
    import torch
    torch.distributed.init_process_group(
        "gloo", init_method="file://{tmp_path}/store", rank=0, world_size=1)
    DDP = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1024, 1024, bias=False))
    FUTURE = torch.futures.Future()
    FUTURE.set_result(torch.ones(3 << 18))
    DDP(torch.ones(1024)).sum().backward()
    torch.autocast("cpu").__enter__()
    LAYER = torch.nn.Linear(1024, 1280, bias=False)
    LAYER(torch.ones(1024))
    """
    with Script(tmp_path, source, torch_python) as script:
        found, rows = script.report(), script.report("tensors")["buffers"]
    owners = lambda size: [row["owner"] for row in rows if row["bytes"] == size]  # noqa: E731
    assert any(owner.startswith("__main__.DDP.reducer holds") for owner in owners(4 * MIB))
    assert owners(3 * MIB)[0].startswith("__main__.FUTURE holds")
    assert len(owners(5 * MIB // 2)) == 1
    assert [finding for finding in leaks_in(found) if finding["bytes"] >= MIB] == []
    assert found["explained"]["bytes"] >= 0.999


def test_a_leaked_cpp_count_is_reported(torch_python, tmp_path):
    source = """
    import torch
    def leak(count_of):
        tensor = torch.ones(1 << 20)
        ctypes.c_uint32.from_address(count_of(tensor) + 8).value += 1
    for _ in range(3):
        leak(lambda tensor: tensor.untyped_storage()._cdata)
    torch.ones(3).sum()
    """
    with Script(tmp_path, source, torch_python) as script:
        (finding,) = leaks_in(script.report())
    assert (finding["kind"], finding["bytes"]) == ("refcount", 12 * MIB)
