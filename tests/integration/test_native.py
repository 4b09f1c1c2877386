"""Real extensions that keep objects in native memory, or forget to release them."""

import textwrap
from pathlib import Path

import pytest
from support import MIB, ROOT, TORCHES, Script, labels, leaks_in, run

SOURCES = ROOT / "tests/extensions"
PYTHON = TORCHES["new"]  # which has the binding libraries


def ask_python(expression):
    code = f"import sysconfig, pybind11, nanobind; print({expression})"
    return run(PYTHON, "-c", code).stdout.strip()


def build(folder, module, compiler, *arguments):
    include = "-I" + ask_python("sysconfig.get_path('include')")
    objects = []
    for source in [each for each in arguments if isinstance(each, Path)]:
        objects.append(folder / f"{source.stem}.o")
        flags = [each for each in arguments if isinstance(each, str)]
        done = run("ccache", compiler, "-c", "-fPIC", include, *flags, source, "-o", objects[-1])
        assert done.returncode == 0, done.stderr
    assert run(compiler, "-shared", *objects, "-o", folder / f"{module}.so").returncode == 0


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folders = {}

    def folder_with(binding):
        if binding in folders:
            return folders[binding]
        folder = folders[binding] = tmp_path_factory.mktemp(binding)
        if binding == "cython":
            run(
                PYTHON,
                "-m",
                "cython",
                "--cplus",
                SOURCES / "holders.pyx",
                "-o",
                folder / "holders.cc",
            )
            build(folder, "holders", "g++", folder / "holders.cc")
        elif binding == "pybind11":
            build(
                folder,
                "holders",
                "g++",
                SOURCES / "holders.cc",
                "-I" + ask_python("pybind11.get_include()"),
            )
        else:
            own = Path(ask_python("nanobind.include_dir()")).parent
            includes = [f"-I{own / 'include'}", f"-I{own / 'ext/robin_map/include'}"]
            build(
                folder,
                "holders",
                "g++",
                SOURCES / "holders.cc",
                own / "src/nb_combined.cpp",
                "-DNANOBIND",
                *includes,
            )
        return folder

    return folder_with


def using(folder, tmp_path, source):
    prelude = f"sys.path.insert(0, {str(folder)!r})\nimport holders\n"
    return Script(tmp_path, prelude + textwrap.dedent(source), PYTHON)


@pytest.mark.parametrize("binding", ["pybind11", "nanobind", "cython"])
def test_fields_and_vectors(binding, built, tmp_path):
    source = """
    ONE, MANY = holders.Keeper(), holders.Keeper()
    ONE.set(big(1))
    for _ in range(5):
        MANY.append(big(2))  # grows
    class Owner:
        def __init__(self):
            self.keeper, self.data = holders.Keeper(), big(3)
            self.keeper.append(self)
    Owner()
    gc.collect()
    """
    with using(built(binding), tmp_path, source) as script:
        dead, many, one = script.report()["findings"]
        line = script.line_of("# grows")
    assert (dead["kind"], dead["bytes"]) == ("uncollectable", 3 * MIB)
    assert (many["verdict"], many["instances"], many["bytes"]) == ("suspect", 5, 10 * MIB)
    assert labels(many) == ["__main__.MANY[<in Keeper>]"]
    assert many["fixes"][0]["sites"][0]["line"] == line
    assert (one["verdict"], labels(one)) == ("held", ["__main__.ONE"])
    assert all(finding["traces"][0]["path"][-1]["inferred"] for finding in (many, one))


@pytest.mark.parametrize("binding", ["pybind11", "nanobind"])
def test_maps_shared_objects_and_globals(binding, built, tmp_path):
    source = """
    ORDERED, FIRST, SECOND = holders.Keeper(), holders.Keeper(), holders.Keeper()
    SECOND.share(FIRST)
    for number in range(20):
        ORDERED.insert(number, big(1))
        FIRST.store(number, big(2))
        holders.keep(big(3))  # in a deque
    """
    with using(built(binding), tmp_path, source) as script:
        kept, shared, ordered = script.report()["findings"]
        assert script.report("what-if", "__main__.FIRST")["frees_bytes"] == 0
        both = script.report("what-if", "__main__.FIRST", "__main__.SECOND")
    assert [finding["bytes"] // MIB for finding in (kept, shared, ordered)] == [60, 40, 20]
    assert labels(kept) == ["demo::everything in holders.so[<native>]"]
    assert "demo::Store" in [hop["to"]["type"] for hop in shared["traces"][0]["path"]]
    assert labels(ordered) == ["__main__.ORDERED[<in Keeper>]"]
    assert both["frees_bytes"] == 40 * MIB


NESTED_LISTS = {
    "buffers": "[shapes.leaves([[big()], [big(), big()]]) for _ in range(4)]",
    "numbers": "for row in range(5000): shapes.leaves([[row + 0.5, 1.5] * 8 for _ in range(2)])",
}


def leaks_of_shapes(tmp_path, contents, *flags):
    build(tmp_path, "shapes", "gcc", SOURCES / "shapes.c", "-O2", *flags)
    with Script(tmp_path, "import shapes\n" + NESTED_LISTS[contents], PYTHON) as script:
        return script.report()


def test_a_missing_decref_is_grouped_by_type_with_what_it_pins(tmp_path):
    found = leaks_of_shapes(tmp_path, "buffers")
    (finding,) = found["findings"]
    assert (finding["kind"], finding["verdict"], finding["bytes"]) == ("refcount", "leak", 12 * MIB)
    assert (finding["instances"], finding["lost_references"]) == (8, 8)
    assert finding["traces"][0]["start"]["type"] == "list"
    assert "never released" in finding["fixes"][0]["advice"]
    assert found["explained"]["lost_references"] >= 8


def test_a_missing_decref_that_pins_no_buffer_is_reported_too(tmp_path):
    (finding,) = leaks_of_shapes(tmp_path, "numbers")["findings"]
    assert (finding["kind"], finding["bytes"]) == ("refcount", 0)
    assert finding["instances"] == pytest.approx(10_000, abs=5)


@pytest.mark.parametrize("contents", NESTED_LISTS)
def test_the_fixed_extension_has_no_finding(contents, tmp_path):
    found = leaks_of_shapes(tmp_path, contents, "-DFIXED")
    assert found["findings"] == []
    assert found["explained"]["references"] > 0.999


def test_an_untracked_object_with_a_leaked_count_is_found(every_python, tmp_path):
    source = """
    HELD = [big(1)]
    def leak():
        for each in (big(2), big(2), big(2), HELD[0]):
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(each))
    leak()
    """
    with Script(tmp_path, source, every_python) as script:
        lost, held = script.report()["findings"]
    assert (lost["kind"], lost["bytes"]) == ("refcount", 6 * MIB)
    assert (held["kind"], held["other_holders"], held["fixes"][0]["frees_bytes"]) == (
        "retained",
        "native",
        0,
    )


def test_the_debug_allocator_hides_no_leaked_count(every_python, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONMALLOC", "debug")
    source = "[ctypes.pythonapi.Py_IncRef(ctypes.py_object(big())) for _ in range(3)]"
    with Script(tmp_path, source, every_python) as script:
        (lost,) = script.report()["findings"]
    assert (lost["kind"], lost["bytes"]) == ("refcount", 3 * MIB)


def test_what_live_native_memory_owns_is_no_leak(every_python, tmp_path):
    source = """
    import io, pickle
    STREAM, PICKLER = io.BytesIO(bytes(big(2))), pickle.Pickler(io.BytesIO(bytes(big(3))))
    libc = ctypes.CDLL(None)
    libc.calloc.restype = ctypes.c_void_p
    TABLE = ctypes.c_void_p(libc.calloc(1 << 20, 8))  # large, and nearly all zeros
    def fill(payload):
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(payload))
        ctypes.c_void_p.from_address(TABLE.value + 8 * 700_001).value = id(payload)
    fill(big(4))
    """
    with Script(tmp_path, source, every_python) as script:
        found = script.report()
    assert [(f["kind"], f["bytes"] // MIB) for f in found["findings"]] == [
        ("retained", 4),
        ("retained", 3),
        ("retained", 2),
    ]


def test_what_only_a_running_call_holds_is_no_leak(every_python, tmp_path):
    source = """
    import threading
    inside = threading.Event()
    def batches():
        yield big(2)
        inside.set()
        threading.Event().wait()
    threading.Thread(target=lambda: sorted(batches()), daemon=True).start()
    inside.wait()
    """
    with Script(tmp_path, source, every_python) as script:
        found = script.report()
    assert leaks_in(found) == []
    assert found["findings"][0]["traces"][0]["start"]["type"] == "native stack"
