"""Training with two gradients a step, no leak. Each step has its own persistent tape, and
the tf.function that applies the update is traced once. The kernel and its moving
average are live on purpose.
"""

import os

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

import tensorflow as tf
from _case import run, watch

KERNEL = tf.Variable(tf.random.normal([1024, 512], stddev=0.01))
AVERAGE = tf.Variable(tf.zeros([1024, 512]), trainable=False)


@tf.function(autograph=False)
def update(gradient):
    KERNEL.assign_sub(0.01 * gradient)
    AVERAGE.assign(0.9 * AVERAGE + 0.1 * KERNEL)


def step():
    batch = watch(tf.random.uniform([1024, 1024]))
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(batch)
        loss = tf.reduce_mean(watch(tf.tanh(tf.matmul(batch, KERNEL))))
    watch(tape.gradient(loss, batch))
    update(watch(tape.gradient(loss, KERNEL)))


if __name__ == "__main__":
    run(step)
