"""Each step builds a Keras 2 model in a graph of its own, as a model server does."""

import gc

import numpy as np
import tensorflow as tf
import tf_keras
from driver import payload, steps


def serve() -> None:
    with tf.Graph().as_default(), tf.compat.v1.Session().as_default() as session:
        start = tf_keras.initializers.Constant(payload().reshape(512, 1024))
        inputs = tf_keras.Input([512])
        hidden = tf_keras.layers.Dense(1024, kernel_initializer=start)(inputs)
        model = tf_keras.Model(inputs, tf_keras.layers.Dropout(0.5)(hidden))
        model.compile(tf.compat.v1.train.GradientDescentOptimizer(0.1), "mse")
        assert model.predict(np.ones((1, 512)))[0, 0] == 512
        session.close()


def step() -> None:
    serve()
    gc.collect()


for _ in steps(collector=True):
    step()
