"""Native memory: charged to the objects that hold it, or else to the code that allocated it."""

import json

import pytest
from schemas import assert_described
from support import (
    MIB,
    PACKAGES,
    PYTHONS,
    ROOT,
    Script,
    assert_error,
    labels,
    leaks_in,
    lldb,
    report,
    run,
    run_repro,
    unpin,
    write_repro,
)

STEPS = """
    def step():
        LIBRARY.use_and_free(3 << 20)
        {}  # here
    for _ in range(5):
        step()
"""


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    """The source that loads it."""
    path = tmp_path_factory.mktemp("blocks") / "libblocks.so"
    source = ROOT / "tests/extensions/blocks.c"
    assert run("cc", "-O0", "-shared", "-fPIC", "-o", path, source).returncode == 0
    return f"\n    import ctypes\n    LIBRARY = ctypes.CDLL({str(path)!r})\n"


def near(mib):
    return pytest.approx(mib * MIB, rel=0.15)


def serious(answer):
    return [finding for finding in leaks_in(answer) if not finding["minor"]]


def line_of_first_site(finding):
    site = finding["fixes"][0]["sites"][0]
    with open(site["file"]) as file:
        return file.readlines()[site["line"] - 1]


PAYLOADS = {
    "array": ("import array", "array.array('b', bytes(2 << 20))"),
    "ctypes": ("import ctypes", "ctypes.create_string_buffer(2 << 20)"),
    "StringIO": ("import io", "io.StringIO('x' * (1 << 19))"),
    "mmap": ("import mmap", "mmap.mmap(-1, 2 << 20)"),
    "Pillow": ("from PIL import Image", "Image.new('RGBA', (1024, 512), 'red')"),
}


@pytest.mark.parametrize(("imports", "make"), PAYLOADS.values(), ids=PAYLOADS)
def test_a_growing_list_of_native_payloads_is_a_leak(tmp_path, imports, make):
    source = f"""
        {imports}
        KEPT = []
        def step():
            KEPT.append({make})  # here
        for _ in range(4):
            step()
    """
    (finding,) = serious(run_repro(tmp_path, source, "--at", "step", python=PACKAGES))
    assert labels(finding) == ["__main__.KEPT[*]"]
    assert (finding["bytes"], finding["native"]) == (0, False)
    assert finding["native_bytes"] == finding["fixes"][0]["frees_native_bytes"] == near(8)
    assert finding["native_bytes_per_step"] == near(2)
    assert "# here" in line_of_first_site(finding)


def test_what_if_and_check_count_native_payloads(tmp_path):
    source = """
        import array
        class Node:
            def __init__(self):
                self.me, self.samples = self, array.array("b", bytes(3 << 20))
        Node()
        KEPT = [array.array("b", bytes(2 << 20)) for _ in range(4)]
        BEST = KEPT[0]
    """
    with Script(tmp_path, source) as script:
        (cycle,) = serious(script.report())
        assert (labels(cycle), cycle["native_bytes"]) == (["Node.me"], near(3))
        assert unpin("leaks", "--pid", script.pid, "--check").returncode == 1
        assert script.report("what-if", "KEPT[*]")["frees_native_bytes"] == near(6)
        assert script.report("what-if", "KEPT[*]", "BEST")["frees_native_bytes"] == near(8)


def test_a_block_that_two_objects_share_goes_only_with_both(tmp_path):
    source = """
        import pyarrow
        WHOLE = pyarrow.repeat(1.5, 1 << 20)
        PART = WHOLE.slice(5, 10)
    """
    with Script(tmp_path, source, PACKAGES) as script:
        for name in ("__main__.WHOLE", "__main__.PART"):
            assert script.report("what-if", name)["frees_native_bytes"] < MIB
        both = script.report("what-if", "__main__.WHOLE", "__main__.PART")
        assert both["frees_native_bytes"] == near(8)


def test_a_payload_that_an_array_borrows_is_counted_once(tmp_path):
    source = """
        import array, numpy
        KEPT = numpy.frombuffer(array.array("b", bytes(4 << 20)), "b")
    """
    with Script(tmp_path, source, PACKAGES) as script:
        freed = script.report("what-if", "__main__.KEPT")
    assert freed["frees_bytes"] + freed["frees_native_bytes"] == near(4)


@pytest.mark.parametrize(
    ("call", "kind", "function"),
    [
        ("lose_blocks(4 << 20, 1)", "refcount", "filled"),
        ("lose_blocks(200, 21_000)", "refcount", "filled"),
        ("lose_mapping(4 << 20)", "refcount", "lose_mapping"),
        ("keep_in_cache(4 << 20)", "retained", "filled"),
    ],
)
def test_a_native_leak_has_its_library_function_and_line(tmp_path, library, call, kind, function):
    answer = run_repro(tmp_path, library + STEPS.format(f"LIBRARY.{call}"), "--at", "step")
    del answer["printed"]
    (finding,) = serious(assert_described("run", answer))
    assert finding == answer["findings"][0]
    assert (finding["native"], finding["kind"], finding["bytes"]) == (True, kind, 0)
    assert finding["native_bytes_per_step"] == near(4)
    origin = finding["origin"]
    assert (origin["library"], origin["function"]) == ("libblocks.so", function)
    assert call.split("(")[0] in [frame["function"] for frame in origin["frames"]]
    assert "# here" in line_of_first_site(finding)
    assert "doubts" not in answer


def test_blocks_that_are_freed_are_no_leak(tmp_path, library):
    answer = run_repro(tmp_path, library + STEPS.format("pass"), "--at", "step")
    assert (serious(answer), answer.get("doubts")) == ([], None)


def test_the_steps_compare_host_memory_and_a_signature_suppresses(tmp_path, library):
    source = library + STEPS.format("LIBRARY.lose_blocks(4 << 20, 1)")
    steps = tmp_path / "steps"
    signature = run_repro(tmp_path, source, "--at", "step", "--save", steps)["findings"][0][
        "signature"
    ]
    leaked = next(
        line for line in report("diff", steps)["host_changes"] if line["id"] == "malloc/leaked"
    )
    assert leaked["bytes"] - leaked["bytes_before"] == pytest.approx(16 * MIB, abs=4.1 * MIB)
    done = unpin("diff", steps, "--check")
    assert done.returncode == 1
    assert "Allocated by filled in libblocks.so" in done.stdout
    accepted = tmp_path / "accepted.toml"
    accepted.write_text(f'[[suppress]]\nsignature = "{signature}"\nreason = "known"\n')
    assert unpin("diff", steps, "--check", "--suppressions", accepted).returncode == 0
    for suffix in ("html", "md", "sarif", "dot"):
        page = tmp_path / f"page.{suffix}"
        report("export", max(steps.iterdir()), "-o", page)
        assert "libblocks.so" in page.read_text()


def test_in_lldb(tmp_path, library):
    repro = write_repro(tmp_path, library + STEPS.format("LIBRARY.lose_blocks(4 << 20, 1)"))
    lldb(
        f"unpin run --at step --steps 3 --json -o '{tmp_path}/run' -- '{PYTHONS[-1]}' '{repro}'",
        folder=tmp_path,
    )
    (finding,) = serious(json.loads((tmp_path / "run").read_text()))
    assert finding["origin"]["library"] == "libblocks.so"


def test_an_attached_process_says_what_the_blocks_look_like(tmp_path, library):
    with Script(tmp_path, library + "    LIBRARY.lose_blocks(50_000, 100)") as script:
        (finding,) = serious(script.report())
        assert_error(unpin("why", "--pid", script.pid, 1), "No object leads to the blocks")
    assert (finding["native"], finding["origin"]) == (True, None)
    assert finding["blocks"][0]["size"] == 50_008
    assert finding["blocks"][0]["count"] == pytest.approx(100, abs=5)
    assert "unpin run" in finding["fixes"][0]["advice"]


@pytest.mark.parametrize(("offset", "lost"), [(32, []), (56, [near(2)])], ids=["data", "padding"])
def test_an_address_in_the_padding_of_bytes_keeps_nothing(tmp_path, library, offset, lost):
    source = f"""
    LIBRARY.middle_of_block.restype = ctypes.c_void_p
    PACKED = bytes(range(16))
    ctypes.c_void_p.from_address(id(PACKED) + {offset}).value = LIBRARY.middle_of_block(2 << 20)
    """
    with Script(tmp_path, library + source) as script:
        findings = script.report("leaks", "--all")["findings"]
    sizes = [f["native_bytes"] for f in findings if f["native"] and f["kind"] == "refcount"]
    assert [size for size in sizes if size > MIB] == lost


def test_blocks_that_are_known_by_an_int_or_by_their_middle_are_not_leaked(tmp_path, library):
    source = """
    LIBRARY.middle_of_block.restype = ctypes.c_void_p
    AS_INTS = [LIBRARY.middle_of_block(2 << 20) for _ in range(4)]
    AS_POINTERS = [ctypes.c_void_p(LIBRARY.middle_of_block(3 << 20)) for _ in range(4)]
    """
    with Script(tmp_path, library + source) as script:
        assert serious(script.report()) == []


@pytest.mark.parametrize("others", [0, 6], ids=["owned", "stale"])
def test_what_is_behind_the_middle_of_a_block_is_lost_only_with_it(tmp_path, library, others):
    source = f"""
    LIBRARY.linked_by_middles.restype = ctypes.c_void_p
    POINTER = ctypes.c_void_p(LIBRARY.linked_by_middles(1 << 20, 12))
    for _ in range({others}):
        LIBRARY.linked_by_middles(1 << 20, 1)
    """
    with Script(tmp_path, library + source) as script:
        lost = sum(each["native_bytes"] for each in serious(script.report()))
        held = script.report("what-if", "__main__.POINTER")["frees_native_bytes"]
    assert lost == (near(20.8) if others else 0)
    assert not (lost and held)


def test_two_leaks_in_the_systems_own_libraries_keep_their_own_stacks(tmp_path):
    source = """
    import ctypes
    zlib, bz2 = ctypes.CDLL("libz.so.1"), ctypes.CDLL("libbz2.so.1.0")
    def step():
        for _ in range(8):
            zlib.deflateInit_(ctypes.create_string_buffer(112), 6, b"1", 112)
            bz2.BZ2_bzCompressInit(ctypes.create_string_buffer(80), 1, 0, 0)
    for _ in range(6):
        step()
    """
    found = serious(run_repro(tmp_path, source, "--at", "step", python=PYTHONS[-1]))
    # Small blocks that no sample stands for may be a finding of their own.
    found = [each for each in found if each["origin"]]
    origins = [(each["origin"]["function"], each["origin"]["library"]) for each in found]
    assert [function for function, _ in origins] == ["BZ2_bzCompressInit", "deflateInit2_"]
    assert ["libbz2" in origins[0][1], "libz" in origins[1][1]] == [True, True]
    assert [each["fixes"][0]["sites"][0]["line"] for each in found] == [7, 6]
    assert [(each["kind"], each["native_bytes"]) for each in found] == [
        ("refcount", near(51.5)),
        ("refcount", near(12.2)),
    ]
