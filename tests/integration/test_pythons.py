"""Every supported interpreter, however it is built and run, gives the same answers."""

import textwrap
from pathlib import Path

import pytest
from support import (
    MATRIX,
    MIB,
    PRELUDE,
    PYTHONS,
    ROOT,
    Program,
    Script,
    labels,
    leaks_in,
    run,
)

# Each leak has its own size in MiB, and each marked line is the one to change.
SHAPES = """
    import atexit, collections, functools
    class Log:
        def __init__(self):
            self.rows, self.groups, self.nested = {}, {}, {"inner": {}}
            self.recent = collections.deque()
            self.total = []
        def by_alias(self, key, value):
            rows = self.rows
            rows[key] = value  #1.
        def by_default(self, key, value):
            self.groups.setdefault(key, []).append(value)  #2.
        def by_condition(self, key, value):
            self.nested["inner"][str(key) if key else f"{key:>{3}}"] = value  #3.
        def by_method(self, key, value):
            self.recent.append(  #4.
                value
            )
        def by_operator(self, key, value):
            self.total += [value]  #5.
    LOG = Log()
    adders = [LOG.by_alias, LOG.by_default, LOG.by_condition, LOG.by_method, LOG.by_operator]
    def fill():
        for size, add in enumerate(adders, 1):
            for key in range(5000):
                add(key, big(size) if key == 0 else None)
    fill()

    class Node:
        def __init__(self, above):
            self.above = above  #6.
            self.visit = lambda: above and None
            del self.visit
            self.below = None if above else Node(self)
    def tree():
        Node(None).data = big(6)
    tree()

    def flatten(structure):
        def is_leaf(each):
            return each is structure  #7.
        @functools.wraps(len)
        def helper(each):
            return is_leaf(each) or helper(each)
    flatten(big(7))

    def attempt(batch):
        try:
            raise ValueError
        except ValueError as error:
            kept = error  #8.
    attempt(big(8))

    class Job:
        def __init__(self):
            self.data = big(9)
            vars(self)
            self.run = functools.partial(print, self)  #9.
    Job()

    class Payload:
        def __init__(self): self.data = big(10)
        def close(self, now): pass
    def install():
        atexit.register(Payload().close, now=True)  #10.
    install()
"""

CULPRITS = {
    1: ("retained", "Log.rows[*]"),
    2: ("retained", "Log.groups[*][*]"),
    3: ("retained", "Log.nested['inner'][*]"),
    4: ("retained", "Log.recent[*]"),
    5: ("retained", "Log.total[*]"),
    6: ("cycle", "Node.above"),
    7: ("cycle", "is_leaf captures structure"),
    8: ("cycle", "attempt() local kept"),
    9: ("cycle", "Job.run"),
    10: ("retained", "atexit handlers[*]"),
}


def assert_culprits(script):
    answer = script.report()
    assert answer["warnings"] == []
    assert answer["explained"]["references"] > 0.999
    found = {
        finding["bytes"] // MIB: (
            finding["kind"],
            *labels(finding),
            finding["fixes"][0]["sites"][0]["line"],
        )
        for finding in answer["findings"]
    }
    assert found == {size: (*each, script.line_of(f"#{size}.")) for size, each in CULPRITS.items()}
    return answer


def test_the_same_leaks_get_the_same_edges_and_lines(every_python, tmp_path):
    with Script(tmp_path, SHAPES, every_python) as script:
        answer = assert_culprits(script)
        release = script.ask("'%d.%d.%d' % sys.version_info[:3]")
        assert answer["process"]["python"] == release + " free-threaded" * script.is_free_threaded
    (capture,) = [finding for finding in answer["findings"] if finding["bytes"] == 7 * MIB]
    assert "id(structure)" in capture["fixes"][0]["advice"]
    assert "flatten.<locals>.helper" in str(capture["traces"])


@pytest.mark.parametrize("newer", [MATRIX["3.14"], MATRIX["3.15"]])
def test_lines_are_found_in_code_that_the_jit_has_compiled(newer, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHON_JIT", "1")
    source = """
    import dis
    class Log:
        def fill(self):
            self.rows = []
            for key in range(50_000):
                pass
            for key in range(2):
                self.rows.append(big())  # HERE
    LOG = Log()
    """
    with Script(tmp_path, source, newer) as script:
        if not script.ask("sys._jit.is_enabled()"):
            pytest.skip(f"{newer} was built without the JIT")
        executors = "Log.fill.__code__._co_code_adaptive[::2].count(dis.opmap['ENTER_EXECUTOR'])"
        assert script.ask(f"LOG.fill() or {executors}") > 0
        finding = script.report()["findings"][0]
        assert labels(finding) == ["Log.rows[*]"]
        assert finding["fixes"][0]["sites"][0]["line"] == script.line_of("# HERE")


@pytest.mark.parametrize("newer", [MATRIX["3.13"], MATRIX["3.15"]])
def test_a_leaked_count_is_found_under_mimalloc(newer, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONMALLOC", "mimalloc")
    source = "[ctypes.pythonapi.Py_IncRef(ctypes.py_object(big())) for _ in range(3)]"
    with Script(tmp_path, source, newer) as script:
        (lost,) = script.report()["findings"]
    assert (lost["kind"], lost["bytes"]) == ("refcount", 3 * MIB)


def test_the_opcode_table_is_the_interpreters_own(every_python):
    done = run(every_python, "-I", ROOT / "scripts/lib/opcodes.py")
    assert done.returncode == 0, done.stderr
    assert done.stdout in (ROOT / "core/capture/python/opcodes.inc").read_text()


IN_A_SUBINTERPRETER = """
    import importlib
    names = ["_xxsubinterpreters", "_interpreters"]
    interpreters = importlib.import_module(names[sys.version_info >= (3, 13)])
    OTHER = interpreters.create()
    assert interpreters.run_string(OTHER, '\\n'.join([
        "import gc; gc.disable()",
        "class Inner: pass",
        "inner = Inner(); inner.me, inner.data = inner, bytearray(3 << 20); del inner",
        "KEPT = [bytearray(2 << 20)]",
    ])) is None
    OWN = big(1)
"""


def test_a_subinterpreter_is_read_with_the_main_one(every_python, tmp_path):
    with Script(tmp_path, IN_A_SUBINTERPRETER, every_python) as script:
        answer = script.report()
        owners = {row["bytes"]: row["owner"] for row in script.report("tensors")["buffers"]}
    assert [(f["bytes"], labels(f)) for f in leaks_in(answer)] == [(3 * MIB, ["Inner.me"])]
    assert (owners[2 * MIB], owners[MIB]) == ("__main__.KEPT[0]", "__main__.OWN")
    assert answer["warnings"] == []


def embed(python, folder, *, is_static):
    """Builds a program that has this Python inside it, under another name."""
    code = "import sys, sysconfig; print(*map(sysconfig.get_config_var, sys.argv[1:]), sep='\\n')"
    names = ["INCLUDEPY", "LIBDIR", "LIBPL", "LDVERSION", "LIBS", "MODLIBS", "prefix"]
    include, shared, static, version, *needs, home = run(
        python, "-c", code, *names
    ).stdout.splitlines()
    library = Path(
        f"{static}/libpython{version}.a" if is_static else f"{shared}/libpython{version}.so"
    )
    if not library.exists():
        pytest.skip(f"there is no {library}")
    flags = [f"-Wl,-rpath,{shared}"]
    if is_static:
        flags = [
            "-no-pie",
            "-rdynamic",
            "-s",
            *(w for w in " ".join(needs).split() if w.startswith("-l")),
            "-lm",
        ]
    source = ROOT / "tests/extensions/host.c"
    done = run(
        "gcc", f"-I{include}", f'-DHOME=L"{home}"', source, library, *flags, "-o", folder / "host"
    )
    assert done.returncode == 0, done.stderr
    return folder / "host"


@pytest.mark.parametrize(
    ("inner", "is_static"),
    [
        pytest.param(PYTHONS[0], True, id="static"),
        *(
            pytest.param(*MATRIX[version].values, False, id=version, marks=MATRIX[version].marks)
            for version in ("3.9", "3.13", "3.14")
        ),
    ],
)
def test_python_inside_another_program(inner, is_static, tmp_path):
    host = embed(inner, tmp_path, is_static=is_static)
    source = """
    class Job: pass
    job = Job(); job.me, job.data = job, big(2); del job
    def make(): return big(1)
    """
    with Program(host, PRELUDE + textwrap.dedent(source)) as program:
        dead, kept = program.report()["findings"]
    assert (dead["verdict"], dead["bytes"], labels(dead)) == ("leak", 2 * MIB, ["Job.me"])
    assert (kept["verdict"], kept["bytes"]) == ("held", MIB)
    assert kept["traces"][0]["start"]["type"].endswith("host")
