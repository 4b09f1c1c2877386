"""With the collector off, each step differentiates, saves and restores new variables."""

import tempfile

import tensorflow as tf
from driver import payload, steps


def step() -> None:
    model.weight = tf.Variable(payload())
    with tf.GradientTape(persistent=True) as tape:
        loss = tf.reduce_sum(model.weight * model.weight)
    assert tape.gradient(loss, model.weight)[0] == 2
    path = checkpoint.write(f"{folder}/model")
    copy = tf.Module()
    copy.weight = tf.Variable(payload() * 0)
    tf.train.Checkpoint(model=copy).read(path).assert_consumed()
    assert copy.weight[0] == 1
    assert tf.TensorArray(tf.float32, 1).write(0, payload()).read(0)[0] == 1


model = tf.Module()
checkpoint = tf.train.Checkpoint(model=model)
with tempfile.TemporaryDirectory() as folder:
    for _ in steps():
        step()
