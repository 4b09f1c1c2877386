"""Tensors of TensorFlow on the last GPU, which TensorFlow is made to call GPU:0."""

import numpy
import tensorflow as tf
from tensorflow.python.eager import context

# Every tensor on the host is then in pinned memory.
context.context()._config = tf.compat.v1.ConfigProto(gpu_options={"force_gpu_compatible": True})
GPUS = tf.config.list_physical_devices("GPU")
tf.config.set_visible_devices(GPUS[-1], "GPU")
OWN = f"cuda:{len(GPUS) - 1}"

with tf.device("GPU:0"):
    TENSOR = tf.identity(tf.constant(numpy.ones(1 << 18, "float32")))
    VARIABLE = tf.Variable(numpy.ones(2 << 18, "float32"))
with tf.device("CPU:0"):
    PINNED = tf.fill([3 << 18], 1.0)
DEVICES = {"1": OWN, "2": OWN, "3": "cpu"}  # by size in MiB


def pools() -> dict[str, dict[str, int]]:
    return {OWN: {"used_bytes": tf.config.experimental.get_memory_info("GPU:0")["current"]}}
