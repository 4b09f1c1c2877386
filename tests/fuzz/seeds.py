"""Writes a first corpus for each fuzzer, and the core whose heap is damaged, into a folder."""

import argparse
import random
import shutil
import struct
import subprocess
import sysconfig
from pathlib import Path

HERE = Path(__file__).parent
PAGE = 4096
SEGMENT = struct.Struct("<IIQQQQQQ")


def stored_frame(contents):
    """A zstd frame that compresses nothing, so that a changed byte is a changed value."""
    blocks = [contents[at : at + 0x20000] for at in range(0, len(contents), 0x20000)] or [b""]
    frame = b"\x28\xb5\x2f\xfd\x80\x38" + struct.pack("<I", len(contents))
    for number, block in enumerate(blocks, 1):
        frame += (len(block) << 3 | (number == len(blocks))).to_bytes(3, "little") + block
    return frame


def uncompressed(snapshot):
    result, offset = snapshot[:24], 24
    while offset < len(snapshot) - 8:
        (size,) = struct.unpack_from("<Q", snapshot, offset + 32)
        packed = snapshot[offset + 40 : offset + 40 + size]
        unpacked = subprocess.run(["zstd", "-d"], input=packed, capture_output=True, check=True)
        frame = stored_frame(unpacked.stdout)
        result += snapshot[offset : offset + 32] + struct.pack("<Q", len(frame)) + frame
        offset += 40 + size
    return result + bytes(8)


def shrunk(core):
    """Keeps the notes, last, and one page of each of the first few segments."""
    (table,), (count,) = struct.unpack_from("<Q", core, 32), struct.unpack_from("<H", core, 56)
    segments = [list(SEGMENT.unpack_from(core, table + n * SEGMENT.size)) for n in range(count)]
    kept = [s for s in segments if s[0] == 1][:6] + [s for s in segments if s[0] == 4]
    body = b""
    for segment in kept:
        size = min(segment[5], PAGE) if segment[0] == 1 else segment[5]
        contents = core[segment[2] : segment[2] + size]
        segment[2], segment[5] = table + len(kept) * SEGMENT.size + len(body), size
        body += contents
    header = core[:56] + struct.pack("<H", len(kept)) + core[58:table]
    return header + b"".join(SEGMENT.pack(*segment) for segment in kept) + body


def dump(python, lldb, folder):
    # A thread's own arena would be 64 MiB of zeros to read for every input.
    command = ["env", "MALLOC_ARENA_MAX=1", python, "-W", "ignore", HERE / "subject.py"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as subject:
        assert subject.stdout.readline() == b"READY\n"
        pid, save = str(subject.pid), f"process save-core --style=stack '{folder}/dump/minidump'"
        for command in ["gcore", "-o", folder / "core", pid], [lldb, "-b", "-p", pid, "-o", save]:
            subprocess.run(command, capture_output=True, check=True)
    (folder / f"core.{pid}").replace(folder / "core")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python")
    parser.add_argument("lldb")
    parser.add_argument("folder", type=Path)
    options = parser.parse_args()
    folder = options.folder
    for name in "snapshot", "dump", "heap":
        (folder / name).mkdir(parents=True, exist_ok=True)

    for sample in (HERE.parent / "data").glob("*.unpin"):
        if sample.stat().st_size < 16 * PAGE:
            (folder / "snapshot" / sample.name).write_bytes(uncompressed(sample.read_bytes()))

    dump(options.python, options.lldb, folder)
    core = shrunk((folder / "core").read_bytes())
    (folder / "dump/core").write_bytes(core)
    (folder / "dump/cut-core").write_bytes(core[: 6 * PAGE])
    extensions = Path(sysconfig.get_config_var("DESTSHARED")).glob("*.so")
    shutil.copy(min(extensions, key=lambda path: path.stat().st_size), folder / "dump/library")

    for patches in 1, 10, 100, 300, 1000:
        (folder / f"heap/{patches}").write_bytes(random.Random(patches).randbytes(24 * patches))


if __name__ == "__main__":
    main()
