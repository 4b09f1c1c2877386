"""Each step makes a model with traced methods, trains it once and lets go of it."""

import gc

import tensorflow as tf
from driver import payload, steps

tf.random.set_seed(1)


class Scale(tf.Module):
    def __init__(self) -> None:
        self.weight = None
        self.offset = tf.constant(payload())

    @tf.function
    def __call__(self, x: tf.Tensor) -> tf.Tensor:
        if self.weight is None:
            self.weight = tf.Variable(lambda: tf.ones_like(self.offset))
        return x * self.weight + self.offset + tf.random.uniform([], 0, 1e-6)


class Options:
    def __init__(self) -> None:
        self.table = payload()


def train() -> None:
    model = Scale()
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean(model(tf.constant(2.0)))
    assert tape.gradient(loss, model.weight) is not None
    table = payload()

    @tf.function
    def lookup(index: tf.Tensor, options: Options) -> tf.Tensor:
        return tf.numpy_function(lambda i: table[i] + options.table[i], [index], tf.float32)

    options = Options()
    assert lookup(tf.constant(3), options) == 2


def step() -> None:
    train()
    gc.collect()


for _ in steps(collector=True):
    step()
