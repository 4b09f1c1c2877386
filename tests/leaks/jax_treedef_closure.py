"""A pytree carries a rebuild function as static data, and that function closes over a large
array. Every new function makes a new tree structure, which the jit caches keep as part of
a key. The fix passes only the pytree's array to the jitted function.
"""

import jax
import jax.numpy as jnp
from _case import FIXED, run, watch


@jax.tree_util.register_pytree_node_class
class Neighbours:
    def __init__(self, indices, rebuild):
        self.indices = indices
        self.rebuild = rebuild

    def tree_flatten(self):
        return (self.indices,), self.rebuild  # CULPRIT

    @classmethod
    def tree_unflatten(cls, rebuild, children):
        return cls(*children, rebuild)


def allocate(positions):
    def rebuild():
        return jnp.argsort(positions[:16, 0])  # CULPRIT

    return Neighbours(rebuild(), rebuild)


@jax.jit
def pair_energy(neighbours):
    return jnp.sum(neighbours if FIXED else neighbours.indices)


def step():
    neighbours = allocate(watch(jnp.ones((1 << 18, 3))))
    pair_energy(neighbours.indices if FIXED else neighbours).block_until_ready()  # CULPRIT


if __name__ == "__main__":
    run(step)
