"""Each shape of leak gets the edit that its author would make, and is then gone."""

import pytest
from patches import (
    STREAMS,
    assert_no_leak,
    changed_lines,
    fix,
    git_apply,
    write_program,
)
from support import PACKAGES, PYTHONS, TORCHES

SHAPES = {
    "local": (STREAMS, "del chunk"),
    "identity": (
        """
        def walk(tree, is_leaf):
            def visit(node):
                return 1 if is_leaf(node) else sum(map(visit, node))
            return visit(tree)

        def step():
            batch = [big()]
            assert walk(batch, lambda node: node is not batch) == 1
        """,
        "assert walk(batch, lambda node: id(node) != batch_id) == 1",
    ),
    "own closure": (
        """
        def count(data):
            def down(left):
                return len(data) if left == 0 else down(left - 1) + data[0]
            return down(3)

        def step():
            assert count(big()) == 2 << 20
        """,
        "down = None  # it refers to itself",
    ),
    "back pointer": (
        """
        class Part:
            def __init__(self, owner):
                self.owner = owner
                self.size = len(owner.data)

        class Whole:
            def __init__(self):
                self.data = big()
                self.part = Part(self)

        def step():
            whole = Whole()
            assert whole.part.owner.data[0] == 0
        """,
        "self.owner = weakref.proxy(owner)",
    ),
    "back pointer whose identity matters": (
        """
        class Part:
            def __init__(self, owner):
                self.owner = owner

        class Whole:
            def __init__(self):
                self.data = big()
                self.part = Part(self)

        def step():
            whole = Whole()
            assert whole.part.owner is whole
        """,
        "self._owner_ref = None if value is None else weakref.ref(value)",
    ),
    "bound method": (
        """
        class Job:
            def __init__(self):
                self.data = big()
                self.action = self.size

            def size(self):
                return len(self.data)

        def step():
            job = Job()
            assert job.action() == 2 << 20
        """,
        "assert job.action()() == 2 << 20",
    ),
    "weak keys and a sentinel": (
        """
        MODES = {}

        class Graph:
            def __init__(self):
                self.data = big()

        def set_mode(graph, mode):
            MODES["eager" if graph is None else graph] = mode

        def mode_of(graph):
            return MODES["eager" if graph is None else graph]

        set_mode(None, 7)

        def step():
            graph = Graph()
            set_mode(graph, 1)
            assert (mode_of(graph), mode_of(None)) == (1, 7)
        """,
        "return MODES[_EAGER_KEY if graph is None else graph]",
    ),
    "cached property": (
        """
        from functools import lru_cache

        class Table:
            def __init__(self):
                self.data = big()

            @property
            @lru_cache(maxsize=None)
            def size(self):
                return len(self.data)

        def step():
            assert Table().size == 2 << 20
        """,
        "@functools.cached_property",
    ),
    "cached method": (
        """
        import functools

        class Table:
            def __init__(self):
                self.data, self.calls = big(), 0

            @functools.cache
            def row(self, index=0):
                self.calls += 1
                return self.data[index]

        def step():
            table = Table()
            assert (table.row(3), table.row(3), table.calls) == (0, 0, 1)
        """,
        "cache[(index,)] = self._compute_row(index)",
    ),
    "unbounded cache": (
        """
        import functools, itertools
        NUMBERS = itertools.count()

        @functools.cache
        def table(number):
            return big()

        def step():
            number = next(NUMBERS)
            assert table(number) is table(number)
        """,
        "@functools.lru_cache(maxsize=1)",
    ),
    "traceback": (
        """
        def attempt(data):
            raise ValueError("no")

        def step():
            try:
                attempt(big())
            except ValueError as error:
                first = error
            assert str(first) == "no"
        """,
        "first = error.with_traceback(None)",
    ),
    "mutable default": (
        """
        def collect(value, into=[]):
            into.append(value)
            return into

        def step():
            assert len(collect(big())[-1]) == 2 << 20
        """,
        "def collect(value, into=None):",
    ),
    "history": (
        """
        HISTORY = []

        def step():
            HISTORY.append(big())
            HISTORY.append(big())
            assert len(HISTORY[-2]) == 2 << 20
        """,
        "del HISTORY[:-2]",
    ),
    "forgotten removal": (
        """
        import itertools
        NUMBERS = itertools.count()

        class Pool:
            def __init__(self):
                self.names, self.__buffers = {}, {"spare": b""}

            def open(self, key):
                self.names[key] = str(key)
                self.__buffers[key] = big()

            def size(self, key):
                return len(self.__buffers[key])

            def close(self, key):
                del self.names[key]

        POOL = Pool()

        def step():
            key = f"job {next(NUMBERS)}"
            POOL.open(key)
            assert POOL.size(key) + POOL.size("spare") == 2 << 20
            POOL.close(key)
        """,
        "self.__buffers.pop(key, None)",
    ),
    "listeners": (
        """
        LISTENERS = []

        class View:
            def __init__(self):
                self.data, self.calls = big(), 0
                LISTENERS.append(self.update)

            def update(self):
                self.calls += 1

        def notify():
            for listener in LISTENERS:
                listener()

        MAIN = View()

        def step():
            before, view = MAIN.calls, View()
            notify()
            notify()
            assert (view.calls, MAIN.calls - before) == (2, 2)
        """,
        "LISTENERS.append(weakref.WeakMethod(self.update, LISTENERS.remove))",
    ),
    "memoized accessor": (
        """
        class Adjoint:
            def __init__(self, matrix):
                self.arguments = (matrix,)

        class Matrix:
            __slots__ = "data", "_adjoint"

            def __init__(self):
                self.data, self._adjoint = big(), None

            def adjoint(self):
                if self._adjoint is None:
                    self._adjoint = Adjoint(self)
                return self._adjoint

        def step():
            assert Matrix().adjoint().arguments[0].data[0] == 0
        """,
        "return Adjoint(self)",
    ),
}


def assert_patched(folder, source, line, python):
    write_program(folder, source)
    answer = fix(folder, python=python)
    assert line in changed_lines(answer["patch"]["diff"]), answer["progress"]
    assert answer["findings"][0]["confidence"] == "proven"
    git_apply(folder, answer["patch"]["diff"])
    assert_no_leak(folder, python)


@pytest.mark.parametrize("shape", SHAPES)
def test_a_shape_of_plain_python(tmp_path, shape):
    assert_patched(tmp_path, *SHAPES[shape], PYTHONS[0])


def test_the_survey_on_every_python(tmp_path, every_python):
    assert_patched(tmp_path, *SHAPES["forgotten removal"], every_python)


def test_a_view(tmp_path):
    source = """
        import numpy
        FIRST = []

        def step():
            rows = numpy.ones((512, 1024))
            FIRST.append(rows[0])
    """
    assert_patched(tmp_path, source, "FIRST.append(rows[0].copy())", PACKAGES)


@pytest.mark.slow
def test_a_copy_passes_though_malloc_keeps_the_freed_bases(tmp_path):
    source = """
        import torch
        FIRST = []

        def step():
            rows = torch.randn(4, 2048, 256)
            FIRST.append(rows[:, 0])
    """
    write_program(tmp_path, source)
    answer = fix(tmp_path, python=TORCHES["new"])
    assert changed_lines(answer["patch"]["diff"]) == ["FIRST.append(rows[:, 0].clone())"]


@pytest.mark.slow
def test_a_hook_that_queues_for_a_backward_pass(tmp_path):
    source = """
        import torch
        LAYER = torch.nn.Linear(8, 1024)
        LAYER.queue = []

        def remember(layer, inputs, output):
            layer.queue.append(output.detach())

        LAYER.register_forward_hook(remember)

        def step():
            with torch.no_grad():
                LAYER(torch.ones(512, 8))
    """
    assert_patched(tmp_path, source, "if torch.is_grad_enabled():", TORCHES["new"])


@pytest.mark.slow
def test_the_leaks_of_autograd_are_patched_one_after_another(tmp_path):
    source = """
        import torch
        LAYER = torch.nn.Linear(1024, 1024)

        class Meter:
            total = 0.0

            def add(self, loss):
                self.total += loss

        class Twice(torch.autograd.Function):
            @staticmethod
            def forward(ctx, x):
                ctx.results = results = x.sin(), x.cos()
                return results

            @staticmethod
            def backward(ctx, first, second):
                sin, cos = ctx.results
                return first * cos - second * sin

        METER = Meter()

        def probe():
            seen = torch.ones(1024, 1024)
            LAYER.register_forward_hook(lambda layer, inputs, output: seen.add_(1) is None or None)
            with torch.no_grad():
                LAYER(torch.ones(1024))
            assert seen[0, 0] == 2

        def step():
            METER.add(LAYER(torch.ones(1024, 1024)).relu().mean())
            sum(Twice.apply(torch.ones(512, 1024, requires_grad=True))).mean().backward()
            probe()
    """
    write_program(tmp_path, source)
    answer = fix(tmp_path, "--write", python=TORCHES["new"])
    assert set(changed_lines(answer["patch"]["diff"])) >= {
        "self.total += loss.detach()",
        "ctx.save_for_backward(*results)",
        "sin, cos = ctx.saved_tensors",
        "handle.remove()",
    }, answer["progress"]
    assert [repair["obstacle"] for repair in answer["repairs"]] == [None] * 3
