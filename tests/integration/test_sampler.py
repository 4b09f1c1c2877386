"""libunpin_sampler.so: what it records, what it survives, and how `run` preloads it."""

import json
import shutil
import struct
import textwrap
from pathlib import Path

import pytest
from support import (
    BUILD,
    MIB,
    PACKAGES,
    PRELUDE,
    PYTHONS,
    SERVE,
    UNPIN,
    Program,
    Script,
    lldb,
    run,
    started_with,
    write_repro,
)

LIBRARIES = (BUILD / "lib").resolve()
ALLOCATIONS = BUILD / "tests/liballocations.so"
# LD_PRELOAD cannot hold a path with a space in it.
PRELOADED = {"LD_LIBRARY_PATH": str(LIBRARIES), "LD_PRELOAD": "libunpin_sampler.so"}
ALLOCATORS = ["libjemalloc.so.2", "libtcmalloc_minimal.so.4"]

HELPERS = f"""
from ctypes import c_size_t, c_void_p
libc, native = ctypes.CDLL(None), ctypes.CDLL({str(ALLOCATIONS)!r})
for name in ("take take_with_new take_from_left take_from_right take_on_native_thread "
             "take_on_fiber").split():
    getattr(native, name).restype = c_void_p
libc.mmap.restype = libc.mremap.restype = c_void_p
MIB = 1 << 20
def anonymous(size, at=None, protection=3):
    return libc.mmap(c_void_p(at), c_size_t(size), protection, 0x32 if at else 0x22, -1, 0)
def take_many(count, size):
    blocks = (c_void_p * count)()
    native.take_many(blocks, count, size)
    return blocks
"""


class Sampled(Script):
    """A Script with the sampler. `native` has the functions of tests/tools/allocations.cpp."""

    def __init__(self, folder, source, python=PYTHONS[0], allocator=None):
        self.path = folder / "target.py"
        self.path.write_text(PRELUDE + HELPERS + textwrap.dedent(source) + SERVE)
        preload = "libunpin_sampler.so"
        if allocator:
            preload += f":libunpin_sampler_new.so:{allocator}"
        variables = f"LD_LIBRARY_PATH={LIBRARIES}", f"LD_PRELOAD={preload}"
        Program.__init__(self, "env", *variables, python, "-W", "ignore", self.path)

    def samples(self, kind="malloc"):
        return {row["start"]: row for row in dump(self.pid)["samples"] if row["kind"] == kind}

    def sample_at(self, expression):
        return self.samples()[self.ask(expression)]

    def weight_from(self, marker, kind="malloc"):
        line = self.line_of(marker)
        return sum(
            sample["weight"]
            for sample in self.samples(kind).values()
            if (str(self.path), line) in [(row["file"], row["line"]) for row in sample["frames"]]
        )


def dump(pid):
    done = run(BUILD / "tests/dump_samples", pid)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)


def python_frames(sample):
    return [frame for frame in sample["frames"] if not frame["native"]]


def python_calls(sample):
    return [(frame["function"], frame["line"]) for frame in python_frames(sample)]


def own_functions(sample):
    return [frame["function"] for frame in sample["frames"] if frame["file"] == str(ALLOCATIONS)]


def test_a_sample_has_its_native_frames_on_top_of_its_python_lines(tmp_path, every_python):
    source = """
        import threading
        def inner():
            yield native.take_with_new(MIB)  # allocates
        def outer(_):
            for block in inner():  # iterates
                BLOCKS.append(block)
        def work():
            sorted(range(3), key=lambda each: outer(each) or 0)  # calls back
        BLOCKS = []
        thread = threading.Thread(target=work)
        thread.start()
        thread.join()
    """
    with Sampled(tmp_path, source, every_python) as script:
        samples = script.samples()
        first, *others = (samples[block] for block in script.ask("BLOCKS"))
    assert (first["size"], first["weight"]) == (MIB, MIB)
    lines = ["# allocates", "# iterates", "# calls back", "# calls back"]
    assert [line for _, line in python_calls(first)[:4]] == list(map(script.line_of, lines))
    assert [name for name, _ in python_calls(first)[:2]] == ["inner", "outer"]
    # Only the first is unwound; the others are known by their return addresses.
    for other in others:
        assert other["frames"][:6] == first["frames"][:6]
        assert python_calls(other) == python_calls(first)

    native = [frame for frame in first["frames"] if frame["native"]]
    assert first["frames"][: len(native)] == native
    assert [(frame["function"], frame["standard"]) for frame in native[:3]] == [
        ("operator new(unsigned long)", True),
        ("shelf::stock(unsigned long)", False),
        ("take_with_new", False),
    ]
    assert native[-1]["standard"] and "python" in Path(native[-1]["file"]).name
    assert sum(frame["function"] == "_PyEval_EvalFrameDefault" for frame in native) <= 1


@pytest.mark.parametrize("allocator", [None, *ALLOCATORS])
def test_each_function_is_sampled_until_its_block_is_freed(tmp_path, allocator):
    source = """
        BLOCKS = (c_void_p * 16)()
        COUNT = native.take_in_every_way(BLOCKS, 2 * MIB)
        NEW = native.take_with_new(2 * MIB)
        FAR = take_many(64, 8 * MIB)
    """
    with Sampled(tmp_path, source, allocator=allocator) as script:
        samples = script.samples()
        blocks = script.ask("BLOCKS[:COUNT]")
        assert [own_functions(samples[block]) for block in blocks] == [["take_in_every_way"]] * 8
        assert own_functions(samples[script.ask("NEW")])[-1] == "take_with_new"
        ours = [row["size"] for row in samples.values() if own_functions(row)]
        assert sorted(ours) == [2 * MIB] * 9 + [8 * MIB] * 64
        assert not any("unpin_sampler" in f["file"] for s in samples.values() for f in s["frames"])
        # What the allocator maps for those blocks is not counted a second time.
        assert not any(map(own_functions, script.samples("mapping").values()))

        script.ask("native.give_back_many(BLOCKS, COUNT), native.give_back_many(FAR, 64)")
        script.ask("native.give_back_with_delete(c_void_p(NEW))")
        assert not any(map(own_functions, script.samples().values()))
        assert script.ask("native.catches_bad_alloc() & 1") == 1


def test_weights_add_up_to_the_bytes_of_small_blocks(tmp_path):
    source = """
        SMALL = take_many(250_000, 1000)  # small
        NEARLY_LARGE = take_many(2000, 200_000)  # nearly large
    """
    with Sampled(tmp_path, source) as script:
        # Six standard deviations each.
        assert script.weight_from("# small") == pytest.approx(250_000 * 1000, rel=0.2)
        assert script.weight_from("# nearly large") == pytest.approx(2000 * 200_000, rel=0.13)
        script.ask("native.give_back_many(SMALL, len(SMALL))")
        assert script.weight_from("# small") == script.ask("ctypes.sizeof(SMALL)")


def test_mappings_follow_partial_unmaps_and_moves(tmp_path):
    source = """
        CUT = anonymous(8 * MIB)  # cut
        libc.munmap(c_void_p(CUT + MIB), MIB)
        anonymous(MIB, at=CUT + 4 * MIB)  # replaced
        libc.munmap(c_void_p(CUT + 7 * MIB), MIB)
        MOVED = libc.mremap(c_void_p(anonymous(4096)), 4096, 64 * MIB, 1)  # moved
        libc.munmap(c_void_p(anonymous(5000)), 8192)
        import mmap
        with open(sys.executable, "rb") as file:
            OF_A_FILE = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
    """
    with Sampled(tmp_path, source) as script:
        cut, moved = script.ask("CUT, MOVED")
        found = {
            (start, sample["weight"], python_calls(sample)[-1][1])
            for start, sample in script.samples("mapping").items()
            if any("ffi" in frame["function"] for frame in sample["frames"][:3])
        }
    assert found == {
        (cut, MIB, script.line_of("# cut")),
        (cut + 2 * MIB, 2 * MIB, script.line_of("# cut")),
        (cut + 4 * MIB, MIB, script.line_of("# replaced")),
        (cut + 5 * MIB, 2 * MIB, script.line_of("# cut")),
        (moved, 64 * MIB, script.line_of("# moved")),
    }


def test_frames_of_changing_size_do_not_mix_up_stacks(tmp_path):
    source = """
        rooms = [16, 48, 4000, 16, 900_000, 32, 64, 80, 4000] * 3
        PAIRS = [(native.take_from_left(room), native.take_from_right(room)) for room in rooms]
    """
    with Sampled(tmp_path, source) as script:
        samples = script.samples()
        for pair in script.ask("PAIRS"):
            assert [own_functions(samples[block]) for block in pair] == [
                ["take", "take_under_alloca", f"take_from_{side}"] for side in ("left", "right")
            ]


def test_generated_code_and_fibers_keep_the_python_line(tmp_path):
    source = r"""
        # sub rsp, 8; mov rax, take; call rax; add rsp, 8; ret
        take = ctypes.cast(native.take, c_void_p).value.to_bytes(8, "little")
        code = b"\x48\x83\xec\x08\x48\xb8" + take + b"\xff\xd0\x48\x83\xc4\x08\xc3"
        page = anonymous(4096, protection=7)
        ctypes.memmove(page, code, len(code))
        JIT = ctypes.CFUNCTYPE(c_void_p, c_size_t)(page)(MIB)  # compiled
        FIBER = native.take_on_fiber()  # switches
        ALONE = native.take_on_native_thread()
    """
    with Sampled(tmp_path, source) as script:
        jit, fiber, alone = map(script.sample_at, ["JIT", "FIBER", "ALONE"])
    assert [(frame["function"], frame["file"], frame["line"]) for frame in jit["frames"]] == [
        ("take", str(ALLOCATIONS), 0),
        ("", "", 0),
        ("<module>", str(script.path), script.line_of("# compiled")),
    ]
    assert python_calls(fiber) == [("<module>", script.line_of("# switches"))]
    assert (own_functions(alone)[0], python_calls(alone)) == ("take", [])


def test_freed_code_gives_no_line_even_when_other_code_has_its_address(tmp_path, every_python):
    source = r"""
        def make(number):
            scope = {"native": native}
            text = "\n" * number + "def take():\n    return native.take(1 << 20)"
            exec(compile(text, "made.py", "exec"), scope)
            return scope.pop("take")
        BLOCKS, ADDRESSES = [], []
        for number in range(50):
            function = None
            gc.collect()
            function = make(number)
            ADDRESSES.append(id(function.__code__))
            BLOCKS.append(function())  # calls
    """
    with Sampled(tmp_path, source, every_python) as script:
        samples = script.samples()
        *dead, live = (python_calls(samples[block]) for block in script.ask("BLOCKS"))
        assert script.ask("len(set(ADDRESSES))") < 50
    caller = ("<module>", script.line_of("# calls"))
    assert live == [("take", 51), caller]
    assert dead == [[("", 0), caller]] * 49


def test_a_deep_stack_keeps_both_its_ends(tmp_path, every_python):
    source = """
        def descend(depth):
            return descend(depth - 1) if depth else native.take(MIB)
        BLOCKS = descend(300), descend(61)  # starts
    """
    with Sampled(tmp_path, source, every_python) as script:
        deep, just_whole = (python_calls(script.sample_at(f"BLOCKS[{n}]")) for n in (0, 1))
    inner, outer = ("descend", script.line_of("if depth")), ("<module>", script.line_of("# starts"))
    assert deep == [inner] * 47 + [("", 0)] + [inner] * 15 + [outer]
    assert just_whole == [inner] * 62 + [outer]


def test_objects_are_sampled_on_request_and_their_frees_are_seen_later(tmp_path, every_python):
    source = """
        from itertools import repeat
        def make():
            return list(map(bytes, repeat(95, 200_000)))  # 128 bytes each
        BEFORE = make()
        libc.unpin_sample_objects(1)
        DURING = make()
        libc.unpin_sample_objects(0)
        AFTER = make()
    """
    with Sampled(tmp_path, source, every_python) as script:
        size = script.ask("sys.getsizeof(DURING[0])")
        weight = script.weight_from("# 128", "object")
        assert weight == pytest.approx(200_000 * size, rel=0.16)
        script.ask("DURING.clear()")
        assert script.weight_from("# 128", "object") < weight / 100


@pytest.mark.parametrize("starts_first", [True, False])
def test_tracemalloc_leaves_no_stale_object(tmp_path, starts_first):
    source = f"""
        import tracemalloc
        if {starts_first}: tracemalloc.start()
        libc.unpin_sample_objects(1)
        tracemalloc.start()
        MADE = list(map(bytes, [95] * 50_000))  # makes
        libc.unpin_sample_objects(0)
        tracemalloc.stop()
        MADE.clear()
    """
    with Sampled(tmp_path, source) as script:
        assert script.weight_from("# makes", "object") < 100_000


def test_the_samplers_memory_has_no_word_that_points_into_a_sample(tmp_path, python):
    source = "BLOCKS = take_many(1500, MIB), take_many(8, 48 * MIB), anonymous(MIB)"
    with Sampled(tmp_path, source, python) as script, open(f"/proc/{script.pid}/mem", "rb") as file:
        found = dump(script.pid)
        words = set()
        for start, end in found["own_memory"]:
            for line in Path(f"/proc/{script.pid}/maps").read_text().splitlines():
                first, last = (int(text, 16) for text in line.split()[0].split("-"))
                if line.split()[1].startswith("rw") and first < end and start < last:
                    file.seek(max(first, start))
                    data = file.read((min(last, end) - max(first, start)) // 8 * 8)
                    words.update(word for (word,) in struct.iter_unpack("Q", data))
    assert len(found["own_memory"]) == 3 and len(words) > 1500
    addresses = [word for word in words if 0 < word < 1 << 47]
    assert not [
        word
        for sample in found["samples"]
        for word in addresses
        if 0 <= word - sample["start"] < sample["size"]
    ]


def test_a_full_table_is_a_warning_and_freed_rows_are_used_again(tmp_path):
    source = "PAGES = [anonymous(4096, protection=0) for _ in range(1 << 17)]"
    with Sampled(tmp_path, source) as script:
        script.ask("[libc.munmap(c_void_p(page), 4096) for page in PAGES[:-999]].count(0)")
        block = script.ask("native.take(MIB)")
        found = dump(script.pid)
    [warning] = found["warnings"]
    assert "table of 131072 allocations was full" in warning
    assert block in [sample["start"] for sample in found["samples"]]


def test_a_table_that_is_being_written_has_only_whole_samples(tmp_path):
    source = """
        import threading
        def work():
            native.allocate_for_ever()  # churns
        for _ in range(3):
            threading.Thread(target=work).start()
    """
    with Sampled(tmp_path, source) as script:
        ours = [row for _ in range(20) for row in script.samples().values() if row["size"] == MIB]
    assert {(own_functions(row)[0], python_calls(row)[0]) for row in ours} == {
        ("allocate_for_ever", ("work", script.line_of("# churns")))
    }


@pytest.mark.parametrize("allocator", [None, *ALLOCATORS])
def test_forks_signals_and_loading_do_not_hang_amid_allocations(tmp_path, allocator):
    with Sampled(tmp_path, "", allocator=allocator) as script:
        assert script.ask("native.fork_amid_allocations(100)") == 100
        assert script.ask("native.signal_amid_allocations(200)") == 200
        library = bytes(BUILD / "tests/libyama.so")
        assert script.ask(f"native.load_amid_allocations({library!r}, 100)") == 100
        assert not any(
            own_functions(row) for row in script.samples().values() if row["size"] == MIB
        )


def test_a_forked_child_keeps_the_samples_and_adds_its_own(tmp_path):
    source = """
        INHERITED, FREED = native.take(MIB), native.take(2 * MIB)
        if os.fork() != 0:
            os.wait()
            os._exit(0)
        libc.prctl(1, 9)  # dies with its parent
        libc.prctl(0x59616D61, ctypes.c_long(-1), 0, 0, 0)
        OWN = native.take(3 * MIB)
        native.give_back(c_void_p(FREED))
    """
    with Sampled(tmp_path, source) as script:
        samples = dump(script.ask("os.getpid()"))["samples"]
        assert {row["start"] for row in samples if own_functions(row)} == set(
            script.ask("INHERITED, OWN")
        )


def test_python_shuts_down_while_daemon_threads_allocate(tmp_path, every_python):
    source = f"""
        import ctypes, threading
        native = ctypes.CDLL({str(ALLOCATIONS)!r})
        def descend(depth):
            return descend(depth - 1) if depth else native.allocate_for_ever()
        for _ in range(3):
            threading.Thread(target=descend, args=[500], daemon=True).start()
    """
    done = run(every_python, write_repro(tmp_path, source), env=PRELOADED)
    assert (done.returncode, done.stderr) == (0, "")


def test_a_greenlet_without_python_frames_is_not_unwound_into_its_parents_stack(tmp_path):
    source = """
        import collections, greenlet, random
        main = greenlet.getcurrent()
        CALLERS = [lambda f: max([1], key=f), lambda f: list(map(f, [1])), lambda f: f(1)]
        def below(depth, action):
            if depth == 0:
                return action()
            random.choice(CALLERS)(lambda _: below(depth - 1, action) or 0)
        random.seed(0)
        KEPT = []
        WORKERS = [greenlet.greenlet(KEPT.extend) for _ in range(40)]
        for depth, worker in enumerate(WORKERS):
            below(depth, lambda: worker.switch(map(bytearray, iter(main.switch, 0))))
        for worker in WORKERS * 2:
            below(random.randrange(60), lambda: worker.switch(MIB))
    """
    with Sampled(tmp_path, source, PACKAGES) as script:
        ends = [row["frames"][-1] for row in script.samples().values() if row["size"] == MIB + 1]
    assert [Path(frame["file"]).name.split(".")[0] for frame in ends] == ["_greenlet"] * 80


def test_an_allocator_that_comes_first_is_a_warning(tmp_path):
    preload = f"LD_PRELOAD={ALLOCATORS[0]}:libunpin_sampler.so"
    launcher = started_with(tmp_path, "env", f"LD_LIBRARY_PATH={LIBRARIES}", preload, PYTHONS[0])
    with Script(tmp_path, "", launcher) as script:
        found = dump(script.pid)
    assert found["samples"] is None and "Another malloc comes before" in found["warnings"][0]


def test_a_program_with_address_sanitizer_starts(tmp_path):
    source = write_repro(tmp_path, "int main() { delete[] new char[1 << 20]; }", "program.cpp")
    assert run("g++", "-fsanitize=address", source, "-o", tmp_path / "program").returncode == 0
    done = run(tmp_path / "program", env={**PRELOADED, "ASAN_OPTIONS": "detect_leaks=0"})
    assert (done.returncode, done.stderr) == (0, "")


def test_it_needs_only_libc_and_exports_no_unwinder():
    for name in ("libunpin_sampler.so", "libunpin_sampler_new.so"):
        lines = run("readelf", "--dynamic", LIBRARIES / name).stdout.splitlines()
        needed = {line.split("[")[1].split(".")[0] for line in lines if "(NEEDED)" in line}
        assert needed <= {"libc", "libdl", "libpthread", "ld-linux-x86-64"}
        assert "_Unwind" not in run("nm", "--dynamic", LIBRARIES / name).stdout


def test_a_process_without_the_sampler_has_no_table(tmp_path):
    with Script(tmp_path, "") as script:
        found = dump(script.pid)
    assert (found["samples"], found["own_memory"]) == (None, [])


# Writes down which of our libraries it has, and what its children would be given.
TELLS_ITS_PRELOAD = """
    import json, os, re, subprocess
    def step(): pass
    loaded = set(re.findall(r"libunpin_sampler\\w*", open("/proc/self/maps").read()))
    lines = subprocess.check_output("env", text=True).splitlines()
    passed_on = [line for line in lines if re.match(r"\\w*PRELOAD=", line)]
    with open(os.path.dirname(__file__) + "/seen", "w") as file:
        json.dump([sorted(loaded), passed_on], file)
    step(); step()
"""
SAMPLER, BOTH = ["libunpin_sampler"], ["libunpin_sampler", "libunpin_sampler_new"]


def seen_under_run(folder, *options, launcher=(), program=UNPIN, env=None):
    repro = write_repro(folder, TELLS_ITS_PRELOAD)
    command = [*launcher, PYTHONS[0], repro]
    done = run(program, "run", "--at", "step", *options, "--", *command, env=env)
    assert done.returncode == 0 and "preload" not in done.stderr, done.stderr
    return json.loads((folder / "seen").read_text())


@pytest.mark.parametrize(
    ("own", "loaded"),
    [
        (None, SAMPLER),
        ("", SAMPLER),
        (" libm.so.6 libz.so.1:", SAMPLER),
        *((allocator, BOTH) for allocator in ALLOCATORS),
    ],
)
def test_run_preloads_it_and_children_get_exactly_the_users_preload(tmp_path, own, loaded):
    env = {} if own is None else {"LD_PRELOAD": own}
    passed_on = [f"LD_PRELOAD={value}" for value in env.values()]
    assert seen_under_run(tmp_path, env=env) == [loaded, passed_on]


@pytest.mark.parametrize("value", ["$LD_PRELOAD:libm.so.6", "libm.so.6 $LD_PRELOAD"])
def test_it_passes_through_a_shim_whose_own_preload_is_kept(tmp_path, value):
    shim = ["env", "bash", "-c", f'LD_PRELOAD="{value}" "$@"; exit', "shim"]
    assert seen_under_run(tmp_path, launcher=shim) == [SAMPLER, ["LD_PRELOAD=libm.so.6"]]


def test_the_switch_leaves_it_out(tmp_path):
    assert seen_under_run(tmp_path, "--no-native-stacks") == [[], []]


@pytest.mark.parametrize("has_library", [True, False])
def test_an_odd_prefix_or_a_missing_library_does_not_break_the_run(tmp_path, has_library):
    prefix = tmp_path / "a b:c"
    for folder in ("bin", "lib"):
        (prefix / folder).mkdir(parents=True)
    program = shutil.copy(UNPIN, prefix / "bin")
    if has_library:
        shutil.copy(LIBRARIES / "libunpin_sampler.so", prefix / "lib")
    assert seen_under_run(tmp_path, program=program) == [SAMPLER if has_library else [], []]


@pytest.mark.parametrize(("option", "loaded"), [("", SAMPLER), ("--no-native-stacks", [])])
def test_lldb_preloads_it_too(tmp_path, option, loaded):
    repro = write_repro(tmp_path, TELLS_ITS_PRELOAD)
    lldb(f"unpin run --at step {option} -- '{PYTHONS[0]}' '{repro}'", folder=tmp_path)
    assert json.loads((tmp_path / "seen").read_text()) == [loaded, []]
