"""A pipeline stage keeps one pullback for each microbatch until the backward phase. Each
pullback holds, as a residual, the full weight that was expanded from a small shard.
The fix wraps the function in jax.checkpoint, so that only the shard is kept.
"""

import jax
import jax.numpy as jnp
from _case import FIXED, run, watch


def project(x, shard):
    weight = jnp.tile(shard, (1, 256))
    return x @ weight


class Stage:
    def __init__(self):
        self.shard = jnp.ones((1024, 4))
        self.pullbacks = []

    def forward(self, x):
        function = jax.checkpoint(project) if FIXED else project
        y, pullback = jax.vjp(function, x, self.shard)  # CULPRIT
        self.pullbacks.append(pullback)  # CULPRIT
        return y


STAGE = Stage()


def step():
    STAGE.forward(jnp.ones((1, 1024))).block_until_ready()
    for residual in jax.tree.leaves(STAGE.pullbacks[-1]):
        if residual.size > STAGE.shard.size:
            watch(residual)


if __name__ == "__main__":
    run(step)
