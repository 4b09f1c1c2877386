"""Each step calls layers that add a loss and a mask, fits, and adds and removes a layer."""

import gc

import keras
import numpy as np
import tensorflow as tf
from driver import payload, steps


class Sparse(keras.layers.Layer):
    def call(self, x: tf.Tensor) -> tf.Tensor:
        self.add_loss(keras.ops.abs(x))
        return x


class Batches(keras.utils.PyDataset):
    def __init__(self) -> None:
        super().__init__(workers=2)
        self.data = payload().reshape(512, 1024)

    def __len__(self) -> int:
        return 2

    def __getitem__(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        return self.data[:2, :4], self.data[:2, :1]


def train() -> None:
    assert sparse(payload().reshape(512, 1024)).shape == (512, 1024)
    assert masking(np.ones((1, 2 << 20, 1), np.float32)).shape[1] == 2 << 20
    holder.heads.append(keras.layers.Dense(1024))
    holder.heads[-1].build((1, 512))
    holder.heads.pop()
    model.fit(Batches(), validation_data=Batches(), verbose=0)


def step() -> None:
    train()
    gc.collect()


sparse, masking, holder = Sparse(), keras.layers.Masking(), keras.layers.Layer()
holder.heads = []
model = keras.Sequential([keras.Input([4]), keras.layers.Dense(1)])
model.compile("sgd", "mse", run_eagerly=True)
for _ in steps(collector=True):
    step()
