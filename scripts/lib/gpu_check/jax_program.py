"""Arrays of JAX: live, deleted, in a dead cycle, sharded, replicated and in pinned memory."""

from collections import Counter
from typing import Any

import jax
import numpy
from jax.sharding import Mesh, NamedSharding, PartitionSpec

MESH = Mesh(numpy.array(jax.local_devices()), ("x",))


def put(mib: int, where: object = None) -> Any:
    return jax.device_put(numpy.ones(mib << 20, "uint8"), where).block_until_ready()


KEPT = [put(1), put(2), put(3)]
KEPT.pop().delete()
SHARDED = put(4 * MESH.size, NamedSharding(MESH, PartitionSpec("x")))
REPLICATED = put(5, NamedSharding(MESH, PartitionSpec()))
PINNED = put(6, NamedSharding(MESH, PartitionSpec(), memory_kind="pinned_host"))
CYCLE: list[object] = [put(8)]
CYCLE.append(CYCLE)
del CYCLE
PLATFORM = jax.default_backend()


def live_bytes() -> dict[str, int]:
    sizes = Counter({f"cuda:{index}": (4 + 5) << 20 for index in range(MESH.size)})
    return sizes + Counter({"cuda:0": (1 + 2 + 8) << 20, "cpu": 6 * MESH.size << 20})


def pools() -> dict[str, dict[str, int]]:
    stats = [device.memory_stats() for device in jax.local_devices()]
    return {
        f"cuda:{index}": {"reserved_bytes": own["pool_bytes"], "used_bytes": own["bytes_in_use"]}
        for index, own in enumerate(stats)
    }
