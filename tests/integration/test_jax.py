"""Arrays and caches of a real JAX, against `jax.live_arrays()`."""

import pytest
from support import JAX, MIB, Script, labels, leaks_in, owners_in

PROGRAM = """
    os.environ["XLA_FLAGS"] = "--xla_force_host_platform_device_count=2"
    import jax, jax.numpy as jnp, numpy
    from jax.sharding import Mesh, NamedSharding, PartitionSpec
    MESH = Mesh(jax.devices(), "rows")

    PLAIN = jnp.ones((300, 7)) + 1
    HALF = jnp.ones((2, 3, 4, 5, 6, 7, 8), jnp.bfloat16)
    SHARDED = jax.device_put(jnp.ones((2, 1 << 18)), NamedSharding(MESH, PartitionSpec("rows")))
    SHARDS = SHARDED.addressable_shards
    REPLICATED = jax.device_put(jnp.ones(1000), NamedSharding(MESH, PartitionSpec()))
    DELETED, DONATED = jnp.ones(1 << 22), jnp.ones(1 << 20)
    DELETED.delete()
    RESULT = jax.jit(lambda x: x + 1, donate_argnums=0)(DONATED)
    KEY = jax.random.key(0)
    AS_ARRAY, THROUGH_DLPACK = numpy.asarray(RESULT), numpy.from_dlpack(RESULT)

    def closing_over(table):
        return jax.jit(lambda index: table[index])
    LOOKUP = closing_over(jnp.ones(3 << 18))
    LOOKUP(0)
    jax.block_until_ready([each for each in jax.live_arrays()])

    def live_bytes():
        shards = [shard.data for each in jax.live_arrays() for shard in each.addressable_shards]
        return sum({each.unsafe_buffer_pointer(): each.nbytes for each in shards}.values())
"""


@pytest.fixture(scope="module")
def script(tmp_path_factory):
    with Script(tmp_path_factory.mktemp("jax"), PROGRAM, JAX) as script:
        yield script


@pytest.fixture
def own_script(tmp_path):
    with Script(tmp_path, PROGRAM, JAX) as script:
        yield script


def test_the_total_is_that_of_live_arrays(script, record_property):
    rows = script.report("tensors", "--all")["buffers"]
    total = sum(row["bytes"] for row in rows if row["type"] in ("ArrayImpl", "PjRtBuffer"))
    record_property("measured", total)
    assert total == script.ask("live_bytes()")
    assert len({row["data"] for row in rows}) == len(rows)


def test_arrays_have_their_bytes_shape_and_dtype(script):
    rows = {o: (r["bytes"], r.get("shape"), r.get("dtype")) for o, r in owners_in(script).items()}
    assert rows["PLAIN"] == (8400, [300, 7], "float32")
    assert rows["HALF"] == (80_640, [2, 3, 4, 5, 6, 7, 8], "bfloat16")
    found = script.report()
    assert found["process"]["runtimes"] == ["jax " + script.ask("jax.__version__")]
    assert (found["warnings"], found["explained"]["bytes"], leaks_in(found)) == ([], 1, [])


def test_shared_memory_is_freed_only_with_all_its_holders(own_script):
    def freed(*names):
        return own_script.report("what-if", *(f"__main__.{name}" for name in names))["frees_bytes"]

    assert (freed("SHARDED"), freed("SHARDED", "SHARDS")) == (0, 2 * MIB)
    assert freed("RESULT") == freed("RESULT", "AS_ARRAY") == 0
    assert freed("RESULT", "AS_ARRAY", "THROUGH_DLPACK") == 4 * MIB


def test_memory_borrowed_from_numpy_counts_once(tmp_path):
    source = """
    import jax, numpy
    def aligned(array): return array[-array.ctypes.data % 64 // 4 :][: 1 << 20]  # or JAX would copy
    SOURCE = aligned(numpy.ones((1 << 20) + 16, "float32"))
    BORROWER = jax.device_put(SOURCE).block_until_ready()
    """
    with Script(tmp_path, source, JAX) as script:
        assert script.ask("BORROWER.unsafe_buffer_pointer() == SOURCE.ctypes.data")
        (finding,) = script.report()["findings"]
    assert finding["bytes"] // MIB == 4
    assert sorted(labels(finding)) == ["__main__.BORROWER", "__main__.SOURCE"]


def test_a_jitted_closure_is_an_ordinary_owner(own_script):
    finding = next(f for f in own_script.report()["findings"] if f["bytes"] // MIB == 3)
    assert finding["verdict"] == "held"
    assert "__main__.LOOKUP" in labels(finding)
