"""Native holders and leaked counts under jemalloc, tcmalloc and mimalloc."""

import pytest
from dumps import gcore
from support import (
    MALLOCS,
    MIB,
    Script,
    labels,
    leaks_in,
    report,
    run,
    started_with,
    status_and_peak_memory,
)

PYTHON = "/usr/bin/python3"

# `own` gives a block the only reference to a new buffer. It is in the block's last word, which an
# allocator leaves as it is when the block is freed.
BLOCKS = """
    import threading
    def allocator(library, prefix=""):
        malloc, free = library[prefix + "malloc"], library[prefix + "free"]
        malloc.restype, free.argtypes = ctypes.c_void_p, [ctypes.c_void_p]
        return malloc, free
    malloc, free = allocator(ctypes.CDLL(None))
    def store(block, size, value):
        ctypes.memset(block, 0, size)
        ctypes.c_void_p.from_address(block + size - 8).value = value
        return block
    def own(block, size, mib=1):
        payload = big(mib)
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(payload))
        return store(block, size, id(payload))
"""

each_malloc = pytest.mark.parametrize("malloc", MALLOCS)


def under(malloc, folder, source):
    return Script(folder, source, started_with(folder, "env", f"LD_PRELOAD={malloc}", PYTHON))


def compile_library(path, text):
    source = path.with_suffix(".c")
    source.write_text(text)
    done = run("gcc", "-shared", "-fPIC", source, "-o", path)
    assert done.returncode == 0, done.stderr
    return path


def bytes_by_kind(answer):
    kinds = {}
    for finding in answer["findings"]:
        kinds[finding["kind"]] = kinds.get(finding["kind"], 0) + finding["bytes"] // MIB
    return kinds


@each_malloc
@pytest.mark.parametrize("size", [8, 48, 4096, 1 << 19])
def test_a_block_belongs_to_the_object_that_leads_to_it(malloc, size, tmp_path):
    source = f"""{BLOCKS}
    def chain(mib):
        return ctypes.c_void_p(store(malloc({size}), {size}, own(malloc({size}), {size}, mib)))
    FIRST, SECOND, THIRD = chain(3), chain(2), chain(1)
    """
    with under(malloc, tmp_path, source) as script:
        found = script.report()
    assert [(labels(f), f["bytes"] // MIB) for f in found["findings"]] == [
        (["__main__.FIRST"], 3),
        (["__main__.SECOND"], 2),
        (["__main__.THIRD"], 1),
    ]
    assert found["warnings"] == []


@each_malloc
@pytest.mark.parametrize("by", ["this thread", "another thread"])
def test_a_freed_block_holds_nothing(malloc, by, tmp_path):
    # So many that they fill the thread's cache, and the rest go back to their slabs.
    source = f"""{BLOCKS}
    blocks = [malloc(1792) for _ in range(600)]
    DANGLING = (ctypes.c_void_p * 600)(*blocks)
    for block in blocks[::15]:
        own(block, 1792)
    del blocks[::60]
    done = threading.Event()
    def free_all(then=int):
        for block in blocks:
            free(block)
        done.set()
        then()
    if {by == "this thread"}:
        free_all()
    else:
        threading.Thread(target=free_all, args=[threading.Event().wait], daemon=True).start()
    done.wait()
    """
    with under(malloc, tmp_path, source) as script:
        assert bytes_by_kind(script.report()) == {"refcount": 30, "retained": 10}


@each_malloc
def test_a_leaked_count_of_a_large_object_is_found_live_and_in_a_core(malloc, tmp_path):
    source = """
    def leak():
        for _ in range(3):
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(bytes(big(2))))
        return [bytes(big(2)) for _ in range(3)]  # freed, with their headers left behind
    leak()
    """
    with under(malloc, tmp_path, source) as script:
        live, core = script.report(), gcore(script, tmp_path)
    assert bytes_by_kind(live) == bytes_by_kind(report("leaks", "--core", core)) == {"refcount": 6}
    core.unlink()


@each_malloc
def test_a_size_stored_over_the_count_of_a_freed_object_is_no_leak(malloc, tmp_path):
    source = f"""{BLOCKS}
    BLOCK = malloc(4104)
    ctypes.memmove(BLOCK, (ctypes.c_size_t * 4)(4104, id(bytes), 4096, 0), 32)
    """
    with under(malloc, tmp_path, source) as script:
        found = script.report("leaks", "--all")
    assert "bytes" not in [f["traces"][0]["start"]["type"] for f in leaks_in(found)]


@each_malloc
def test_the_end_of_a_full_vector_does_not_take_the_next_block(malloc, tmp_path):
    source = f"""{BLOCKS}
    def neighbours():
        blocks = {{malloc(1792) for _ in range(200)}}
        return next((block, block + 1792) for block in blocks if block + 1792 in blocks)
    elements, after = neighbours()
    VECTOR = (ctypes.c_void_p * 3)(store(elements, 1792, 0), after, after)
    OWNER = ctypes.c_void_p(store(malloc(64), 64, store(malloc(64), 64, own(after, 1792))))
    """
    with under(malloc, tmp_path, source) as script:
        assert list(map(labels, script.report()["findings"])) == [["__main__.OWNER"]]


def test_allocators_in_libraries_are_read_beside_glibc(tmp_path):
    source = f"""{BLOCKS}
    HANDLES = []
    for malloc, free in (
        (malloc, free),
        allocator(ctypes.CDLL("libtcmalloc_minimal.so.4"), "tc_"),
        allocator(ctypes.CDLL("libmimalloc.so.2"), "mi_"),
    ):
        kept, freed = own(malloc(1792), 1792), own(malloc(1792), 1792, 2)
        HANDLES += [ctypes.c_void_p(kept), ctypes.c_void_p(freed)]
        free(freed)
    """
    with Script(tmp_path, source, PYTHON) as script:
        found = script.report()
    assert (bytes_by_kind(found), found["warnings"]) == ({"refcount": 6, "retained": 3}, [])


@each_malloc
def test_payloads_are_not_copied(malloc, tmp_path):
    source = "KEPT = [bytearray(b'\\x3f') * (4 << 20) for _ in range(128)]"
    with under(malloc, tmp_path, source) as script:
        status, peak = status_and_peak_memory("leaks", "--pid", script.pid)
        assert script.report()["devices"][0]["bytes"] == 512 * MIB
    assert status == 0
    assert peak < 256 * MIB


BUMP_ALLOCATOR = """
#include <stddef.h>
#include <string.h>
#include <sys/mman.h>
static char* next;
void* malloc(size_t size) {
  if (!next) next = mmap(0, 1 << 28, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  char* block = next + 16;
  *(size_t*)next = size;
  next = block + (size + 15) / 16 * 16;
  return block;
}
void* calloc(size_t count, size_t size) { return malloc(count * size); }
void* realloc(void* old, size_t size) {
  size_t had = old ? ((size_t*)old)[-2] : 0;
  return memcpy(malloc(size), old, had < size ? had : size);
}
void free(void* block) {}
"""


def test_an_unknown_allocator_is_named_in_a_warning(tmp_path):
    library = compile_library(tmp_path / "libbump.so", BUMP_ALLOCATOR)
    with under(library, tmp_path, "KEPT = big(2)") as script:
        found = script.report()
    (warning,) = found["warnings"]
    assert "malloc in libbump.so could not be read" in warning
    assert bytes_by_kind(found) == {"retained": 2}
