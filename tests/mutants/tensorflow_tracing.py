"""With the collector off, each step traces a function that captures new data."""

import tensorflow as tf
from driver import payload, steps


def step() -> None:
    offset = tf.constant(payload())
    weight = tf.Variable(payload())
    score = tf.function(lambda x: tf.reduce_mean(x * weight + offset), autograph=False)
    assert score(tf.constant(1.0)) == 2


for _ in steps():
    step()
