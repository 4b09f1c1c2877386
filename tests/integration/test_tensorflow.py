"""Tensors, variables, tapes and graphs of a real TensorFlow."""

import pytest
from support import MIB, TENSORFLOW, Script, labels, leaks_in, owners_in

PROGRAM = """
    import numpy, tensorflow as tf
    from tensorflow.python.util import object_identity
    def fresh(mib): return tf.random.uniform([mib, 1 << 18])

    PLAIN = tf.random.uniform([300, 7])
    WIDE = tf.ones([2, 70_000], tf.bfloat16)
    DEEP = tf.ones([1, 2, 1, 2, 1, 2, 3], tf.int64)
    CONVERTED = tf.constant([[1.0] * 3] * 100, tf.float64)
    SHARED = tf.random.uniform([5000])
    RESHAPED, AS_ARRAY = tf.reshape(SHARED, [50, 100]), numpy.asarray(memoryview(SHARED))
    ROWS = fresh(9)[:1, :]
    VARIABLE = tf.Variable(tf.random.uniform([13, 17]))

    def record():
        with tf.GradientTape(persistent=True) as tape:
            batch = fresh(2)
            tape.watch(batch)
            total = tf.reduce_sum(batch * batch)
        return tape, total
    TAPE, TOTAL = record()

    BY_IDENTITY = object_identity.ObjectIdentityDictionary()
    WEAKLY = object_identity.ObjectIdentityWeakSet()
    BY_IDENTITY[fresh(3)] = 1
    WEAKLY.add(PLAIN)

    def trace(table):
        @tf.function(autograph=False)
        def lookup(ids): return tf.gather(table, ids)
        return lookup.get_concrete_function(tf.constant([0])).graph
    MODES = {trace(fresh(4)): "training" for _ in range(3)}
    trace(fresh(5))

    def trace_deferred(table):
        @tf.function(autograph=False)
        def later():
            return tf.compat.v1.get_default_graph().capture_call_time_value(
                lambda: table, tf.TensorSpec(table.shape))
        return later.get_concrete_function().graph
    DEFERRED = trace_deferred(fresh(6))
"""


@pytest.fixture(scope="module")
def script(tmp_path_factory):
    with Script(tmp_path_factory.mktemp("tensorflow"), PROGRAM, TENSORFLOW) as script:
        yield script


@pytest.fixture
def own_script(tmp_path):
    with Script(tmp_path, PROGRAM, TENSORFLOW) as script:
        yield script


def finding_of(script, mib):
    return next(f for f in script.report()["findings"] if round(f["bytes"] / MIB) == mib)


def test_buffers_have_their_bytes_shape_and_dtype(script):
    rows = {o: (r["bytes"], r.get("shape"), r.get("dtype")) for o, r in owners_in(script).items()}
    assert rows["PLAIN"] == (8400, [300, 7], "float32")
    assert rows["WIDE"] == (280_000, [2, 70_000], "bfloat16")
    assert rows["DEEP"] == (192, [1, 2, 1, 2, 1, 2, 3], "int64")
    assert rows["CONVERTED"] == (2400, [100, 3], "float64")
    assert [row for row in rows.values() if row[0] == 20_000] == [(20_000, [5000], "float32")]
    assert [o for o, row in rows.items() if row[:2] == (884, [13, 17])][0].startswith("VARIABLE")
    found = script.report()
    assert found["process"]["runtimes"] == ["tensorflow " + script.ask("tf.__version__")]
    assert (found["warnings"], found["explained"]["bytes"]) == ([], 1)


def test_a_slice_pins_its_whole_buffer(script):
    finding = finding_of(script, 9)
    assert labels(finding) == ["__main__.ROWS"]
    assert "DeepCopy" in finding["fixes"][0]["advice"]


def test_a_tape_holds_what_it_recorded(own_script):
    assert own_script.report("what-if", "__main__.TAPE")["frees_bytes"] >= 2 * MIB


def test_an_identity_dictionary_holds_its_keys_and_a_weak_set_nothing(script):
    assert "BY_IDENTITY" in labels(finding_of(script, 3))[0]
    assert script.report("what-if", "__main__.PLAIN")["frees_bytes"] == 8400


@pytest.mark.slow
def test_a_map_keyed_by_graphs_is_blamed_and_each_graph_is_one_named_node(own_script):
    finding = finding_of(own_script, 12)
    assert labels(finding) == ["__main__.MODES[<key>]"]
    nodes = [hop["to"]["description"] for hop in finding["traces"][0]["path"]]
    assert nodes == ["dict[3]", "FuncGraph lookup", "EagerTensor float32[4, 262144]"]


def test_a_deferred_capture_is_followed(own_script):
    assert own_script.report("what-if", "__main__.DEFERRED")["frees_bytes"] // MIB == 6


@pytest.mark.slow
def test_a_dropped_graph_is_a_cycle_that_the_collector_frees(own_script):
    (finding,) = [f for f in leaks_in(own_script.report()) if f["bytes"] >= MIB]
    assert (finding["kind"], finding["bytes"] // MIB) == ("cycle", 5)
    assert labels(finding) == ["FuncGraph(lookup)._captured_inputs"]
    own_script.ask("gc.collect()")
    assert 5 * MIB not in [row["bytes"] for row in own_script.report("tensors")["buffers"]]


def test_the_results_of_a_function_that_xla_compiles_are_counted(tmp_path):
    source = """
        import tensorflow as tf
        fill = tf.function(lambda value: tf.fill([1024, 1024], value), jit_compile=True)
        KEPT = [fill(tf.constant(float(number))) for number in range(4)]
    """
    with Script(tmp_path, source, TENSORFLOW) as script:
        found = script.report("tensors", "--min-bytes", "1M")
    assert found["warnings"] == []
    assert [(row["device"], row["bytes"]) for row in found["buffers"]] == [("cpu", 4 * MIB)] * 4
