"""Each step builds a graph of its own, and runs it in a session."""

import gc

import tensorflow as tf
from driver import payload, steps


def evaluate() -> None:
    with tf.Graph().as_default():
        tf.compat.v1.set_random_seed(1)
        table = payload()
        x = tf.compat.v1.placeholder(tf.int32, [])
        weight = tf.Variable(tf.constant(table))
        with tf.control_dependencies([tf.no_op()]), tf.device("/cpu:0"):
            y = tf.reduce_mean(weight) + tf.random.uniform([], 0, 1e-3)
        y += tf.numpy_function(lambda i: table[i], [x], tf.float32)
        with tf.compat.v1.Session() as session:
            session.run(tf.compat.v1.global_variables_initializer())
            assert round(session.run(y, {x: 3})) == 2


def step() -> None:
    evaluate()
    gc.collect()


for _ in steps(collector=True):
    step()
