"""A worker makes one persistent GradientTape and records every step on it. The C++ tape
keeps what each operation needs for its gradient, and gradient() releases none of that.
The fix resets the tape after each step.
"""

import os

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

import tensorflow as tf
from _case import FIXED, run, watch


class Worker:
    def __init__(self):
        self.kernel = tf.Variable(tf.ones([1024, 1]))
        self.recorder = tf.GradientTape(persistent=True)  # CULPRIT

    def train(self, batch):
        with self.recorder:  # CULPRIT
            loss = tf.reduce_mean(tf.matmul(batch, self.kernel))
        self.kernel.assign_sub(0.01 * self.recorder.gradient(loss, self.kernel))
        if FIXED:
            with self.recorder:
                self.recorder.reset()


WORKER = Worker()


def step():
    WORKER.train(watch(tf.random.uniform([1280, 1024])))


if __name__ == "__main__":
    run(step)
