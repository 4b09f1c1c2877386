"""Arrays of CuPy, with some freed to its pool."""

import cupy

KEPT = [cupy.empty(size << 20, dtype="uint8") for size in range(1, 9)][::2]
POOL = cupy.get_default_memory_pool()
