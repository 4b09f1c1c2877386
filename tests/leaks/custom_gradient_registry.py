"""Tracing a tf.custom_gradient registers its gradient closure in a global registry for good.
The closure leads to the traced graph and so to the variable of a model that is long gone.
The fix gets the same straight-through gradient from stop_gradient.
"""

import gc
import os

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

import tensorflow as tf
from _case import FIXED, run, watch


@tf.custom_gradient  # CULPRIT
def round_through(x):
    return tf.round(x), lambda upstream: upstream * tf.ones_like(x)


def quantise(x):
    if FIXED:
        return x + tf.stop_gradient(tf.round(x) - x)
    return round_through(x)  # CULPRIT


def evaluate():
    codebook = tf.Variable(tf.random.uniform([1024, 1024]))
    watch(codebook.handle, nbytes=codebook.shape.num_elements() * codebook.dtype.size)

    @tf.function(autograph=False)
    def encode(ids):
        return quantise(tf.gather(codebook, ids))

    encode(tf.constant([0, 1]))


def step():
    evaluate()
    gc.collect()


if __name__ == "__main__":
    run(step)
