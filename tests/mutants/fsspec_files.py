"""Each step writes, reads and removes a file of a file system in memory."""

import fsspec
from driver import payload, steps


def step(path: str) -> None:
    with files.transaction, files.open(path, "wb") as file:
        file.write(payload().tobytes())
    assert len(files.cat(path)) == payload().nbytes
    files.rm(path)


files = fsspec.filesystem("memory")
for number in steps():
    step(f"/shards/{number}.bin")
