"""Real models, stopped between the forward and the backward pass of a later step."""

import textwrap

import pytest
from support import JAX, MIB, TENSORFLOW, TORCHES, Script, labels, leaks_in

GPT2 = """
from transformers import GPT2Config, GPT2LMHeadModel
MODEL = GPT2LMHeadModel(GPT2Config(n_layer=4, n_embd=256, n_head=4, vocab_size=8000,
                                   use_cache=False, bos_token_id=0, eos_token_id=0)).train()
def forward():
    tokens = torch.randint(0, 8000, (4, 128))
    return MODEL(tokens, labels=tokens).loss
"""
RESNET = """
import torchvision
MODEL = torchvision.models.resnet18()
def forward():
    return torch.nn.functional.cross_entropy(MODEL(torch.randn(4, 3, 96, 96)), torch.arange(4))
"""
TRAINING = """
OPTIMIZER = torch.optim.AdamW(MODEL.parameters())
forward().backward()
OPTIMIZER.step()
OPTIMIZER.zero_grad()
LOSS = forward()

def saved_bytes():
    seen = {}
    def pack(x):
        seen[x.untyped_storage().data_ptr()] = x.untyped_storage()
    with torch.autograd.graph.saved_tensors_hooks(pack, lambda x: x):
        forward()
    own = {x.untyped_storage().data_ptr() for x in (*MODEL.parameters(), *MODEL.buffers())}
    return sum(storage.nbytes() for data, storage in seen.items() if data not in own)
"""
MODELS = {
    "gpt2": GPT2,
    "resnet": RESNET,
    "checkpointed": GPT2 + "MODEL.gradient_checkpointing_enable()\n",
    "compiled": GPT2 + 'MODEL = torch.compile(MODEL, backend="aot_eager")\n',
}


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.slow
def test_a_healthy_step_is_explained_and_has_no_leak(model, tmp_path, record_property):
    with Script(tmp_path, "import torch\n" + MODELS[model] + TRAINING, TORCHES["new"]) as script:
        found = script.report()
        rows = script.report("tensors", "--all")["buffers"]
        freed = script.report("what-if", "__main__.LOSS")["frees_bytes"]
        saved = script.ask("saved_bytes()") if model in ("gpt2", "resnet") else None
    rooted = sum(row["bytes"] for row in rows if not row["owner"].startswith("<"))
    share = rooted / sum(row["bytes"] for row in rows)
    record_property("measured", f"freed {freed}, saved {saved}, {share:.5%}, {found['explained']}")
    assert [
        (f["kind"], f["bytes"], f["object_bytes"]) for f in leaks_in(found) if f["bytes"] >= MIB
    ] == []
    assert share >= 0.999
    assert found["warnings"] == []
    assert freed == pytest.approx(saved, rel=0.001) if saved else freed > MIB


SAVE_AND_LOAD = """
    import keras, numpy
    KEPT = []
    def reload(path, keep):
        model = keras.Sequential([keras.Input((1024,)), keras.layers.Dense(1024, use_bias=False)])
        model.save(path)
        loaded = keras.saving.load_model(path)
        loaded.predict(numpy.ones((2, 1024), "float32"), verbose=0)
        if keep:
            KEPT.append(loaded)
    def weights_alive():
        variables = [each for each in gc.get_objects() if isinstance(each, keras.Variable)]
        return sum(each.shape == (1024, 1024) for each in variables)
"""


@pytest.mark.parametrize(
    ("backend", "python"),
    [("torch", TORCHES["new"]), ("tensorflow", TENSORFLOW), ("jax", JAX)],
    ids=["torch", "tensorflow", "jax"],
)
@pytest.mark.slow
def test_a_keras_model_that_is_saved_loaded_and_dropped(backend, python, tmp_path):
    source = f"os.environ['KERAS_BACKEND'] = {backend!r}\n" + textwrap.dedent(SAVE_AND_LOAD)
    loop = f"[reload({str(tmp_path / 'model.keras')!r}, %s) for _ in range(3)]"

    def weights(kind):
        rows = script.report("tensors")["buffers"]
        return sum(row["bytes"] == 4 * MIB and row["kind"] == kind for row in rows)

    with Script(tmp_path, source, python) as script:
        script.ask(loop % False)
        dead, retained = weights("cycle"), weights("retained")
        assert dead + retained >= script.ask("weights_alive()")
        assert weights("uncollectable") == weights("refcount") == 0
        script.ask("[gc.collect() for _ in range(3)]")
        assert weights("cycle") == 0
        assert weights("retained") <= retained  # a stale pointer can make a dead one look held
        assert [f for f in leaks_in(script.report()) if f["bytes"] >= MIB] == []

        script.ask(loop % True)
        script.ask("[gc.collect() for _ in range(3)]")
        findings = script.report()["findings"]
    kept = [each for each in findings if each["fixes"] and "__main__.KEPT[*]" in labels(each)]
    assert kept[0] == findings[0]
    assert sum(each["bytes"] for each in kept) == pytest.approx(12 * MIB, rel=0.01)
