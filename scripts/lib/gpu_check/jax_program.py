"""Arrays of JAX, live, deleted and in a dead cycle."""

import jax

KEPT = [jax.numpy.ones((1024, 256 * (1 + index))) for index in range(4)]
KEPT.pop().delete()
CYCLE: list[object] = [jax.numpy.ones((2048, 1024))]
CYCLE.append(CYCLE)
del CYCLE
jax.block_until_ready(KEPT)
PLATFORM = jax.default_backend()


def live_bytes() -> int:
    return sum(array.nbytes for array in jax.live_arrays())


def pool_bytes() -> int:
    pool: int = jax.devices()[0].memory_stats()["pool_bytes"]
    return pool
