"""Training with jax.vjp and no leak. Each pullback is used and dropped, the jitted update
takes its arrays as arguments, and one jitted function closes over a fixed table that
is live on purpose.
"""

import jax
import jax.numpy as jnp
from _case import run, watch

TABLE = jnp.ones((1024, 1024))
STATE = {"weight": jnp.full((1024, 256), 0.001)}


@jax.jit
def embed(ids):
    return TABLE[ids]


@jax.jit
def descend(weight, gradient):
    return weight - 0.01 * gradient


def step():
    batch = watch(embed(jnp.arange(1024)))
    loss, pullback = jax.vjp(lambda weight: jnp.tanh(batch @ weight).mean(), STATE["weight"])
    (gradient,) = pullback(jnp.ones_like(loss))
    STATE["weight"] = descend(watch(STATE["weight"]), watch(gradient)).block_until_ready()


if __name__ == "__main__":
    run(step)
